"""A plan as a table for people and as JSON for programs."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from ..plan import Grasp, PartPlan, Plan

FORMAT = 1


def table(plan: Plan, names: dict[int, str] | None = None) -> str:
    rows = [["step", "part", "name", "state", "confidence", "target x y z (m)", "roll pitch yaw (deg)"]]
    rows[0] += ["approach from", "joint"]
    for label in [*plan.order, *(label for label in plan.parts if label not in plan.order)]:
        part = plan.parts[label]
        name = part.name or (names or {}).get(label, "")
        state = part.state + ", hold" * part.second_hand + ", flip" * part.flip + ", regrasp" * part.regrasp
        step = str(plan.order.index(label) + 1) if part.placed else "-"
        rows.append([step, str(label), name, state, f"{part.confidence:.2f}", *_target(part), _joint(part)])
    columns = [column for column in zip(*rows) if any(column[1:])]
    lines = [
        "  ".join(cell.ljust(max(map(len, column))) for cell, column in zip(row, columns)) for row in zip(*columns)
    ]
    return "\n".join([*map(str.rstrip, lines), "", summary(plan), *plan.notes, *(f"warning: {d}" for d in plan.doubts)])


def summary(plan: Plan) -> str:
    return f"{len(plan.order)} of {len(plan.parts)} parts placed by {plan.method} in {plan.seconds:.2f} s"


def _target(part: PartPlan) -> list[str]:
    if not part.placed:
        return ["", "", ""]
    rotation = part.target[:3, :3]
    pitch = np.arctan2(-rotation[2, 0], np.hypot(rotation[0, 0], rotation[1, 0]))
    heading = np.arctan2(rotation[1, 0], rotation[0, 0]) if np.hypot(rotation[0, 0], rotation[1, 0]) > 1e-3 else 0.0
    roll = (Rotation.from_euler("ZY", [heading, pitch]).inv() * Rotation.from_matrix(rotation)).as_rotvec()[0]
    direction = part.approach / (np.linalg.norm(part.approach) or 1)
    return [
        " ".join(f"{value:6.3f}" for value in part.target[:3, 3].round(3) + 0.0),
        " ".join(f"{value:4.0f}" for value in np.degrees([roll, pitch, heading]).round() + 0.0),
        "above"
        if direction[2] > 0.99
        else " ".join(f"{value:.2f}" for value in direction.round(2) + 0.0)
        if direction.any()
        else "",
    ]


def _joint(part: PartPlan) -> str:
    """Empty for a part that is merely set in place."""
    if part.axis is None:
        return ""
    hand = " left-hand" * (part.pitch < 0)
    return f"{part.joint} {1000 * part.depth:.0f} mm" + f",{hand} pitch {1000 * abs(part.pitch):.2f}" * bool(part.pitch)


def _grasp(grasp: Grasp | None) -> dict[str, Any] | None:
    return grasp and {"pose": grasp.pose.tolist(), "opening": grasp.opening, "works_now": grasp.works_now}


def as_json(plan: Plan, names: dict[int, str] | None = None) -> dict[str, Any]:
    parts = {
        str(label): {
            "name": part.name or (names or {}).get(label, ""),
            "state": part.state,
            "placed": part.placed,
            "reason": part.reason,
            "confidence": part.confidence,
            "observed": part.observed.tolist(),
            "target": part.target.tolist(),
            "motion": part.motion.tolist(),
            "approach": part.approach.tolist(),
            "path": part.path.tolist(),
            "joint": str(part.joint),
            "axis": None if part.axis is None else part.axis.tolist(),
            "depth": part.depth,
            "pitch": part.pitch,
            "grasps": [_grasp(grasp) for grasp in part.grasps],
            "regrasp": part.regrasp,
            "lay_down": part.lay_down
            and {"grasp": _grasp(part.lay_down.grasp), "resting_pose": part.lay_down.resting_pose.tolist()},
            "second_hand": part.second_hand,
            "flip": part.flip,
        }
        for label, part in plan.parts.items()
    }
    facts = {"method": plan.method, "seconds": plan.seconds, "notes": list(plan.notes), "warnings": plan.doubts}
    return {"format": FORMAT, **facts, "order": plan.order, "parts": parts}
