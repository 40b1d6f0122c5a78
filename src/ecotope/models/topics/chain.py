"""One Markov chain, with its own anchors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from ecotope.models import simd
from ecotope.models.tasks import checkpoint
from ecotope.models.topics import kernels
from ecotope.models.topics.regions import Tissue
from ecotope.models.topics.settings import Settings
from ecotope.models.topics.start import TableFit

# A drift in log-likelihood per cell that no longer matters: 0.2% of the perplexity.
DRIFT_TOLERANCE = 2e-3


@dataclass(frozen=True)
class RegionDraws:
    """What a chain has learnt about the regions of one `Tissue`."""

    anchors: np.ndarray  #: Each region's anchor, as an index into the tissue's cells.
    mixtures: np.ndarray  #: Draws × regions × topics.


@dataclass(frozen=True)
class Chain:
    regions: list[RegionDraws]
    contents: np.ndarray  #: Draws × types × topics.
    type_topic_counts: np.ndarray  #: The mean over draws.
    sweeps: np.ndarray  #: The sweeps at which `log_likelihood` was taken. The last ones are the draws.
    log_likelihood: np.ndarray
    converged: bool

    def reordered(self, order: np.ndarray) -> "Chain":
        for regions in self.regions:  # In place: the draws can be large.
            regions.mixtures[:] = regions.mixtures[..., order]
        return replace(self, contents=self.contents[..., order], type_topic_counts=self.type_topic_counts[:, order])


class Walk:
    """A chain's state in one `Tissue`. Given the content β, tissues are independent."""

    def __init__(self, tissue: Tissue, content: np.ndarray, settings: Settings, rng: np.random.Generator) -> None:
        self.settings, self.rng, self.shape = settings, rng, settings.kernel_shape
        self.anchors = tissue.pick_anchors(rng)
        self.cells = types, regions, _ = tissue.cells(tissue.locate(self.anchors), settings.length_scale_in_squares)
        width = -(-len(content) // 16) * 16  # Whole vectors, so that loops over types have no remainder.
        counts = np.bincount(regions[:, 0].astype(np.int64) * width + types, minlength=tissue.n_regions * width)
        self.region_type_counts = counts.reshape(-1, width).astype(np.float32)
        table = sparse.csr_array(self.region_type_counts[:, : len(content)])
        self.mixtures = TableFit.given(table, content).improve(20, learn_content=False, sparsity=1.0).mixtures
        self.mixtures[:, settings.n_topics :] = 0
        self.region_topic_counts = np.zeros(self.mixtures.shape, np.int32)
        self.draws = np.empty((settings.n_draws, tissue.n_regions, settings.n_topics), np.float32)

    def sweep(self, content: np.ndarray) -> np.ndarray:
        """One sweep given β. Returns the types × topics counts."""
        state = self.mixtures, self.region_topic_counts, self.region_type_counts
        model = self.settings.n_topics, self.settings.mixture_prior
        return kernels.sweep(self.cells, content, *state, *model, self.rng, self.shape)

    def record(self, content: np.ndarray, draw: int | None) -> float:
        """Keep θ as the given draw, and return the log-likelihood under the smoothed counts (equations 4 to 6)."""
        n_topics = self.settings.n_topics
        if draw is not None:
            self.draws[draw] = self.mixtures[:, :n_topics]
        mixtures = _smoothed(self.region_topic_counts[:, :n_topics], self.settings.mixture_prior, axis=1)
        return kernels.log_likelihood(self.cells, mixtures, content, self.shape)

    def result(self) -> RegionDraws:
        return RegionDraws(self.anchors, self.draws)


def _smoothed(counts: np.ndarray, prior: float, axis: int) -> np.ndarray:
    weights = counts + prior
    return simd.padded(weights / weights.sum(axis=axis, keepdims=True))


def run_chain(
    walks: Sequence[Walk], start: np.ndarray, settings: Settings, rng: np.random.Generator, *, learn: bool = True
) -> Chain:
    """Burn in and draw. While the log-likelihood drifts, discard the draws and take them again, twice as far apart.

    Without `learn`, the content stays at `start`.
    """
    n_topics, n_draws = settings.n_topics, settings.n_draws
    content, sweeps, trace = simd.padded(start), [0], []
    contents, counts = np.empty((2, n_draws, *start.shape))

    def advance(n_sweeps: int, draw: int | None) -> None:
        nonlocal content
        for _ in range(n_sweeps):
            current = np.array([walk.sweep(content) for walk in walks]).sum(axis=0)
            if learn:
                content = kernels.draw_content(current, n_topics, settings.content_prior, rng)
            checkpoint(1 / (settings.burn_in + n_draws * settings.thin))
        current = current[:, :n_topics]
        smoothed = _smoothed(current, settings.content_prior, axis=0) if learn else content
        sweeps.append(sweeps[-1] + n_sweeps)
        trace.append(sum(walk.record(smoothed, draw) for walk in walks))
        if draw is not None:
            contents[draw], counts[draw] = content[:, :n_topics], current

    thin = settings.thin
    while sweeps[-1] < settings.burn_in:
        advance(min(2 * thin, settings.burn_in - sweeps[-1]), None)
    while True:
        for draw in range(n_draws):
            advance(thin, draw)
        converged = is_level(np.array(trace[-n_draws:]) / counts[0].sum())
        thin *= 2
        if converged or sweeps[-1] + n_draws * thin > settings.max_sweeps:
            break
    regions = [walk.result() for walk in walks]
    return Chain(regions, contents, counts.mean(axis=0), np.array(sweeps[1:]), np.array(trace), converged)


def is_level(trace: np.ndarray) -> bool:
    """Whether the halves of a trace differ by less than the tolerance, or than twice the noise in the second."""
    early, late = np.array_split(trace, 2)
    return bool(abs(late.mean() - early.mean()) <= max(DRIFT_TOLERANCE, 2 * late.std(ddof=1)))
