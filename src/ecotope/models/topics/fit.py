"""A whole topic fit: strata, a shared start, several chains and their average."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ecotope.models.align import align
from ecotope.models.tasks import Workers
from ecotope.models.topics.chain import Chain, Walk, run_chain
from ecotope.models.topics.regions import Tissue, default_radius, stratify
from ecotope.models.topics.settings import Settings
from ecotope.models.topics.start import MAX_START_REGIONS, starting_content
from ecotope.models.topics.summary import agreement, summarise

_BLOCK_CELLS = 100_000


@dataclass(frozen=True)
class Cohort:
    """Labelled cells. Types and images are numbered from zero."""

    positions: np.ndarray
    types: np.ndarray
    images: np.ndarray
    n_types: int


@dataclass(frozen=True)
class TopicFit:
    posterior: np.ndarray  #: Cells × topics.
    domain: np.ndarray  #: The largest topic in the mixture at each cell's position.
    agreement: np.ndarray
    anchors: np.ndarray  #: Chains × regions: the cell at each region's centre.
    mixtures: np.ndarray  #: Chains × regions × topics.
    chains: list[Chain]

    @property
    def contents(self) -> np.ndarray:
        """Every chain's draws of β, as draws × types × topics."""
        return np.concatenate([chain.contents for chain in self.chains])

    @property
    def perplexity(self) -> float:
        return float(np.mean([np.exp(-c.log_likelihood[-1] / c.type_topic_counts.sum()) for c in self.chains]))

    @property
    def dic(self) -> float:
        """Each chain has its own anchors and so its own posterior: their DICs are averaged, not their draws pooled."""
        deviance = np.array([-2 * chain.log_likelihood[-len(chain.contents) :] for chain in self.chains])
        return float(np.mean(deviance.mean(axis=1) + deviance.var(axis=1, ddof=1) / 2))


def blocks(images: np.ndarray, block_cells: int = _BLOCK_CELLS) -> list[np.ndarray]:
    """Rows in groups of whole images. Many small images make one block, so that each sweep is few calls."""
    sizes = np.bincount(images)
    block_of_image = np.unique_inverse((sizes.cumsum() - sizes) // block_cells).inverse_indices
    block = block_of_image.astype(np.min_scalar_type(len(sizes)))[images]
    groups = np.split(np.argsort(block, kind="stable"), np.bincount(block).cumsum()[:-1])
    return [rows for rows in groups if len(rows)]


def build_tissue(cohort: Cohort, rows: np.ndarray, settings: Settings) -> Tissue:
    sides = np.array([2 * settings.region_radius] * 2 + [settings.z_thickness])[: cohort.positions.shape[1]]
    images = cohort.images[rows].astype(np.int64)
    layout = sides, settings.anchors_per_square, settings.n_neighbors
    return stratify(cohort.positions[rows], cohort.types[rows], images - images.min(), *layout)


def start_table(tissues: Sequence[Tissue], n_types: int, rng: np.random.Generator) -> np.ndarray:
    """Strata × types, from a random share of the strata when there are very many."""
    share = MAX_START_REGIONS / sum(tissue.n_regions for tissue in tissues)
    return np.concatenate([t.type_counts(n_types)[rng.random(t.n_regions) < share] for t in tissues])


def _refuse_empty_regions(cohort: Cohort, tissues: Sequence[Tissue], settings: Settings) -> None:
    crowd = len(cohort.types) / sum(tissue.n_regions for tissue in tissues)
    if crowd < 2:
        suited = default_radius(cohort.positions, cohort.images, settings.n_topics)
        raise ValueError(
            f"`region_radius`={settings.region_radius:g} gives nearly every cell its own region ({crowd:.2f} cells "
            f"each). It is in the unit of the coordinates: raise it to about {suited:.3g}, or leave it out."
        )


def fit_topics(cohort: Cohort, settings: Settings, rng: np.random.Generator, workers: Workers) -> TopicFit:
    groups = blocks(cohort.images)
    tissues = workers.map(lambda rows: build_tissue(cohort, rows, settings), groups)
    _refuse_empty_regions(cohort, tissues, settings)
    start = starting_content(start_table(tissues, cohort.n_types, rng), settings, rng, workers)

    def run(rng: np.random.Generator) -> Chain:
        walks = [Walk(t, start, settings, stream) for t, stream in zip(tissues, rng.spawn(len(tissues)), strict=True)]
        return run_chain(walks, start, settings, rng)

    chains = workers.map(run, rng.spawn(settings.n_chains), "Fitting topics")
    orders = align([c.contents.mean(axis=0) for c in chains], [c.type_topic_counts.sum(axis=0) for c in chains])
    chains = [chain.reordered(order) for chain, order in zip(chains, orders, strict=True)]
    return _collect(groups, tissues, chains, settings, workers)


def _collect(
    groups: list[np.ndarray], tissues: list[Tissue], chains: list[Chain], settings: Settings, workers: Workers
) -> TopicFit:
    n_cells = sum(map(len, groups))
    posterior, domain = np.empty((n_cells, settings.n_topics), np.float32), np.empty(n_cells, np.int16)
    moments, anchors, mixtures = [], [], []
    for b, (rows, tissue) in enumerate(zip(groups, tissues, strict=True)):
        regions = [chain.regions[b] for chain in chains]
        summary = summarise(tissue, regions, [chain.contents for chain in chains], settings, workers)
        posterior[rows], domain[rows] = summary.posterior, summary.domain
        moments.append(summary.moments)
        anchors.append([rows[tissue.rows[draws.anchors]] for draws in regions])
        mixtures.append([draws.mixtures.mean(axis=0) for draws in regions])
    agreed = agreement(np.sum(moments, axis=0), n_cells)
    return TopicFit(posterior, domain, agreed, np.hstack(anchors), np.hstack(mixtures), chains)
