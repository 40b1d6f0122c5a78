"""What users do to an object between one tool and the next: rename, merge, subset, normalise and concatenate."""

import anndata
import numpy as np
import pandas as pd
import pytest

import ecotope as et


def test_topics_merged_by_hand_are_outlined(fitted_cells):
    fitted_cells.obs["topic"] = fitted_cells.obs["topic"].map(lambda name: "nest" if name == "topic_2" else "rest")
    et.tl.structures(fitted_cells)
    shares = et.get.structures(fitted_cells).groupby("group", observed=True)["share_Tumour"].mean()
    assert shares["nest"] > 0.7 > 0.2 > shares["rest"]


def test_structures_follow_renamed_images_and_subsets(fitted_cells):
    et.tl.structures(fitted_cells)
    before = et.get.structures(fitted_cells)
    fitted_cells.obs["image"] = fitted_cells.obs["image"].cat.rename_categories(list("abc"))
    part = fitted_cells[fitted_cells.obs["image"] == "b"]
    after = et.get.structures(part)
    assert list(after.index) == list(before.index[before["image"].cat.codes == 1])
    assert set(after["image"]) == {"b"}
    assert len(et.pl.structures(part).collections[-1].get_segments()) >= len(after) > 0


def test_renaming_reaches_copies_in_obs(fitted_cells):
    et.get.to_obs(fitted_cells, "topic_posterior")
    et.get.rename_topics(fitted_cells, {"topic_1": "topic_2", "topic_2": "nest"})
    for name in ("topic_2", "nest"):
        assert list(fitted_cells.obs[f"topic_posterior_{name}"]) == list(fitted_cells.obsm["topic_posterior"][name])
    et.tl.topics(fitted_cells, n_topics=3, library_key="image")
    assert not fitted_cells.obs.columns.str.startswith("topic_posterior").any()


def test_communities_can_be_renamed(fitted_spots):
    before = et.get.community_composition(fitted_spots)["community_2"]
    et.get.rename_communities(fitted_spots, {"community_2": "T/B zone"})
    assert list(et.get.community_composition(fitted_spots)["T/B zone"]) == list(before)
    assert fitted_spots.obs["community"].cat.categories[1] == "T/B zone"


def test_concatenated_fits_say_what_to_do(fitted_cells):
    parts = [fitted_cells[:9000], fitted_cells[9000:]]
    with pytest.raises(KeyError, match="uns_merge='first'"):
        et.pl.topics(anndata.concat(parts))
    assert len(et.pl.topics(anndata.concat(parts, uns_merge="first"))) == 3


def test_stacked_slides_are_refused_and_may_be_renamed_once_named(spots):
    shifted = spots.copy()
    shifted.obsm["spatial"] = spots.obsm["spatial"] + 3.3
    for second in (spots, shifted):
        with pytest.raises(ValueError, match="several slides"):
            et.tl.deconvolve(anndata.concat([spots, second], index_unique="-"), n_types=3)
    both = anndata.concat([spots, spots], label="slide", index_unique="-")
    et.tl.deconvolve(both, n_types=3, library_key="slide", method="point")
    before = et.get.goodness_of_fit(both)
    both.obs["slide"] = both.obs["slide"].cat.rename_categories(["a", "b"])
    pd.testing.assert_frame_equal(et.get.goodness_of_fit(both), before)


def test_counts_are_found_in_the_layer_they_were_moved_to(fitted_spots):
    before = et.get.goodness_of_fit(fitted_spots)
    fitted_spots.layers["counts"], fitted_spots.X = fitted_spots.X, fitted_spots.X.log1p()
    pd.testing.assert_frame_equal(et.get.goodness_of_fit(fitted_spots), before)


def test_a_table_of_the_users_own_is_never_overwritten(spots):
    spots.obsm["deconv_proportions"] = np.ones((spots.n_obs, 2))
    with pytest.raises(ValueError, match=r"obsm\['deconv_proportions'\] would be overwritten"):
        et.tl.deconvolve(spots, n_types=3)


def test_replacing_the_result_for_another_fit_is_told(fitted_spots, caplog):
    et.tl.deconvolve(fitted_spots, n_types=2, method="point", key_added="other")
    et.tl.communities(fitted_spots)
    assert "Replaced" not in caplog.text
    et.tl.communities(fitted_spots, deconv_key="other")
    assert "Replaced 'community', which was the result for 'deconv'" in caplog.text


def test_renaming_a_type_leaves_a_slide_of_the_same_name_alone(spots):
    both = anndata.concat({"tumour": spots, "normal": spots}, label="slide", index_unique="-")
    et.tl.deconvolve(both, n_types=3, library_key="slide", method="point")
    before = et.get.goodness_of_fit(both)
    et.get.rename_types(both, {"type_1": "tumour"})
    et.get.rename_types(both, {"tumour": "carcinoma"})
    pd.testing.assert_frame_equal(et.get.goodness_of_fit(both), before)
