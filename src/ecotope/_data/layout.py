"""Where each row lies, and in which image."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from ecotope._data import container, elements
from ecotope._data.container import Data
from ecotope.models.graph import members

_IMAGE_WORDS = re.compile(
    r"image|img|sample|library|slide|slice|section|batch|patient|donor|subject|specimen|orig.ident"
    r"|(?<![a-z])(fov|roi|core|tma)(?![a-z])",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Layout:
    positions: np.ndarray  #: Rows × 2 or 3.
    images: pd.Categorical
    params: dict[str, Any]  #: The arguments that lead here, to record with a result.

    def subset(self, rows: np.ndarray) -> "Layout":
        """The rows of a boolean mask, whose positions must be finite."""
        part = self
        if not rows.all():
            part = Layout(self.positions[rows], self.images[rows].remove_unused_categories(), self.params)
        if not np.isfinite(part.positions).all():
            bad = np.flatnonzero(rows)[~np.isfinite(part.positions).all(axis=1)]
            raise ValueError(
                f"{len(bad):,} rows have a coordinate that is not finite (NaN or infinite); the first is row "
                f"{bad[0]}. Correct their positions, or drop them."
            )
        return part

    def by_image(self) -> dict[str, np.ndarray]:
        """Each image's row numbers."""
        return dict(zip(self.images.categories, members(self.images.codes), strict=True))


def read_layout(
    data: Data,
    table_key: str | None,
    spatial_key: str = "spatial",
    library_key: str | None = None,
    coordinate_system: str | None = None,
    *,
    check_overlap: bool = True,
) -> Layout:
    """Positions from the table, or else from the elements that it annotates. Images are never pooled in silence."""
    adata = container.table(data, table_key)
    if not adata.n_obs:
        raise ValueError("The table has no rows.")
    annotates = adata is not data and elements.region_key(adata) is not None
    if coordinate_system is not None and not annotates:
        raise ValueError("`coordinate_system` needs a SpatialData whose table annotates shapes, points or labels.")
    if annotates and elements.gives_positions(adata, spatial_key, coordinate_system):
        positions = elements.centroids(data, adata, coordinate_system)
    else:
        positions = _positions(adata, spatial_key)
    if library_key is not None:
        images = container.labels(adata, library_key, "library_key", complete=True)
    elif annotates and coordinate_system is None:
        images = elements.images(data, adata)
    else:
        images = pd.Categorical.from_codes(np.zeros(adata.n_obs, np.int8), ["image"])
    if check_overlap and library_key is None:
        _refuse_overlap(adata, positions, images)
    params = {"spatial_key": spatial_key, "library_key": library_key, "coordinate_system": coordinate_system}
    return Layout(positions, images, params)


def recorded_layout(
    data: Data, table_key: str | None, params: Mapping[str, Any], library_key: str | None = None
) -> Layout:
    """The layout that a stored result was fitted on."""
    system = params.get("coordinate_system") if container.is_spatialdata(data) else None
    keys = params.get("spatial_key", "spatial"), library_key or params.get("library_key")
    return read_layout(data, table_key, *keys, system, check_overlap=False)


def _positions(adata: AnnData, spatial_key: str) -> np.ndarray:
    stored = container.slot(adata, "obsm", spatial_key, "spatial_key")
    try:
        positions = np.asarray(stored, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"obsm[{spatial_key!r}] must hold numbers: {error}") from None
    if positions.ndim != 2 or positions.shape[1] not in (2, 3):
        raise ValueError(f"obsm[{spatial_key!r}] must have 2 or 3 columns (x, y, z); its shape is {positions.shape}.")
    return positions


def _refuse_overlap(adata: AnnData, positions: np.ndarray, images: pd.Categorical) -> None:
    """Refuse when a column that is named like an image's id has groups that lie on top of each other."""
    suspects = [
        key
        for key, column in adata.obs.items()
        if (_IMAGE_WORDS.search(str(key)) or key == elements.region_key(adata))
        and (column.dtype.kind != "f" or (column.dropna() % 1 == 0).all())
        and 1 < column.nunique() <= adata.n_obs / 10
    ]
    rows = np.flatnonzero(np.isfinite(positions).all(axis=1))
    if not suspects or len(rows) < 2:
        return
    from scipy.spatial import KDTree

    points = np.column_stack([positions[rows], images.codes[rows] * np.ptp(positions[rows])])
    tree = KDTree(points, balanced_tree=False, compact_nodes=False, leafsize=64)
    for key in suspects:
        codes = pd.factorize(adata.obs[key], use_na_sentinel=False)[0][rows]
        sizes = np.bincount(codes)
        probes = np.flatnonzero(np.random.default_rng(0).random(len(rows)) * sizes[codes] < 100)
        foreign = (codes[tree.query(points[probes], 2)[1]] != codes[probes, None]).any(axis=1)
        share = np.bincount(codes[probes], foreign, len(sizes)) / np.bincount(codes[probes], None, len(sizes)).clip(1)
        if share @ sizes > 0.2 * len(rows) or ((share > 0.6) & (sizes >= 20)).any():
            local = " If obsm['global'] places them on one slide, pass `spatial_key='global'`." * (
                "global" in adata.obsm
            )
            raise ValueError(
                f"obs[{key!r}] names {len(sizes):,} images that overlap in space. Pass `library_key={key!r}` to keep "
                f"them apart.{local} If they really are one image, pass a constant column as `library_key`."
            )
