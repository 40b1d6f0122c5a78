import numpy as np
import pytest

import ecotope as et


@pytest.mark.parametrize("n_topics", [3, 6])
def test_auto_finds_the_number_of_topics(n_topics):
    cells = et.datasets.simulate_cells(10_000, n_topics=n_topics, n_types=12)
    et.tl.topics(cells, n_topics="auto")
    assert cells.uns["topic_selection"]["best"] == cells.obsm["topic_posterior"].shape[1] == n_topics
    assert list(cells.uns["topic_selection"]["scores"].index) == list(range(2, 13))
    assert et.pl.topic_selection(cells)[0].get_title() == f"best: {n_topics}"


def test_auto_finds_the_number_of_types():
    spots = et.datasets.simulate_spots(20, n_types=4, n_genes=100, n_communities=9)
    et.tl.deconvolve(spots, n_types="auto")
    selection = spots.uns["deconv_selection"]
    assert selection["best"] == spots.obsm["deconv_counts"].shape[1] == 4
    assert spots.uns["deconv"]["params"]["smoothing"] == selection["best_smoothing"]
    assert et.pl.type_selection(spots)[0].get_title() == "best: 4"


@pytest.mark.parametrize(
    ("data", "tool", "key"), [("cells", et.tl.select_n_topics, "topic"), ("spots", et.tl.select_n_types, "deconv")]
)
def test_the_end_of_the_range_and_a_shuffled_tissue_are_reported(data, tool, key, request):
    data = request.getfixturevalue(data)
    with pytest.warns(UserWarning, match="end of the range"):
        tool(data, candidates=[2, 3])
    data.obsm["spatial"] = np.random.default_rng(0).permutation(data.obsm["spatial"])
    with pytest.warns(UserWarning, match="no spatial structure"):
        tool(data, candidates=range(2, 5))
    assert not data.uns[f"{key}_selection"]["spatial_structure"]
