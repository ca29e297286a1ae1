"""Time planning on the CAD, for generated mechanisms whose parts' poses are known. Seconds are CPU time."""

from __future__ import annotations

import resource
import time
from collections.abc import Callable

import numpy as np

from part_assembly_ros import Settings
from part_assembly_ros.planning.place import Placement, place
from part_assembly_ros.planning.warm_up import compile_placement
from part_assembly_ros.synthetic.mechanisms.layouts import KnownKit
from part_assembly_ros.synthetic.mechanisms.products import Mechanism, bayonet, bolted_bracket, gearbox, peg_board

MECHANISMS: dict[str, Callable[[np.random.Generator], Mechanism]] = {
    "bayonet": lambda rng: bayonet(0.2),
    "gearbox": lambda rng: gearbox(),
    "peg board": lambda rng: peg_board(rng, 0.1, 9),
    "bolted bracket": lambda rng: bolted_bracket(rng, 0.1, 4, threaded=True),
    "large peg board": lambda rng: peg_board(rng, 0.1, 99),
    "large bolted bracket": lambda rng: bolted_bracket(rng, 0.1, 49),
}


def timed(kit: KnownKit, **settings: float) -> tuple[float, Placement]:
    scene, proposal = kit.scene(), kit.proposal()
    started = time.process_time()
    placed = place(scene, proposal, Settings.of(settings), 0.5)
    for part in placed.parts.values():
        len(part.grasps)  # they are searched for on demand
    return time.process_time() - started, placed


def main() -> None:
    compile_placement()
    timed(KnownKit(gearbox()))
    print("| product | parts | pending | with grasps | first plan | next plan | grasps add, first | and next | MB |")
    for name, generate in MECHANISMS.items():
        kit = KnownKit(generate(np.random.default_rng(0)))
        first, following = (timed(kit, gripper_opening=0)[0] for _ in range(2))
        (grasping, _), (again, placed) = timed(kit), timed(kit)
        parts = placed.parts.values()
        counts = len(parts), sum(part.state == "pending" for part in parts), sum(bool(part.grasps) for part in parts)
        seconds = (f"{value:.2f}" for value in (first, following, grasping - following, again - following))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        print("|", " | ".join(map(str, (name, *counts, *seconds, peak))), "|", flush=True)


if __name__ == "__main__":
    main()
