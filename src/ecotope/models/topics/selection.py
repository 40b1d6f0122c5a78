"""Comparing numbers of topics on cells that the fit has not seen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ecotope.models.tasks import Workers
from ecotope.models.topics.fit import Cohort, fit_topics
from ecotope.models.topics.settings import Settings

_HELD_OUT = 0.25
_N_CHAINS = 4
_MOST_CELLS = 500_000


@dataclass(frozen=True)
class Trial:
    log_probability: np.ndarray  #: Of each held-out cell's type.
    dic: float
    agreement: float  #: Of the topic that the chains agree on least.


def _sample(cohort: Cohort, radius: float, rng: np.random.Generator) -> np.ndarray:
    """Random tiles, 16 regions wide, that hold about `_MOST_CELLS` in all."""
    tiles = np.floor((cohort.positions - cohort.positions.min(axis=0)) / (32 * radius)) @ rng.random(
        cohort.positions.shape[1]
    )
    return (1000 * (tiles + np.sqrt(2) * cohort.images)) % 1 < _MOST_CELLS / len(cohort.types)


def try_counts(
    cohort: Cohort, settings: Settings, candidates: Sequence[int], rng: np.random.Generator, workers: Workers
) -> tuple[list[Trial], np.ndarray]:
    """A trial for each candidate, and the log probabilities under no topics at all."""
    rows = _sample(cohort, settings.region_radius, rng) | (len(cohort.types) < 1.5 * _MOST_CELLS)
    real = np.ones(rows.sum(), bool) if cohort.held_out is None else ~cohort.held_out[rows]
    test, types = real & (rng.random(len(real)) < _HELD_OUT), cohort.types[rows]
    images = np.unique_inverse(cohort.images[rows]).inverse_indices
    part, seed = Cohort(cohort.positions[rows], types, images, cohort.n_types, test | ~real), rng.integers(2**63)

    def run(n_topics: int) -> Trial:
        own = replace(settings, n_topics=n_topics, n_chains=_N_CHAINS, max_sweeps=0)
        fit = fit_topics(part, own, np.random.default_rng(seed), workers)  # One seed: the same anchors for all.
        return Trial(np.log(fit.probability[test], dtype=float), fit.dic, float(fit.agreement.min()))

    overall = np.bincount(types[real & ~test], minlength=cohort.n_types) + settings.content_prior
    return workers.distribute(run, candidates[::-1], "Comparing numbers of topics")[::-1], np.log(
        overall / overall.sum()
    )[types[test]]
