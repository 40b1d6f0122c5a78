import numpy as np
import pytest
import space_ranger

import ecotope as et


@pytest.mark.parametrize(
    ("folder", "matrix", "positions"),
    [
        ("outs", "h5", "tissue_positions.csv"),
        (".", "mtx", "tissue_positions_list.csv"),
        ("outs/binned_outputs/square_016um", "h5", "tissue_positions.parquet"),
    ],
)
def test_every_version_gives_the_whole_array(tmp_path, folder, matrix, positions):
    spots = et.datasets.simulate_spots(20, n_genes=20, bleed=0.01, reads_per_cell=10)
    assert (spots.X.getnnz(axis=1) == 0).any()
    space_ranger.write(spots, tmp_path / "sample" / folder, matrix, positions)
    found = et.io.read_visium(tmp_path / "sample")
    np.testing.assert_array_equal(found.X.toarray(), spots.X.toarray())
    np.testing.assert_allclose(found.obsm["spatial"], spots.obsm["spatial"])
    np.testing.assert_array_equal(found.obs, spots.obs[list(found.obs)])
    assert list(found.var_names) == list(spots.var_names)
    assert found.uns["spatial"]["sample"]["images"]["lowres"].shape[:2] == (40, 40)


def test_a_folder_of_something_else_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="tissue_positions"):
        et.io.read_visium(tmp_path)


def test_the_public_samples(cases):
    raw, filtered = (
        et.io.read_visium(cases.DATA / "formats" / name) for name in ("visium_v1_raw_mtx_tiny", "visium_v2_tiny")
    )
    assert raw.obsm["spatial"][raw.obs_names.get_loc("AAACAACGAATAGTTC-1")].tolist() == [2312, 1252]
    assert set(raw.obs["in_tissue"]) == {0, 1}
    assert filtered[:, "KLK3"].X.sum() > 0
