"""Recognition over many frames: the same estimator, started from what is believed, and with its evidence added up."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np

from ..geometry.rigid import inverse, moved
from ..plan import SURE
from .candidates import CandidateSearch
from .confidence import TIE, Verdict, is_alike, verdict_on, weighed, what_would_decide
from .evidence import DISMISSED, Evidence, residual_sigma
from .model import Model
from .observation import Observation
from .precision import Precision, fused, precision_of
from .recognition import (
    OVERTAKES,
    STAND_IN,
    Hypothesis,
    Recognition,
    compare,
    polish,
    recognise,
    rivals_of,
    scored,
    weigh,
)
from .rivals import Catalogue, surface_gaps
from .verification import MOST_MISSING, Fit

SPARE = 7.0  # nats: a kit with a spare part, or with two left panels, is about so unlikely
NEW_VIEW = np.radians(4)  # from an earlier view, at which a view's errors are its own
STILL = 0.4  # tolerances: a pose is kept while the estimate stays this near, so that it does not jitter
SIGNIFICANT = 2 * TIE  # nats by which a frame has to prefer another pose, for the part to have moved
OFFSET_POINTS = 1000
CERTAIN = 0.98  # a pose that is within the tolerance with this chance is not refined further
BETTER = 0.1  # by which the chance of being within the tolerance must rise, for the same view to replace a pose


@dataclass(frozen=True, eq=False)
class Belief:
    """What is known of one part's kind and pose."""

    catalogue: Catalogue
    verdict: Verdict
    hypotheses: tuple[Hypothesis, ...]  # that no frame has dismissed, the likeliest first
    doubt: str = ""  # what would decide, if the confidence is low
    viewpoints: np.ndarray = field(default_factory=lambda: np.empty((0, 3)))  # from which evidence was taken

    @classmethod
    def of(cls, catalogue: Catalogue, found: Recognition, verdict: Verdict) -> "Belief":
        doubt = what_would_decide(catalogue, found, verdict) if verdict.confidence < SURE else ""
        eye = found.observation.eye
        return cls(catalogue, verdict, found.hypotheses, doubt, np.reshape([] if eye is None else eye, (-1, 3)))

    @classmethod
    def assumed(cls, catalogue: Catalogue, kind: int, model_from_observed: np.ndarray) -> "Belief":
        """Of a part that is expected there, until a frame says otherwise."""
        verdict = Verdict(kind, Precision(model_from_observed, np.zeros((6, 6)), 1.0), 1.0, 1.0, None, 0.0)
        return cls(catalogue, verdict, (Hypothesis(kind, model_from_observed),))

    @property
    def kind(self) -> int:
        return self.verdict.kind

    @property
    def pose(self) -> np.ndarray:
        """Model from observed."""
        return self.verdict.precision.model_from_observed


@dataclass(frozen=True, eq=False)
class Refit:
    """A pose that was expected, as a new frame has it."""

    fit: Fit
    evidence: Evidence
    precision: Precision
    offset: float  # tolerances between the two surfaces; 0 if the frame cannot tell the poses apart


def refit(catalogue: Catalogue, observation: Observation, expected: Hypothesis) -> Refit | None:
    """None if the measurement is not of the part near there. That some of it is not in view is no objection."""
    model = catalogue.models[expected.kind]
    fit = polish(catalogue, observation, expected, residual_sigma(observation, model, np.array([np.inf])))
    if replace(fit, missing=0.0).misfit >= 1:
        return None
    evidence = Evidence(replace(observation, is_partial=fit.missing > MOST_MISSING), model, fit.model_from_observed)
    precision = precision_of(evidence)
    poses = np.array([expected.model_from_observed, precision.model_from_observed])
    offset = surface_gaps(model, model, poses[1:] @ inverse(poses[0]), 0.9 * STILL, count=OFFSET_POINTS)[0]
    least = SIGNIFICANT * evidence.pose_correlation / evidence.correlation
    if offset < STILL or -np.diff(evidence.leads(model, poses, everywhere=True))[0] < least:
        offset = 0.0
    return Refit(fit, evidence, precision, float(offset))


