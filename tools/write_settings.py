"""Rewrite config/assemble.yaml and the table in docs/settings.md from the Settings."""

from __future__ import annotations

import json
import re
from dataclasses import fields
from pathlib import Path

from part_assembly_ros import Settings

ROOT = Path(__file__).resolve().parents[1]


def params_file() -> str:
    lines = [
        "# Every setting, with its default. Copy this file, and pass it as params_file:=FILE.",
        "/**:",
        "  ros__parameters:",
    ]
    for spec in fields(Settings):
        lines.append(f"    # {spec.metadata['meaning']}")
        if choices := spec.metadata["choices"]:
            lines.append(f"    # One of {', '.join(choices)}.")
        lines.append(f"    {spec.name}: {json.dumps(spec.default)}")
    return "\n".join(lines) + "\n"


def table() -> str:
    rows = ["| setting | default | meaning |", "| --- | --- | --- |"]
    for spec in fields(Settings):
        choices = ", ".join(f"`{choice}`" for choice in spec.metadata["choices"])
        meaning = spec.metadata["meaning"] + f" One of {choices}." * bool(choices)
        rows.append(f"| `{spec.name}` | `{json.dumps(spec.default)}` | {meaning} |")
    return "\n".join(rows) + "\n"


if __name__ == "__main__":
    (ROOT / "config/assemble.yaml").write_text(params_file())
    page = ROOT / "docs/settings.md"
    page.write_text(re.sub(r"\| setting \|.*\n(\|.*\n)*", lambda _: table(), page.read_text()))
