from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial import KDTree

import ecotope as et


def slide(**options):
    return et.datasets.simulate_spots(36, **{"n_genes": 60, "bleed": 0.3} | options)


def error_left(spots):
    rows = spots.obs["in_tissue"].to_numpy(bool)
    after, before = (
        (m - spots.layers["true_counts"])[rows].power(2).sum() for m in (spots.X, spots.layers["uncorrected"])
    )
    return after / before


@pytest.mark.parametrize("hexagonal", [False, True])
def test_bleed_is_measured_and_undone(hexagonal):
    spots = slide(hexagonal=hexagonal)
    raw = spots.X.copy()
    et.pp.correct_bleed(spots)
    assert error_left(spots) < 0.15
    assert spots.uns["bleed"]["share"] == pytest.approx(0.29, abs=0.04)
    assert 10 < spots.uns["bleed"]["slides"]["direction"].item() < 45
    assert (spots.layers["uncorrected"] != raw).nnz == 0
    np.testing.assert_array_equal(spots.X.sum(axis=0), raw.sum(axis=0))
    off = spots.obs["in_tissue"] == 0
    assert spots[off].X.sum() == 0
    assert 0.15 < spots.obs["bleed_contamination"][~off].mean() < 0.29
    assert (spots.obs["bleed_contamination"][off & (raw.getnnz(axis=1) > 0)] == 1).all()
    curves = spots.uns["bleed"]["curves"].groupby(["side", "medium"], observed=True)["log_weight"]
    assert curves.is_monotonic_decreasing.tolist() == [True] * 8


def test_holes_in_the_tissue():
    from ecotope.datasets._spots import _bleed

    spots = slide()
    xy = spots.obsm["spatial"] / 100
    spots.obs.loc[
        (np.linalg.norm(xy - [14, 13], axis=1) < 3) | (np.linalg.norm(xy - [22, 19], axis=1) < 2), "in_tissue"
    ] = 0
    spots.layers["true_counts"] = sparse.csr_matrix(
        spots.layers["true_counts"].multiply(spots.obs[["in_tissue"]].to_numpy())
    )
    spots.X = sparse.csr_matrix(_bleed(spots.layers["true_counts"], xy, 0.3, np.random.default_rng(0)))
    et.pp.correct_bleed(spots)
    assert error_left(spots) < 0.15


@pytest.mark.parametrize("strays", [0, 20])
def test_a_clean_slide_is_left_alone(strays):
    spots = slide()
    clean = spots.layers["true_counts"].toarray()
    clean[np.flatnonzero(spots.obs["in_tissue"] == 0)[::30][:strays], 3] = 1
    spots.X = clean.copy()
    et.pp.correct_bleed(spots)
    assert np.abs(spots.X - clean).sum() / 2 / clean.sum() < 0.001


def test_a_second_call_starts_from_the_input_and_drops_what_was_derived(fitted_spots, caplog):
    before = fitted_spots.copy()
    et.pp.correct_bleed(fitted_spots)
    assert (
        (fitted_spots.X != before.X).nnz
        == (fitted_spots.layers["uncorrected"] != before.layers["uncorrected"]).nnz
        == 0
    )
    assert not {"deconv", "markers", "community", "programs"} & set(fitted_spots.uns)
    assert "Removed 'deconv'" in caplog.text


def test_a_users_own_layer_is_not_overwritten():
    spots = slide()
    spots.layers["uncorrected"] = 2 * spots.X
    with pytest.raises(ValueError, match="would be overwritten"):
        et.pp.correct_bleed(spots)


@pytest.mark.parametrize("spell", [bool, str, lambda flag: str(bool(flag))])
def test_order_and_spelling_do_not_change_the_kernel(spell):
    spots, rng = slide(), np.random.default_rng(0)
    other = spots[rng.permutation(spots.n_obs), rng.permutation(spots.n_vars)].copy()
    other.obs["in_tissue"] = other.obs["in_tissue"].map(spell)
    et.pp.correct_bleed(spots, n_jobs=1)
    et.pp.correct_bleed(other)
    pd.testing.assert_frame_equal(spots.uns["bleed"]["curves"], other.uns["bleed"]["curves"])


def test_empty_and_single_read_genes_in_a_narrow_layer():
    spots = slide(reads_per_cell=20)
    counts = spots.X.toarray().astype(np.uint8)
    counts[:, :3] = 0
    counts[0, 1] = counts[spots.obs["in_tissue"].argmax(), 2] = 1
    spots.layers["counts"] = counts
    et.pp.correct_bleed(spots, layer="counts")
    np.testing.assert_array_equal(np.ravel(spots.layers["counts"].sum(axis=0)), counts.sum(axis=0))
    assert np.isfinite(spots.varm["bleed_background"]).all(axis=None)
    assert np.isfinite(spots.obs["bleed_contamination"]).all()


