"""What one observed part is, and in what pose: the likeliest hypothesis, and every rival that is not dismissed."""

from dataclasses import dataclass, replace

import numpy as np

from ..geometry.rigid import inverse
from .absence import missing_shares
from .candidates import FINE_POINTS, FINE_SAMPLES, CandidateSearch
from .correspondences import MeshTarget
from .evidence import DISMISSED, Evidence, residual_sigma
from .icp import register
from .model import Model
from .observation import Observation
from .rivals import Catalogue, surface_gaps
from .verification import MISSING_COST, UNSEEN_COST, Fit, verify

POLISHING_SCALES = (4.0, 4.0, 4.0)  # standard deviations of the residuals
REFINING_SCALES = (8.0, 5.0, 4.0, 4.0)
ROUNDS = 4  # in which a rival may take over
OVERTAKES = 1.0  # nats
MOST_REFINED, PROMISING = 3, 4.0  # rivals of one kind that get ICP of their own; nats that they gain on the outliers
STAND_IN, NEARLY_SAME = 5.5, 0.4  # the most nats that a twin is behind, if it is the same to within so many tolerances
MOST_DETAILED = 12
MOST_SEARCHED = 16  # rivals whose surface is looked for among the points
ABSENCE_POINTS = 170.0  # that count as independent, in a share of the surface that is missing


@dataclass(frozen=True, eq=False)
class Hypothesis:
    kind: int
    model_from_observed: np.ndarray
    lead: float = 0.0  # nats by which it is less likely than the best
    stands_in: bool = False  # it is a twin of the best, so nearly the same that either may take the other's slot


@dataclass(frozen=True, eq=False)
class Recognition:
    observation: Observation
    fit: Fit | None = None  # of the best hypothesis; None if no pose comes near
    hypotheses: tuple[Hypothesis, ...] = ()  # the best first
    evidence: Evidence | None = None  # for the best

    @property
    def is_supported(self) -> bool:
        return self.fit is not None and self.fit.misfit < 1


def recognise(search: CandidateSearch) -> Recognition:
    """Finish a search that has had its first poses, looking further as long as nothing fits cleanly."""
    search.search_rotations()
    found = weigh(search)
    if found.fit is not None:
        search.fits = sorted([*search.fits, shortened(found.fit, search)], key=lambda fit: fit.cost)
    before = search.fits
    search.search_everywhere()
    return found if search.fits is before else weigh(search)


def shortened(fit: Fit, search: CandidateSearch) -> Fit:
    return replace(fit, residuals=fit.residuals[: len(search.fits[0].residuals)])


def weigh(search: CandidateSearch) -> Recognition:
    """Weigh the search's best against its other fits and the catalogue's rivals, and let a better one take over."""
    catalogue, observation = search.catalogue, search.observation
    if not search.fits:
        return Recognition(observation)
    best, *others = (Hypothesis(fit.kind, fit.model_from_observed) for fit in search.fits)
    overtaken = []
    for _ in range(ROUNDS):
        fit = polish(catalogue, observation, best, search.sigma)
        best = Hypothesis(fit.kind, fit.model_from_observed)
        evidence = Evidence(observation, catalogue.models[fit.kind], fit.model_from_observed)
        rivals = compare(catalogue, evidence, [*others, *rivals_of(catalogue, evidence, fit.kind)])
        if not rivals or rivals[0].lead >= -OVERTAKES:
            return Recognition(observation, fit, (best, *rivals), evidence)
        level = (replace(rival, lead=max(rival.lead, 0.0)) for rival in rivals)
        overtaken.append((fit.cost, Recognition(observation, fit, (best, *level), evidence)))
        best, others = rivals[0], [*others, best]
    # Hypotheses that keep overtaking one another are tied.
    return min(overtaken, key=lambda pair: pair[0])[1]


def polish(catalogue: Catalogue, observation: Observation, hypothesis: Hypothesis, sigma: float) -> Fit:
    """Refined and verified on all the points that are registered."""
    model, points = catalogue.models[hypothesis.kind], observation.points
    target, pose = MeshTarget.of(model.mesh, observation.eye, len(points)), hypothesis.model_from_observed
    found = register(points, target, pose, np.multiply(POLISHING_SCALES, sigma))
    sigma = residual_sigma(observation, model, found.residuals)
    return verify(observation, model, hypothesis.kind, found.motions, found.residuals, sigma, 3 * FINE_SAMPLES)[0]


