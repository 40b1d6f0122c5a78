"""How much of each topic, type or community lies in each group of rows."""

import numpy as np
import pandas as pd
from anndata import AnnData

from ecotope._data import container, results


def group_counts(adata: AnnData, key: str, groups: pd.Categorical) -> pd.DataFrame:
    """Groups × the labels of obs[key]: their number of rows. A result's labels all appear, even if unused."""
    labels = container.labels(adata, key, "key")
    known = (labels.codes >= 0) & (groups.codes >= 0)
    shape = len(groups.categories), len(labels.categories)
    flat = np.ravel_multi_index((groups.codes[known], labels.codes[known]), shape)
    counts = pd.DataFrame(
        np.bincount(flat, minlength=np.prod(shape)).reshape(shape), groups.categories, labels.categories
    )
    names = list(adata.uns.get(results.owner(adata, key) or "", {}).get("names", ()))
    return counts.reindex(columns=names, fill_value=0) if set(counts) <= set(names) else counts
