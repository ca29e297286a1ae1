"""Scramble assembled objects, assemble them again, and score the answers."""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path

from ..errors import InputError
from ..settings import Settings
from .flags import chosen_settings, declare_settings

FORMAT = 1
SHEET_OBJECTS = 120


def declare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "folder",
        type=Path,
        metavar="DIR",
        help="assembled objects: each a scene, a labelled cloud or a folder of parts",
    )
    add("--level", choices=["scratch", "slight", "moderate", "substantial", "excessive"], default="scratch",
        help="how far the parts are moved; any but scratch implies --start observed")  # fmt: skip
    add("--unique", action="store_true", help="each part has one right pose, as a broken piece does")
    add("--limit", type=int, metavar="N", help="only the first N objects")
    add("--json", type=Path, metavar="FILE", help="write the figures, in all and for each object")
    add("--sheet", type=Path, metavar="FILE", help="draw every answer into this .png")
    declare_settings(parser)


def run(arguments: argparse.Namespace) -> None:
    values = ({} if arguments.level == "scratch" else {"start": "observed"}) | chosen_settings(arguments)
    if not arguments.folder.is_dir():
        raise InputError(f"{arguments.folder} is not a folder")
    if arguments.json and not arguments.json.parent.is_dir():
        raise InputError(f"{arguments.json}: there is no folder {arguments.json.parent}")

    import numpy as np
    from tqdm import tqdm

    from ..assembler import Assembler
    from ..evaluation.trial import summary, trial
    from ..io.parts import read_capture
    from ..io.picture import check_picture, write_sheet

    if arguments.sheet:
        check_picture(arguments.sheet, [".png", ".jpg", ".pdf"])
    assembler, settings, trials, failures = Assembler(**values), Settings.of(values), {}, {}
    assembler.warm_up()
    paths = sorted(path for path in arguments.folder.iterdir() if not path.name.startswith("."))[: arguments.limit]
    for index, path in enumerate(tqdm(paths, unit="object", file=sys.stderr)):
        try:
            parts = read_capture(
                path, label_field=settings.label_field, ignore_labels=settings.ignore_labels, unit=arguments.unit
            ).parts
            clouds, rng = [part.points for part in parts], np.random.default_rng([settings.seed, index])
            if len(clouds) < 2:
                raise InputError(f"{path} has one part, so it is no assembly")
            trials[path.name] = trial(assembler.assemble, clouds, arguments.level, rng, arguments.unique)
        except InputError as error:
            failures[path.name] = str(error)
            tqdm.write(f"not scored: {error}", sys.stderr)
    if not trials:
        raise InputError(f"{arguments.folder} holds no object that could be scored")

    total = summary(list(trials.values()))
    print(f"{'objects':17}{len(trials):7}" + (f"  ({len(failures)} more could not be scored)" if failures else ""))
    print(
        "\n".join(f"{name:17}{'-':>7}" if value is None else f"{name:17}{value:7.2f}" for name, value in total.items())
    )
    if arguments.json:
        objects = {name: summary([one]) for name, one in trials.items()}
        report = {"format": FORMAT, "settings": vars(settings), "level": arguments.level, "summary": total}
        arguments.json.write_text(json.dumps(report | {"objects": objects, "not_scored": failures}, indent=2))
    if arguments.sheet:
        titled = [(f"{name}: {one.scores.strict.sum()}/{len(one.sure)}", one.answer) for name, one in trials.items()]
        write_sheet(arguments.sheet, titled[:SHEET_OBJECTS])
