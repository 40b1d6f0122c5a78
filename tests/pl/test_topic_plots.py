import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.colors import to_rgb

import ecotope as et


def colour_at(ax, xy):
    ax.figure.canvas.draw()
    column, row = ax.transData.transform(xy)
    pixels = np.asarray(ax.figure.canvas.buffer_rgba())
    return pixels[int(len(pixels) - row), int(column), :3] / 255


@pytest.mark.parametrize("n_cells", [8000, 40_000])  # Drawn as circles, and as a raster.
def test_the_map_shows_a_topic_where_it_lies_in_its_own_colour(n_cells):
    cells = et.datasets.simulate_cells(n_cells, n_aggregates=3)
    et.tl.topics(cells, n_topics=4)
    lymphoid = et.get.topic_content(cells).loc["B"].idxmax()
    colour = dict(zip(cells.obs["topic"].cat.categories, cells.uns["topic_colors"], strict=True))[lymphoid]
    inside = cells.obsm["spatial"][cells.obs["true_aggregate"] == 3]
    centre = inside[np.linalg.norm(inside - inside.mean(axis=0), axis=1).argmin()]
    ax = et.pl.topics(cells[cells.obs["topic_domain"] != "topic_2"], domains=True)
    np.testing.assert_allclose(colour_at(ax, centre), to_rgb(colour), atol=0.1)


def test_a_panel_for_each_image(fitted_cells):
    assert [ax.get_title() for ax in et.pl.topics(fitted_cells)] == ["image_1", "image_2", "image_3"]
    assert len(et.pl.topic_posterior(fitted_cells, "topic_1", images=["image_3", "image_1"])) == 2
    with pytest.raises(KeyError, match="no image 'x'"):
        et.pl.topics(fitted_cells, images="x")
    with pytest.raises(ValueError, match="3 panels"):
        et.pl.topics(fitted_cells, ax=plt.gca())


@pytest.mark.parametrize("plot", [et.pl.topic_content, et.pl.topic_shares, et.pl.topic_convergence])
def test_charts_draw_on_the_given_axes_whatever_the_names(fitted_cells, plot):
    et.get.rename_topics(fitted_cells, {"topic_1": r"$\broken$", "topic_2": "_hidden"})
    ax = plt.gca()
    assert plot(fitted_cells, ax=ax) is ax
    ax.figure.canvas.draw()
    assert ax.has_data()
    assert len(plt.get_fignums()) == 1


def test_top_types_lead_with_the_commonest(fitted_cells):
    axes = et.pl.topic_top_types(fitted_cells, n_types=3)
    assert axes[0].get_yticklabels()[-1].get_text() == "Fibroblast"
    assert axes[0].patches[-1].get_width() == pytest.approx(0.55, abs=0.03)
