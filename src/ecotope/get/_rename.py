from collections.abc import Mapping, Sequence

from ecotope._data import container, results
from ecotope._data.container import Data
from ecotope._data.deconvolution import Deconvolution
from ecotope._data.rename import rename
from ecotope._data.topics import TOOL


def rename_topics(
    data: Data, names: Mapping[str, str] | Sequence[str], *, key: str = "topic", table_key: str | None = None
) -> None:
    """Rename topics in place, in every slot and in the results derived from them. Colours stay.

    Parameters
    ----------
    names
        Old names to new ones, for some or all topics, or a new name for each topic in order.
    """
    adata = container.table(data, table_key)
    results.entry(adata, key, TOOL)
    rename(adata, key, names, "topic")


def rename_types(
    data: Data, names: Mapping[str, str] | Sequence[str], *, deconv_key: str = "deconv", table_key: str | None = None
) -> None:
    """Rename the types of a deconvolution in place, as :func:`rename_topics` does for topics."""
    rename(Deconvolution(data, table_key, deconv_key).adata, deconv_key, names, "cell_type")
