"""How much each site's update counts in a round."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist

from torquefit.base.arrays import Floats
from torquefit.federate.rounds._messages import SiteDescription
from torquefit.federate.rounds._networks import SharedNetwork
from torquefit.federate.rounds._settings import StrategyName
from torquefit.federate.rounds._site_data import BOX_GRID

_LEAST_SCORE = 0.1


def site_weights(
    strategy: StrategyName,
    sites: Sequence[SiteDescription],
    everyone: Sequence[SiteDescription],
    network: SharedNetwork,
) -> Floats:
    """They sum to one over `sites`, which are those of the round."""
    weights = np.ones(len(sites))
    if strategy in ("fedavg", "fedprox", "fedcubeq"):
        weights *= [site.ticks for site in sites]
    if strategy in ("fedcubeq", "fedcubenq"):
        weights *= cube_scores([np.reshape(site.boxes, (-1, 2, 3)) for site in sites])
    if strategy == "rarity":
        weights *= rarity(sites, everyone, network)
    return weights / weights.sum()


def cube_scores(boxes: Sequence[Floats]) -> Floats:
    """Each site's Sₖ of Jimenez-Perera and colleagues, from its (trajectories, 2, 3) lower and upper corners.

    oᵢ = Σ_{j≠i} vol(Bᵢ ∩ Bⱼ) / vol(Bᵢ),  sᵢ = 0.1 + (o_max − oᵢ) / (9·(o_max − o_min)),  Sₖ = Σ sᵢ.
    A flat box is thickened about its middle, and a site without boxes gets the least score.
    """
    corners = np.concatenate(boxes)
    middle, half = corners.mean(axis=1), np.maximum(corners[:, 1] - corners[:, 0], BOX_GRID) / 2
    # Lengths come from differences, so that a thin box far from the origin keeps its volume.
    distance, narrower = np.abs(middle[:, None] - middle), 2 * np.minimum(half[:, None], half)
    common = np.clip(half[:, None] + half - distance, 0, narrower)
    overlap = np.prod(common / (2 * half[:, None]), axis=2).sum(axis=1) - 1
    scores = np.ones(len(corners))
    if len(corners) and np.ptp(overlap) > 1e-9:
        scores = _LEAST_SCORE + (overlap.max() - overlap) / (9 * np.ptp(overlap))
    by_site = np.split(scores, np.cumsum([len(own) for own in boxes])[:-1])
    return np.maximum([own.sum() for own in by_site], _LEAST_SCORE)


def rarity(
    sites: Sequence[SiteDescription], everyone: Sequence[SiteDescription], network: SharedNetwork
) -> Floats:
    """Each site's ticks, with every one divided by how many ticks of any site lie near it."""
    centres = network.gate_points(np.concatenate([site.centres for site in everyone]))
    counts, width = np.concatenate([site.counts for site in everyone]), radius(everyone, network)

    def density(site: SiteDescription) -> Floats:
        return (
            np.exp(-0.5 * (cdist(network.gate_points(np.array(site.centres)), centres) / width) ** 2) @ counts
        )

    return np.array([np.sum(site.counts / density(site)) for site in sites])


def radius(sites: Sequence[SiteDescription], network: SharedNetwork) -> float:
    """The RMS distance of a tick from its centre."""
    scatter = np.average([site.scatter for site in sites], axis=0, weights=[site.ticks for site in sites])
    step = network.gate_points(np.sqrt(scatter)) - network.gate_points(np.zeros_like(scatter))
    return max(float(np.linalg.norm(step)), 1e-3)