def is_overtaken(catalogue: Catalogue, found: Refit, known: Collection[Hypothesis] = ()) -> bool:
    """Whether the frame prefers a rival that is none of those `known`: the part has been turned, or is another."""
    own = Hypothesis(found.fit.kind, found.fit.model_from_observed)
    rivals = compare(catalogue, found.evidence, rivals_of(catalogue, found.evidence, own.kind))
    ahead = [rival for rival in rivals if rival.lead < -SIGNIFICANT][:1]
    return any(not any(is_alike(catalogue, rival, one) for one in [own, *known]) for rival in ahead)


def followed(belief: Belief, observation: Observation, kinds: Collection[int], may_yield: bool = True) -> Belief | None:
    """With the evidence of a frame that shows the part where it was; None if it does not.

    `kinds` are those that the part can be, given the rest of the kit.
    """
    catalogue, weight = belief.catalogue, novelty(belief, observation)
    best = next(one for one in belief.hypotheses if one.kind == belief.kind)
    others = [one for one in belief.hypotheses if one is not best]
    found = refit(catalogue, observation, Hypothesis(belief.kind, belief.pose))
    if found is None or found.offset > 1:
        return None
    correction = inverse(best.model_from_observed) @ found.fit.model_from_observed
    others = [Hypothesis(h.kind, h.model_from_observed @ correction, h.lead - best.lead) for h in others]
    if is_overtaken(catalogue, found, others):
        return None
    own = Hypothesis(best.kind, found.fit.model_from_observed)
    others = [snapped(catalogue, own, rival) for rival in others]
    rescored = [added(old, new, weight) for old, new in zip(others, scored(catalogue, found.evidence, others))]
    if may_yield and others and (first := min(rescored, key=lambda one: one.lead)).lead <= -OVERTAKES:
        # Part of its lead may only be a closer fit, which the rest would have too if they were derived from it.
        winner = replace(first, lead=others.pop(rescored.index(first)).lead)
        verdict = replace(
            belief.verdict, kind=winner.kind, precision=Precision(winner.model_from_observed, np.zeros((6, 6)), 0.0)
        )
        return followed(replace(belief, verdict=verdict, hypotheses=(winner, own, *others)), observation, kinds, False)
    hypotheses = ranked([own, *rescored])
    recognition = Recognition(observation, found.fit, (own, *hypotheses), found.evidence)
    chosen, rivals = choice(hypotheses, kinds)
    if chosen.kind == own.kind and is_alike(catalogue, own, chosen):
        verdict = weighed(catalogue, found.evidence, found.precision, found.fit.support, chosen, rivals)
        if not found.offset:
            precision = refined(catalogue.models[own.kind], belief.verdict.precision, found.precision, weight)
            verdict = replace(verdict, precision=precision, support=max(belief.verdict.support, verdict.support))
    else:
        verdict = verdict_on(catalogue, recognition, chosen, rivals)
    now_known = Belief.of(catalogue, recognition, verdict)
    viewpoints = np.vstack([belief.viewpoints, now_known.viewpoints]) if weight > 0.5 else belief.viewpoints
    return replace(now_known, hypotheses=tuple(hypotheses), viewpoints=viewpoints)


def snapped(catalogue: Catalogue, own: Hypothesis, rival: Hypothesis) -> Hypothesis:
    """As the models give it exactly, if it is one of their rivals. Else it drifts, and loses for that alone."""
    model = catalogue.models[rival.kind]
    corners = model.outside.box.corners
    for rivals in catalogue.rivals(own.kind):
        if rivals.kind == rival.kind and len(rivals.motions):
            exact = (model.symmetries[:, None] @ rivals.motions @ own.model_from_observed).reshape(-1, 4, 4)
            offsets = np.abs(moved(exact @ inverse(rival.model_from_observed), corners) - corners).max((1, 2))
            if offsets.min() < model.tolerance:
                return replace(rival, model_from_observed=exact[offsets.argmin()])
    return rival


