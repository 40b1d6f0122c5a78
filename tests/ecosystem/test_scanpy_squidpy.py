import subprocess
import sys

import numpy as np
import pytest
import scanpy as sc
from scores import rmse

import ecotope as et

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def sq():
    return pytest.importorskip("squidpy", reason="the `squidpy` extra is not installed")


def test_importing_is_light():
    code = "import sys, ecotope.tl, ecotope.pl, ecotope.io; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"scanpy", "squidpy", "spatialdata", "matplotlib", "distributed", "statsmodels"}


def test_scanpy_plots_and_ranks_by_our_labels(fitted_spots):
    ax = sc.pl.embedding(fitted_spots, "spatial", color="community", show=False)
    assert [text.get_text() for text in ax.get_legend().texts][-1] == "NA"
    assert (
        len(
            sc.pl.embedding(
                fitted_spots, "spatial", color=et.get.to_obs(fitted_spots, "deconv_proportions"), show=False
            )
        )
        == 3
    )
    markers = et.get.marker_genes(fitted_spots).query("cell_type == 'type_2'")
    tissue = fitted_spots[fitted_spots.obs["deconv"].notna()].copy()
    sc.pp.normalize_total(tissue)
    sc.pp.log1p(tissue)
    sc.tl.rank_genes_groups(tissue, "deconv")
    ranked = sc.get.rank_genes_groups_df(tissue, "type_2")["names"]
    assert set(ranked[ranked.isin(tissue.var_names[tissue.var["deconv_selected"]])][:5]) <= set(markers["gene"])


def test_squidpy_graphs_are_taken(sq, spots):
    sq.gr.spatial_neighbors_knn(spots, n_neighs=5)
    et.tl.deconvolve(spots, n_types=3, connectivity_key="spatial_connectivities")
    assert rmse(spots) < 0.07
    with_graph = spots.obsm["deconv_psi"].to_numpy()
    spots.obsp["spatial_connectivities"] = spots.obsp["spatial_connectivities"] * 0
    et.tl.deconvolve(spots, n_types=3, connectivity_key="spatial")
    assert np.abs(np.diff(spots.obsm["deconv_psi"], axis=0)).mean() > 1.3 * np.abs(np.diff(with_graph, axis=0)).mean()


def test_squidpy_statistics_on_a_slide_with_a_margin(sq, fitted_spots):
    et.tl.communities(fitted_spots, n_communities=4)
    assert sq.pl.spatial_scatter(fitted_spots, color="community", shape=None, return_ax=True).has_data()
    tissue = fitted_spots[fitted_spots.obs["community"].notna()].copy()  # squidpy's statistics take no missing labels.
    sq.gr.spatial_neighbors_knn(tissue, n_neighs=6)
    scores = sq.gr.nhood_enrichment(tissue, "community", n_perms=50, copy=True, show_progress_bar=False)[0]
    assert (scores.diagonal() > 5).all()
    ratios = sq.gr.co_occurrence(tissue, "community", interval=5, copy=True)[0]
    assert (ratios[..., 0].diagonal() > 1).all()