def test_slides_without_a_margin_and_tissue_at_an_edge():
    spots = slide()
    bare = spots[spots.obs["in_tissue"] == 1].copy()
    with pytest.raises(ValueError, match="raw matrix"):
        et.pp.correct_bleed(bare)
    both = anndata.concat({"bare": bare, "cut": spots[spots.obs["array_row"] > 12]}, label="slide", index_unique="-")
    with pytest.warns(UserWarning) as caught:
        et.pp.correct_bleed(both, library_key="slide")
    assert "'bare' is left uncorrected" in str(caught[0].message)
    assert "'cut' touches the array's edge at the top," in str(caught[1].message)
    assert (both[: bare.n_obs].X != bare.X).nnz == 0
    assert both[both.obs["in_tissue"] == 0].X.sum() == 0


def test_the_directional_case(cases):
    tissue = cases.mixed_spots(cases.load("scrna_pbmc_facs"), "cell_class", n_genes=100, concentration=0.3, seed=1)
    case = cases.bled_slide(tissue, "directional")
    corrected = case.copy()
    et.pp.correct_bleed(corrected)
    assert cases.score_bleed(case, corrected.X) <= 0.14


@pytest.mark.parametrize("dropped", [0.15, 0.5, 0.9])
@pytest.mark.parametrize("amount", [lambda x: x.sum(axis=1).A1, lambda x: x.getnnz(axis=1)])
def test_a_filtered_slide_is_refused(amount, dropped):
    spots = slide(n_genes=400)
    values = amount(spots.X)
    with pytest.raises(ValueError, match="before filtering"):
        et.pp.correct_bleed(spots[values > np.quantile(values[spots.obs["in_tissue"] == 0], dropped)].copy())


def test_counts_from_before_the_correction_are_never_used_in_silence():
    spots = slide()
    spots.layers = {"counts": spots.X.copy()}
    et.pp.correct_bleed(spots)
    with pytest.warns(UserWarning, match="counts from before"):
        et.tl.deconvolve(spots, n_types=3, method="point", layer="counts")
    corrected, spots.X = spots.X, spots.X * 0.5
    with pytest.raises(ValueError, match="Only those from before"):
        et.tl.deconvolve(spots, n_types=3)
    spots.layers["kept"] = corrected
    with pytest.raises(ValueError, match="layer='kept'"):
        et.tl.deconvolve(spots, n_types=3)


def test_half_covered_spots_at_the_border_are_not_taken_for_bleed():
    plain, covered = slide(), slide()
    tissue, xy = plain.obs["in_tissue"].to_numpy(bool), plain.obsm["spatial"]
    distance, nearest = KDTree(xy[tissue]).query(xy)
    border = ~tissue & (distance < 1.1 * distance[~tissue].min())
    covered.X = covered.X + sparse.csr_matrix(plain.X[tissue][nearest].toarray() // 2 * border[:, None])
    for spots in (plain, covered):
        et.pp.correct_bleed(spots)
    stayed = [(1 - spots.uns["bleed"]["share"]) * spots.X.sum() for spots in (plain, covered)]
    assert stayed[1] == pytest.approx(stayed[0], rel=0.03)


def test_tissue_that_is_not_marked_is_not_taken_for_bleed():
    spots = slide()
    spots.obs["in_tissue"] *= spots.obsm["spatial"][:, 0] < np.quantile(spots.obsm["spatial"][:, 0], 0.6)
    with pytest.raises(ValueError, match="leave out some tissue"):
        et.pp.correct_bleed(spots)


def test_an_unmarked_fragment_barely_changes_the_share():
    spots = slide()
    x = spots.obsm["spatial"][:, 0]
    spots.obs["in_tissue"] *= x < np.quantile(x[spots.obs["in_tissue"] == 1], 0.97)
    et.pp.correct_bleed(spots)
    assert spots.uns["bleed"]["share"] == pytest.approx(0.3, abs=0.08)


def test_a_slide_cropped_to_a_thin_margin_is_refused():
    spots = slide()
    distance = KDTree(spots.obsm["spatial"][spots.obs["in_tissue"] == 1]).query(spots.obsm["spatial"])[0]
    with pytest.raises(ValueError, match="cropped away"):
        et.pp.correct_bleed(spots[distance < 2.1 * distance[distance > 0].min()].copy())


def test_a_random_sample_of_the_array_is_not_taken_for_a_filter(cases):
    spots = et.io.read_visium(Path(cases.__file__).parent / "data/formats/visium_v1_raw_mtx_tiny")
    et.pp.correct_bleed(spots)
    assert spots[spots.obs["in_tissue"] == 1].X.sum() == spots.layers["uncorrected"].sum()