def refined(model: Model, before: Precision, now: Precision, novelty: float) -> Precision:
    """Views from different sides are averaged, until the pose is surely within the tolerance. Then it holds still."""
    if novelty > 0.5 and before.covariance.any():
        both = fused(model, before, now)
        motion = both.model_from_observed @ inverse(before.model_from_observed)
        shift = surface_gaps(model, model, motion[None], 0.9 * STILL / 2, count=OFFSET_POINTS)[0]
        return both if before.chance < CERTAIN or shift > STILL / 2 else before
    return now if now.chance > before.chance + BETTER else before


def located(
    catalogue: Catalogue, observation: Observation, kinds: Collection[int], guesses: list[Hypothesis], seed: int
) -> Belief | None:
    """From this frame alone, wherever the part is. Of like poses, the one that is least turned from a guess."""
    search = CandidateSearch(catalogue, observation, seed, kinds)
    search.try_guesses([Fit(guess.kind, guess.model_from_observed, np.empty(0)) for guess in guesses])
    if not (search.is_clean and len(kinds) == 1):
        search.search_boxes()
    found = recognise(search) if not search.is_clean or len(kinds) > 1 else weigh(search)
    if not found.is_supported:
        return None
    chosen, rivals = choice(list(found.hypotheses), kinds)
    if chosen.kind not in kinds:
        return None
    if rotations := [guess.model_from_observed[:3, :3] for guess in guesses if guess.kind == chosen.kind]:
        tied = [chosen, *(rival for rival in rivals if rival.kind == chosen.kind and rival.lead < SIGNIFICANT)]
        tied.sort(key=lambda one: -np.tensordot(rotations, one.model_from_observed[:3, :3]).max())
        chosen = next(one for one in tied if is_alike(catalogue, chosen, one))
    return Belief.of(catalogue, found, verdict_on(catalogue, found, chosen, rivals))


def added(before: Hypothesis, now: Hypothesis, novelty: float) -> Hypothesis:
    """Leads add up over different views. Of two from the same view, the later counts only if it is plainly more.

    What a sensor makes up at an edge is alike from nearby views, so only one of them may bring a lead of that size.
    """
    less, more = sorted([before.lead, now.lead], key=abs)
    summed = more + less - np.clip(less, -TIE, TIE) * (less * more > 0)
    repeated = now.lead if abs(now.lead) > abs(before.lead) + TIE else before.lead
    bound = STAND_IN if now.stands_in else np.inf
    return replace(now, lead=float(np.clip(novelty * summed + (1 - novelty) * repeated, -bound, bound)))


def ranked(hypotheses: list[Hypothesis]) -> list[Hypothesis]:
    """The likeliest first, with a lead of 0. The first given stays so, unless it is overtaken."""
    lowest = min(one.lead for one in hypotheses)
    if lowest > -OVERTAKES:
        return [one for one in hypotheses if one.lead < DISMISSED]
    behind = sorted((replace(one, lead=one.lead - lowest) for one in hypotheses), key=lambda one: one.lead)
    return [one for one in behind if one.lead < DISMISSED]


def choice(hypotheses: list[Hypothesis], kinds: Collection[int]) -> tuple[Hypothesis, list[Hypothesis]]:
    """The likeliest, given the kinds that the kit has room for; and the others with their leads against it."""
    leads = [one.lead + SPARE * (one.kind not in kinds) for one in hypotheses]
    row = 0 if leads[0] < min(leads) + OVERTAKES else int(np.argmin(leads))
    rivals = [replace(one, lead=lead - leads[row]) for one, lead in zip(hypotheses, leads, strict=True)]
    return hypotheses[row], rivals[:row] + rivals[row + 1 :]


def novelty(belief: Belief, observation: Observation) -> float:
    """From 0 to 1. A camera that has not moved makes the same errors at the same edges again."""
    if observation.eye is None:
        return 0.0
    middle = moved(inverse(belief.pose), np.zeros((1, 3)))
    apart = np.linalg.norm(belief.viewpoints - observation.eye, axis=1).min(initial=np.inf)
    return float(min(apart / np.linalg.norm(observation.eye - middle) / NEW_VIEW, 1.0))
