"""Time and the whole process's peak memory at atlas size, and at a tenth of it."""

import matplotlib
import numpy as np
from common import cases, in_new_process, main, peak, show, timed

import ecotope as et

matplotlib.use("agg")


def drawn(plot):
    return lambda data: np.ravel(plot(data))[0].figure.canvas.draw()


def run(name, job, *args):
    times, most = in_new_process(job, *args)
    for step, value in times.items():
        show(f"{name}: {step}", value)
    show(f"{name}: peak memory of all steps", most, "GB")


def _cells(n_cells, n_images, steps):
    et.tl.topics(et.datasets.simulate_cells(2000, n_topics=10), n_topics=10)
    cells = et.datasets.simulate_cells(n_cells, n_images=n_images, n_topics=10, n_types=25, rng=100)
    times = {"topics, s": timed(et.tl.topics, cells, n_topics=10, library_key="image"), "peak so far, GB": peak()}
    if steps:
        times |= {"map, s": timed(drawn(et.pl.topics), cells), "structures, s": timed(et.tl.structures, cells)}
    return times


def million():
    run("1 million cells", _cells, 1_000_000, 1, False)
    run("one image of 2 million", _cells, 2_000_000, 1, True)
    run("1,000 images of 2,000", _cells, 2000, 1000, True)


def atlas():
    run("10 images of 100,000", _cells, 100_000, 10, True)
    run("100 images of 100,000", _cells, 100_000, 100, True)


def _bins(side, with_peer):
    options = {"n_types": 10, "n_genes": 2000, "n_communities": 30, "cells_per_spot": 1, "reads_per_cell": 100}
    bins = et.datasets.simulate_spots(side, **options, hexagonal=False, rng=100)
    filled = bins.obsm["true_cell_counts"].any(axis=1)

    def rmse(shares):
        return cases.score_deconvolution(bins[filled], np.asarray(shares)[filled])["rmse"]

    times = {"deconvolve, s": timed(et.tl.deconvolve, bins, n_types=10), "rmse": rmse(bins.obsm["deconv_proportions"])}
    times["cells per bin"] = bins.obsm["deconv_counts"].sum(axis=1).mean()
    times |= {f"{tool.__name__}, s": timed(tool, bins) for tool in (et.tl.communities, et.tl.spatial_programs)}
    times |= {
        f"plot of {plot.__name__}, s": timed(drawn(plot), bins)
        for plot in (et.pl.deconvolution, et.pl.pies, et.pl.communities)
    }
    if with_peer:
        from sklearn.decomposition import NMF

        nmf = NMF(10, beta_loss="kullback-leibler", solver="mu", init="nndsvda", max_iter=60)
        reads = nmf.fit_transform(bins.X.astype(np.float32)) * nmf.components_.sum(axis=1) + 1e-9
        times["rmse of scikit-learn NMF"] = rmse(reads / reads.sum(axis=1)[:, None])
    return times


def tenth_of_bins():
    run("50,000 bins", _bins, 224, True)


def bins():
    run("500,000 bins", _bins, 708, False)


if __name__ == "__main__":
    main(million, atlas, tenth_of_bins, bins)
