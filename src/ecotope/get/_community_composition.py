import pandas as pd

from ecotope._data import container, names, results
from ecotope._data.container import Data


def community_composition(data: Data, *, key: str = "community", table_key: str | None = None) -> pd.DataFrame:
    """Each type's share of the cells in each community, as cell types × communities."""
    return names.decoded(results.entry(container.table(data, table_key), key, "tl.communities")["composition"])
