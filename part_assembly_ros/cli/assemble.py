"""Print the plan for parts in files."""

from __future__ import annotations

import argparse
import json
from pathlib import Path

from ..errors import InputError
from ..settings import Settings
from .flags import chosen_settings, declare_settings


def declare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="one file for each part, a folder, or one labelled cloud or scene")
    add("--json", action="store_true", help="print JSON instead of the table")
    add("--out", type=Path, metavar="FILE", help="write your own meshes or clouds, assembled (.glb, .ply, .obj, .stl)")
    add("--picture", type=Path, metavar="FILE", help="draw before and after (.png), or each step (.gif)")
    declare_settings(parser)


def run(arguments: argparse.Namespace) -> None:
    values = chosen_settings(arguments)
    settings = Settings.of(values)
    if settings.site_frame or settings.fixed_frame:
        raise InputError("site_frame and fixed_frame name TF frames, which files do not have; set them to ''")

    from ..assembler import Assembler
    from ..io import parts as files
    from ..io.report import as_json, table

    capture = files.read_capture(
        arguments.files, label_field=settings.label_field, ignore_labels=settings.ignore_labels, unit=arguments.unit
    )
    parts = capture.parts
    if arguments.out:
        files.check_output(arguments.out, parts)
        if settings.reference and arguments.out.resolve() == Path(settings.reference).resolve():
            raise InputError(f"{arguments.out} is the reference; choose another name for the output")
    if arguments.picture:
        from ..io.picture import check_picture, write_picture

        check_picture(arguments.picture)
    plan = Assembler(**values).assemble(capture.clouds, capture.background, capture.viewpoint)
    names = {part.label: part.name for part in parts}
    print(json.dumps(as_json(plan, names)) if arguments.json else table(plan, names))
    if arguments.out:
        files.write_assembled(arguments.out, parts, {label: part.motion for label, part in plan.parts.items()})
    if arguments.picture:
        write_picture(arguments.picture, plan, names)
