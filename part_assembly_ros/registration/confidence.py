"""The chance that a chosen hypothesis is right to within the tolerance, and what keeps it from being higher."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from ..geometry.mesh import distances
from ..geometry.rigid import inverse, moved
from .distance import share_beyond
from .evidence import Evidence
from .free_space import render
from .precision import Precision, precision_of
from .recognition import Hypothesis, Recognition, polish
from .rivals import ALIKE, FAR, Catalogue, surface_gaps

TIE = 2.5  # nats: a smaller lead may come from what the sensor makes up at edges
NEGLIGIBLE = 9.0  # nats
MOST_PLACES = 6  # that share the confidence; with so many it is low enough
BORDER, BORDER_WIDTH = 0.97, 0.04  # tolerances: the pose's own error decides whether a rival so near makes it wrong
CEILING = 0.995  # something may always be wrong that no rival shows
RESOLVED, AREA_SAMPLES = 2.0, 3000  # point spacings: the least feature that a cloud shows; samples that measure one
IN_VIEW = 0.1  # share of a feature's samples


@dataclass(frozen=True, eq=False)
class Verdict:
    kind: int
    precision: Precision
    support: float  # the chance that it is this part at all
    share: float  # of the likelihood, among the places that differ by more than the tolerance
    rival: Hypothesis | None  # the likeliest other place
    sigma: float  # of the residuals
    unresolved: float = 0.0  # the size of the features that are left out, because the cloud is too sparse to show them

    @property
    def confidence(self) -> float:
        return CEILING * self.support * self.share * self.precision.chance


def verdict_on(catalogue: Catalogue, found: Recognition, chosen: Hypothesis, rivals: Sequence[Hypothesis]) -> Verdict:
    """The `rivals` have their leads against the chosen hypothesis."""
    assert found.fit and found.evidence
    seen, model, evidence = found.observation, catalogue.models[chosen.kind], found.evidence
    if chosen is not found.hypotheses[0]:
        evidence = Evidence(seen, model, polish(catalogue, seen, chosen, evidence.sigma).model_from_observed)
    return weighed(catalogue, evidence, precision_of(evidence), found.fit.support, chosen, rivals)


def weighed(
    catalogue: Catalogue,
    evidence: Evidence,
    precision: Precision,
    support: float,
    chosen: Hypothesis,
    rivals: Sequence[Hypothesis],
) -> Verdict:
    """Under the default tolerance, rivals do not count that differ by less than a thinned cloud can resolve.

    In a whole depth frame they always count: that camera can look closer, and a robot acts on what it says.
    """
    model, finest = evidence.model, RESOLVED * max(evidence.observation.spacing, evidence.model.spacing)
    harm = harm_of(catalogue, chosen, [rival for rival in rivals if rival.lead < NEGLIGIBLE])
    share, rival = share_of(catalogue, harm)
    camera = evidence.observation.camera
    resolves = finest < model.resolution or (camera is not None and camera.sees_around)
    if model.is_strict or (resolves and not model.spacing) or share > CEILING:
        return Verdict(chosen.kind, precision, support, share, rival, evidence.sigma)
    finest = max(finest, model.resolution)
    harm = {one: odds for one, odds in harm.items() if differs(catalogue, chosen, one, finest)}
    resolved, rival = share_of(catalogue, harm)
    return Verdict(chosen.kind, precision, support, resolved, rival, evidence.sigma, finest * (resolved > share + 0.01))


def is_alike(catalogue: Catalogue, one: Hypothesis, two: Hypothesis) -> bool:
    """Whether either is right if the other is. The gaps between the points of a scanned model are no difference."""
    if spacing := (model := catalogue.models[one.kind]).spacing:
        return not differs(catalogue, one, two, max(model.resolution, spacing))
    return bool(gaps_from(catalogue, one, [two], 1.01 * ALIKE)[0] < 1.005 * ALIKE)


def differs(catalogue: Catalogue, one: Hypothesis, two: Hypothesis, size: float) -> bool:
    """Whether the two surfaces are this far apart, over the area of a square of this size."""
    for own, other in (one, two), (two, one):
        model, index = catalogue.models[own.kind], catalogue.models[other.kind].distance_index
        other_from_own = other.model_from_observed @ inverse(own.model_from_observed)
        if share_beyond(index, model.outside.points[:AREA_SAMPLES], other_from_own, size) * model.area > size**2:
            return True
    return False


def harm_of(catalogue: Catalogue, chosen: Hypothesis, rivals: Sequence[Hypothesis]) -> dict[Hypothesis, float]:
    """For each rival that is another place, the odds that it is right and the chosen one wrong."""
    leads = np.array([rival.lead for rival in rivals])
    odds = np.exp(-np.maximum(leads - TIE, np.minimum(leads, 0)))
    gaps = gaps_from(catalogue, chosen, rivals)
    odds *= expit((gaps - BORDER) / BORDER_WIDTH)
    return {rival: odd for rival, odd, gap in zip(rivals, odds, gaps) if gap > 1.005 * ALIKE}


def share_of(catalogue: Catalogue, harm: dict[Hypothesis, float]) -> tuple[float, Hypothesis | None]:
    """What is left when each place has taken its share, once. Also the first of those places."""
    left, places = sorted(harm, key=harm.__getitem__, reverse=True), list[Hypothesis]()
    while left and len(places) < MOST_PLACES:
        places.append(left.pop(0))
        left = elsewhere(catalogue, places[-1], left)
    return float(1 / (1 + sum(harm[place] for place in places))), places[0] if places else None


def elsewhere(catalogue: Catalogue, place: Hypothesis, others: list[Hypothesis]) -> list[Hypothesis]:
    return [
        other for other, gap in zip(others, gaps_from(catalogue, place, others, 1.01 * ALIKE)) if gap > 1.005 * ALIKE
    ]


def gaps_from(catalogue: Catalogue, place: Hypothesis, others: Sequence[Hypothesis], most: float = FAR) -> np.ndarray:
    """In tolerances, from ALIKE to `most`."""
    kinds, gaps = np.array([other.kind for other in others]), np.empty(len(others))
    for kind in set(kinds.tolist()):
        motions = np.array([other.model_from_observed for other in others if other.kind == kind])
        pair = catalogue.models[place.kind], catalogue.models[kind]
        gaps[kinds == kind] = surface_gaps(*pair, motions @ inverse(place.model_from_observed), most=most)
    return gaps


def what_would_decide(catalogue: Catalogue, found: Recognition, verdict: Verdict) -> str:
    """Why the confidence is low, and what the user can do about it."""
    model, seen, pose = catalogue.models[verdict.kind], found.observation, verdict.precision.model_from_observed
    if verdict.support < min(verdict.share, verdict.precision.chance):
        assert found.fit is not None
        return "too little of it is in view" if found.fit.misfit < 0.5 else "some of its surface differs from the CAD"
    if verdict.rival is None or verdict.precision.chance < verdict.share:
        return (
            f"what is in view does not fix its place to {1000 * model.tolerance:.2g} mm; show its ends, or look closer"
        )
    other, other_pose = catalogue.models[verdict.rival.kind], verdict.rival.model_from_observed
    depth, in_view, count = 0.0, 0, 0
    for one, two, at_one, at_two in (model, other, pose, other_pose), (other, model, other_pose, pose):
        gaps = distances(two.mesh, moved(at_two @ inverse(at_one), one.outside.points), model.size)
        agreeing = render(one, at_one[None], seen.camera, None, 3 * verdict.sigma).agreeing[0] > 0
        differing = gaps > min(ALIKE * model.tolerance, 0.9 * gaps.max())
        depth, in_view, count = (
            max(depth, gaps.max()),
            in_view + agreeing[differing].sum(),
            count + int(differing.sum()),
        )
    what = "shows which way round it lies" if verdict.rival.kind == verdict.kind else "tells it from a like part"
    feature = f"the feature of {1000 * depth:.0f} mm that {what}"
    if seen.camera and in_view < IN_VIEW * count:
        return f"{feature} is not in view; turn it over, or look from another side"
    return f"{feature} is too faint in this scan; look closer, or from another side"
