"""Pose estimates from a CAD assembly."""

from collections import Counter

import numpy as np

from ....geometry.rigid import inverse
from ....geometry.surface import Surface
from ....geometry.workers import in_parallel
from ....plan import Basis
from ....preparation.scene import Scene
from ....preparation.views import View
from ....registration.assembly import Assembly
from ....registration.candidates import CandidateSearch
from ....registration.confidence import verdict_on
from ....registration.observation import observe
from ....registration.precision import frame_covariance
from ....registration.recognition import Hypothesis, Recognition, recognise
from ....registration.tracking import Belief
from ....settings import Settings
from ...protocol import PoseEstimate, Proposal
from .assignment import choose
from .slots import least_motion
from .split_masks import pieces_of_others

EXPLAINED = 0.25  # share of parts without a clean fit, under which the kind of scan is not in doubt
WHOLE_POINTS = 4000


def locate_in_assembly(assembly: Assembly, scene: Scene, settings: Settings) -> Proposal:
    catalogue, found = assembly.catalogue, recognise_all(assembly, scene, settings.seed)
    pieces = pieces_of_others(found)
    for whole in set(pieces.values()):
        masks = [scene.parts[part].points for part in range(len(found)) if pieces.get(part, part) == whole]
        search = CandidateSearch(catalogue, observe(scene, Surface(np.vstack(masks)), True), settings.seed)
        search.search_boxes()
        found[whole] = recognise(search)
    found = [Recognition(one.observation) if part in pieces else one for part, one in enumerate(found)]
    choices = {part: choice for part, choice in enumerate(choose(assembly.kinds, found)) if choice}
    judged = in_parallel(
        lambda part: verdict_on(catalogue, found[part], choices[part].chosen, choices[part].rivals), choices
    )
    verdicts = dict(zip(choices, judged))
    poses = {part: Hypothesis(v.kind, v.precision.model_from_observed) for part, v in verdicts.items()}
    held = max(
        poses, key=lambda part: (scene.labels[part] == settings.anchored, found[part].observation.size), default=-1
    )
    slots = least_motion(assembly, poses, held) if poses else {}

    def estimate(part: int) -> PoseEstimate:
        if part in pieces:
            return PoseEstimate(None, reason=f"it is a piece of part {scene.labels[pieces[part]]}")
        if part not in slots:
            spare = found[part].is_supported and f"one {assembly.name_of(found[part].hypotheses[0].kind)} more than"
            return PoseEstimate(None, reason=f"{spare} the reference has" if spare else "not in the reference")
        return estimate_of(assembly, *slots[part], Belief.of(catalogue, found[part], verdicts[part]))

    filled = {slot for slot, _ in slots.values()}
    notes = missing_note([part.name for slot, part in enumerate(assembly.product.parts) if slot not in filled])
    notes += sparse_note({scene.labels[part]: one.unresolved for part, one in verdicts.items() if one.unresolved})
    estimates = tuple(map(estimate, range(len(found))))
    return Proposal("reference", estimates, product=assembly.product, notes=notes, assembly=assembly)


def recognise_all(assembly: Assembly, scene: Scene, seed: int) -> list[Recognition]:
    """As one view or as full scans, whichever explains more. The points alone can mislead: sheet has one layer."""

    def search_boxes(part: Surface, one_view: bool) -> CandidateSearch:
        search = CandidateSearch(assembly.catalogue, observe(scene, part, one_view), seed)
        search.search_boxes()
        # A nearly cubic part may have its box along other axes than its model has.
        if scene.view is View.ALL_ROUND and not (one_view or search.is_clean):
            search.search_rotations()
        return search

    def mean_misfit(searches: list[CandidateSearch]) -> float:
        misfits = [search.fits[0].misfit + search.fits[0].unseen if search.fits else np.inf for search in searches]
        return float(np.minimum(misfits, 3).mean())

    one_view = scene.view is View.CAMERA
    searches = in_parallel(lambda part: search_boxes(part, one_view), scene.parts)
    if np.mean([not search.is_clean for search in searches]) >= EXPLAINED and not (one_view and scene.table):
        others = in_parallel(lambda part: search_boxes(part, not one_view), scene.parts)
        searches = others if mean_misfit(others) < mean_misfit(searches) else searches
    return in_parallel(recognise, searches)


def estimate_of(assembly: Assembly, slot: int, model_from_observed: np.ndarray, belief: Belief) -> PoseEstimate:
    """`model_from_observed` is the belief's pose, or one that differs from it by a symmetry."""
    observed_from_cad = inverse(model_from_observed) @ assembly.model_from_cad(slot)
    return PoseEstimate(
        assembly.assembly_from_model[slot] @ model_from_observed,
        belief.verdict.confidence,
        belief.doubt,
        name=assembly.product.parts[slot].name,
        observed_from_cad=observed_from_cad,
        whole=assembly.catalogue.models[belief.kind].posed(inverse(model_from_observed), WHOLE_POINTS),
        covariance=frame_covariance(belief.verdict.precision, belief.pose @ observed_from_cad),
        basis=Basis.CAD,
        slot=slot,
        belief=belief,
    )


def sparse_note(sizes: dict[int, float]) -> tuple[str, ...]:
    note = (
        f"The cloud is too sparse to show features under {1000 * max(sizes.values(), default=0):.0f} mm, so the "
        f"confidence of part {', '.join(map(str, sizes))} leaves them out. Set tolerance to count them."
    )
    return (note,) if sizes else ()


def missing_note(names: list[str]) -> tuple[str, ...]:
    counted = [name if count == 1 else f"{name} ({count} times)" for name, count in Counter(names).items()]
    return (f"Missing from the kit: {', '.join(counted)}.",) if names else ()