def rivals_of(catalogue: Catalogue, evidence: Evidence, kind: int) -> list[Hypothesis]:
    """Of those that hardly differ from the pose, only the best of each kind: it may take over, or take another slot."""
    found = []
    for rivals in catalogue.rivals(kind):
        poses = rivals.motions @ evidence.pose
        alike = poses[~rivals.distinct]
        alike = alike[np.argsort(evidence.glance(catalogue.models[rivals.kind], alike))[:1]]
        found += [Hypothesis(rivals.kind, pose) for pose in [*alike, *poses[rivals.distinct]]]
    return found


def compare(catalogue: Catalogue, evidence: Evidence, rivals: list[Hypothesis]) -> list[Hypothesis]:
    """Those that are not dismissed, the likeliest first."""
    kept = [rival for rival in scored(catalogue, evidence, rivals) if rival.lead < DISMISSED]
    return sorted(kept, key=lambda rival: rival.lead)


def scored(catalogue: Catalogue, evidence: Evidence, rivals: list[Hypothesis]) -> list[Hypothesis]:
    """Each with its lead in this observation. A twin that could stand in for the part is never dismissed."""
    observation, model, found = evidence.observation, evidence.model, list(rivals)
    for kind in sorted({rival.kind for rival in rivals}):
        rows = [row for row, rival in enumerate(rivals) if rival.kind == kind]
        other, poses = catalogue.models[kind], np.array([rivals[row].model_from_observed for row in rows])
        poses, leads = with_leads(evidence, other, poses)
        close = np.argsort(leads)[: np.count_nonzero(leads < DISMISSED)]
        if len(close) and not observation.is_partial and not (observation.camera and observation.camera.sees_around):
            some = close[:MOST_SEARCHED]
            both = [(other, poses[some]), (model, evidence.pose[None])]
            theirs, own = (absence_cost(observation, *pair, evidence.sigma) for pair in both)
            leads[some] += theirs - own
            leads[close[MOST_SEARCHED:]] += np.median(theirs - own)
        if observation.camera and observation.spacing < model.resolution and not (model.scan_error or other.scan_error):
            for row in close[:MOST_DETAILED]:
                leads[row] += evidence.detail_lead(other, poses[row]) if leads[row] < DISMISSED else 0.0
        alike = np.zeros(len(poses), bool)
        if other is not model:
            gaps = surface_gaps(model, other, poses @ inverse(evidence.pose), NEARLY_SAME, 1.02 * NEARLY_SAME)
            alike = gaps < 1.01 * NEARLY_SAME
            leads = np.where(alike & (leads > 0), STAND_IN * np.tanh(leads / STAND_IN), leads)
        for row, pose, lead, stands_in in zip(rows, poses, leads.tolist(), alike.tolist(), strict=True):
            found[row] = Hypothesis(kind, pose, lead, stands_in)
    return found


def with_leads(evidence: Evidence, model: Model, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Refined where it matters: a rival from the catalogue is as far off as the pose that it was derived from."""
    points, poses = evidence.observation.points[:FINE_POINTS], poses.copy()
    leads, gains = evidence.leads(model, poses), evidence.gains(model, poses)
    promising = np.argsort(-gains)[: min(MOST_REFINED, np.count_nonzero(gains > PROMISING))]
    ahead = np.argsort(leads)[: min(2 * MOST_REFINED, np.count_nonzero(leads < -OVERTAKES))]
    if len(rows := np.union1d(promising, ahead)):
        target = MeshTarget.of(model.mesh, evidence.observation.eye, len(points))
        poses[rows] = register(points, target, poses[rows], np.multiply(REFINING_SCALES, evidence.sigma)).motions
        leads[rows] = evidence.leads(model, poses[rows])
    return poses, leads


def absence_cost(observation: Observation, model: Model, poses: np.ndarray, sigma: float) -> np.ndarray:
    missing, unseen = missing_shares(model, poses, observation, sigma, FINE_SAMPLES)
    return min(ABSENCE_POINTS, len(observation.points)) * (MISSING_COST * missing + UNSEEN_COST * unseen)
