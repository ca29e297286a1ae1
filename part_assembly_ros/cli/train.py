"""Train or fine-tune a model. The same command resumes a run that was stopped."""

from __future__ import annotations

import argparse
from pathlib import Path

from ..categories import PIECES
from ..errors import InputError
from ..settings import Settings


def declare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("method", choices=["pose_diffusion", "zero_shot"])
    add(
        "data", nargs="*", type=Path, help="files or folders: assemblies for pose_diffusion, whole shapes for zero_shot"
    )
    add("--out", type=Path, required=True, metavar="FILE", help="the .safetensors file to write")
    add("--minutes", type=float, default=10, help="of training, in all (default: 10)")
    add("--from", dest="base", metavar="FILE", help="weights to fine-tune: a file, or a shipped model's name")
    add("--pace", type=float, default=0, metavar="SHARE", help="of the learning rate (default: 1, or 0.6 with --from)")
    add("--generated", type=float, default=0.35, metavar="SHARE", help="of generated objects (default: 0.35)")
    add("--views", type=float, default=0.1, metavar="SHARE", help="of furniture seen from one side (default: 0.1)")
    add("--held-out", nargs="+", type=Path, default=[], metavar="PATH", help="assemblies only to calibrate on")
    add("--category", choices=PIECES, default="", help="pose_diffusion: learn this kind of pieces, and not furniture")
    add("--bodies", type=Path, metavar="FILE", help="mannequin: the posed bodies from which figures are generated")
    add("--objects", type=int, default=5000, metavar="N", help="files to read, at most (default: 5000)")
    add("--trials", type=int, default=300, metavar="N", help="objects to calibrate the confidence on (default: 300)")
    add("--encoder", action="store_true", help="furniture: give the model the point encoder, and pretrain that first")
    add("--any-angle", action="store_true", help="zero_shot: the shapes do not stand with z up")
    add("--device", default="auto", help="cpu, cuda, cuda:N or auto (default)")
    add("--seed", type=int, default=0)


def run(arguments: argparse.Namespace) -> None:
    Settings(device=arguments.device, seed=arguments.seed)  # refuses a bad value before torch is loaded
    for name in "generated", "views", "pace":
        if not 0 <= vars(arguments)[name] <= 1:
            raise InputError(f"--{name} must lie between 0 and 1, not {vars(arguments)[name]}")
    if arguments.held_out and arguments.method != "pose_diffusion":
        raise InputError(f"--held-out is for pose_diffusion; {arguments.method} holds out every twentieth shape")
    if arguments.encoder and (arguments.category or arguments.method != "pose_diffusion"):
        raise InputError("--encoder is for pose_diffusion's models of furniture")
    if not 0 <= arguments.minutes < 1e6:
        raise InputError(f"--minutes must be a time from 0 up, not {arguments.minutes}")

    from ..learning.weights import SHIPPED
    from ..training import recipes, zero_shot_recipe

    base = arguments.base and Path(arguments.base)
    if base and not base.exists() and (SHIPPED / f"{base}.safetensors").exists():
        base = SHIPPED / f"{base}.safetensors"
    job = recipes.Job(
        data=arguments.data,
        out=arguments.out,
        minutes=arguments.minutes,
        device=arguments.device,
        seed=arguments.seed,
        base=base,
        pace=arguments.pace,
        trials=max(arguments.trials, 0),
        generated=arguments.generated,
        views=arguments.views,
        held_out=arguments.held_out,
        category=arguments.category,
        bodies=arguments.bodies,
        objects=max(arguments.objects, 1),
        encoder=arguments.encoder,
        upright=not arguments.any_angle,
    )
    (recipes.train_pose_diffusion if arguments.method == "pose_diffusion" else zero_shot_recipe.train_zero_shot)(job)
