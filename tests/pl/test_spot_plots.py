import matplotlib.pyplot as plt
import numpy as np
import pytest

import ecotope as et


@pytest.mark.parametrize(
    ("plot", "n_panels"),
    [
        (et.pl.deconvolution, 3),
        (et.pl.pies, 1),
        (et.pl.marker_genes, 1),
        (et.pl.communities, 1),
        (et.pl.community_composition, 1),
        (et.pl.deconvolution_convergence, 2),
        (et.pl.bleed_correction, 2),
        (et.pl.bleed_kernel, 2),
        (et.pl.spatial_programs, 6),
    ],
)
def test_plots_fill_the_axes_they_are_given(fitted_spots, plot, n_panels):
    et.get.rename_types(fitted_spots, ["T/NK", "$x^$", "B"])
    figure, axes = plt.subplots(1, n_panels)
    assert all(ax.has_data() for ax in np.ravel(plot(fitted_spots, ax=axes)))
    figure.canvas.draw()
    assert len(np.ravel(plot(fitted_spots))) == n_panels


def test_spots_are_drawn_to_scale_over_the_histology(fitted_spots):
    factors = {"spot_diameter_fullres": 55.0, "tissue_lowres_scalef": 0.1}
    fitted_spots.uns["spatial"] = {"s": {"images": {"lowres": np.ones((400, 500, 3))}, "scalefactors": factors}}
    ax = et.pl.deconvolution(fitted_spots, "type_2")
    assert list(ax.images[0].get_extent()) == [0, 5000, 4000, 0]
    assert ax.collections[0].get_widths()[0] == 55
    assert len(ax.collections[0].get_offsets()) == fitted_spots.obs["in_tissue"].sum()


def test_cohort_plots_show_every_patient_effect_and_outline():
    cells = et.datasets.simulate_cells(4000, n_images=4)
    cells.obs["arm"] = cells.obs["image"].cat.codes % 2
    et.tl.topics(cells, n_topics=4, library_key="image")
    et.tl.compare(cells, "topic", sample_key="image", condition_key="arm")
    et.tl.structures(cells)
    assert [len(ax.collections[0].get_offsets()) for ax in et.pl.shares_by_condition(cells)] == [4] * 4
    np.testing.assert_allclose(
        et.pl.comparison(cells).collections[1].get_offsets()[:, 0], et.get.comparison(cells)["effect"]
    )
    assert [label.get_text() for label in et.pl.topic_makeup(cells, "topic_1", "arm").get_xticklabels()] == ["0", "1"]
    n_patches = len(et.get.structures(cells).query("group == 'topic_2' and image == 'image_2'"))
    assert (
        len(et.pl.structures(cells, groups="topic_2", images="image_2").collections[-1].get_segments()) >= n_patches > 0
    )


def test_one_marker_of_three_types_is_not_read_as_a_colour(fitted_spots):
    scores = fitted_spots.varm["markers_score"]
    scores.loc[scores.index != scores["type_1"].idxmax()] = float("nan")
    assert len(et.pl.marker_genes(fitted_spots).collections[0].get_array()) == 3


def test_a_long_legend_does_not_squeeze_the_map(fitted_spots):
    widths = []
    for n in (3, 45):
        et.tl.communities(fitted_spots, n_communities=n)
        (ax := et.pl.communities(fitted_spots)).figure.canvas.draw()
        widths.append(ax.bbox.width)
    assert widths[1] > 0.9 * widths[0]
