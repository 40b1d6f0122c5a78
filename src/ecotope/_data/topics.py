"""The inputs and the slots of a topic fit."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from ecotope._data import container, names, results
from ecotope._data.layout import Layout
from ecotope._data.messages import warn
from ecotope.models.topics.fit import Cohort, TopicFit

TOOLS = "tl.topics", "tl.project_topics"
MAX_TYPES = 1000


@dataclass(frozen=True)
class LabelledCells:
    cohort: Cohort
    rows: np.ndarray  #: Which rows of the table are in the cohort.
    type_names: list[str]
    layout: Layout  #: Of those rows.
    params: dict[str, Any]


def read_cells(adata: AnnData, layout: Layout, cluster_key: str | None) -> LabelledCells:
    cluster_key = "cell_type" if cluster_key is None else cluster_key
    labels = container.labels(adata, cluster_key, "cluster_key")
    if not 2 <= len(labels.categories) <= MAX_TYPES:
        raise ValueError(
            f"Topics are mixtures of 2 to {MAX_TYPES:,} cell types, but obs[{cluster_key!r}] has "
            f"{len(labels.categories):,}. Set `cluster_key` to the column of cell types."
        )
    rows = labels.codes >= 0
    if not rows.all():
        warn(f"{(~rows).sum():,} of {len(rows):,} cells have no label in obs[{cluster_key!r}]. They are left out.")
    layout = layout.subset(rows)
    cohort = Cohort(
        layout.positions,
        labels.codes[rows].astype(np.int32),
        layout.images.codes.astype(np.int32),
        len(labels.categories),
    )
    return LabelledCells(cohort, rows, list(labels.categories), layout, {"cluster_key": cluster_key} | layout.params)


def topic_result(
    adata: AnnData, key: str, cells: LabelledCells, fit: TopicFit, params: dict[str, Any], topics: list[str]
) -> results.Result:
    types, contents = pd.Index(cells.type_names, name="cell_type"), fit.contents
    lower, upper = np.quantile(contents, [0.05, 0.95], axis=0)
    counts = np.mean([chain.type_topic_counts for chain in fit.chains], axis=0)
    summary = {"share": counts.sum(axis=0) / counts.sum(), "agreement": fit.agreement}
    regions = _regions(cells, fit)
    uns = {
        "names": np.array(topics, dtype=object),
        "content": names.frame(contents.mean(axis=0), types, topics),
        "content_lower": names.frame(lower, types, topics),
        "content_upper": names.frame(upper, types, topics),
        "cell_types": pd.DataFrame({"share": counts.sum(axis=1) / counts.sum()}, index=types),
        "topics": pd.DataFrame(summary, index=pd.Index(topics, name="topic")),
        "regions": regions,
        "region_mixtures": names.frame(fit.mixtures.reshape(-1, len(topics)), regions.index, topics),
        "trace": _trace(fit),
        "perplexity": fit.perplexity,
        "dic": fit.dic,
        "converged": np.array([chain.converged for chain in fit.chains]),
    }
    slots = {
        f"obs/{key}": names.categorical(container.spread(fit.posterior.argmax(axis=1), cells.rows, -1), topics),
        f"obs/{key}_domain": names.categorical(container.spread(fit.domain, cells.rows, -1), topics),
        f"obsm/{key}_posterior": names.frame(container.spread(fit.posterior, cells.rows), adata.obs_names, topics),
    }
    return results.Result(TOOLS[0], cells.params | params, uns, slots, colors=names.palette(len(topics)))


def _regions(cells: LabelledCells, fit: TopicFit) -> pd.DataFrame:
    anchors = fit.anchors.ravel()
    image = names.categorical(cells.cohort.images[anchors], cells.layout.images.categories)
    chain = np.repeat(np.arange(len(fit.chains), dtype=np.int32), fit.anchors.shape[1])
    return pd.DataFrame(
        {"chain": chain, "image": image} | dict(zip("xyz", cells.cohort.positions[anchors].T, strict=False))
    )


def _trace(fit: TopicFit) -> pd.DataFrame:
    parts = []
    for number, chain in enumerate(fit.chains):
        columns = {
            "chain": number,
            "sweep": chain.sweeps,
            "log_likelihood": chain.log_likelihood,
            "perplexity": np.exp(-chain.log_likelihood / chain.type_topic_counts.sum()),
            "kept": np.arange(len(chain.sweeps))[::-1] < len(chain.contents),
        }
        parts.append(pd.DataFrame(columns))
    return pd.concat(parts, ignore_index=True)
