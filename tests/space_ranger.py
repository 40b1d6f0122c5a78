"""Writing a simulated slide as Space Ranger does."""

import gzip
import json

import h5py
import numpy as np
import pandas as pd
from matplotlib.image import imsave
from scipy.io import mmwrite


def write(spots, folder, matrix="h5", positions="tissue_positions.csv"):
    """Barcodes come in another order than the positions, and those with no reads are left out."""
    (folder / "spatial").mkdir(parents=True)
    table = spots.obs[["in_tissue", "array_row", "array_col"]].rename(index="BC{}-1".format).rename_axis("barcode")
    table[["pxl_col_in_fullres", "pxl_row_in_fullres"]] = spots.obsm["spatial"]
    table = table.iloc[:, [0, 1, 2, 4, 3]].reset_index()
    if positions.endswith("parquet"):
        table.to_parquet(folder / "spatial" / positions)
    else:
        table.to_csv(folder / "spatial" / positions, index=False, header="list" not in positions)
    factors = {"spot_diameter_fullres": 55, "tissue_lowres_scalef": 0.01}
    (folder / "spatial/scalefactors_json.json").write_text(json.dumps(factors))
    imsave(folder / "spatial/tissue_lowres_image.png", np.ones((40, 40, 3)))
    rows = np.flatnonzero(spots.X.getnnz(axis=1))[::-1]
    counts, barcodes = spots.X[rows], table["barcode"][rows]
    features = pd.DataFrame({"id": "ID" + spots.var_names, "name": spots.var_names, "feature_type": "Gene Expression"})
    if matrix == "h5":
        with h5py.File(folder / "raw_feature_bc_matrix.h5", "w") as file:
            for name in ("data", "indices", "indptr"):
                file[f"matrix/{name}"] = getattr(counts, name)
            file["matrix/shape"], file["matrix/barcodes"] = counts.shape[::-1], barcodes.to_numpy("S")
            for name, column in features.assign(genome="x").items():
                file[f"matrix/features/{name}"] = column.to_numpy("S")
        return
    (inner := folder / "raw_feature_bc_matrix").mkdir()
    with gzip.open(inner / "matrix.mtx.gz", "wb") as file:
        mmwrite(file, counts.T)
    for name, part in (("features", features), ("barcodes", barcodes)):
        part.to_csv(inner / f"{name}.tsv.gz", sep="\t", header=False, index=False)
