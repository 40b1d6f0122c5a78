"""Every public step on awkward inputs that no default was chosen on, and the commands from a cold and a warm cache."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
from common import SHARED, cases, main, show, timed

import ecotope as et

matplotlib.use("agg")


def step(function, data):
    def run():
        function(data)
        if plt.get_fignums():
            plt.gcf().canvas.draw()
        plt.close("all")

    return timed(run)


def slowest(name, data, steps):
    """The first call of the first step compiles, so it is run twice. Shows the three slowest."""
    step(steps[0], data.copy())
    plain = [getattr(function, "func", function) for function in steps]
    times = {
        f"{f.__module__.split('.')[1]}.{f.__name__}": step(function, data)
        for f, function in zip(plain, steps, strict=True)
    }
    for label in sorted(times, key=times.get, reverse=True)[:3]:
        show(f"{name}: {label}", times[label], "s")


def cells():
    uneven = et.datasets.simulate_cells(200_000, n_topics=6, n_types=20, rng=100)
    uneven.obsm["spatial"] = uneven.obsm["spatial"] ** 3
    inputs = {
        "K=30, 200 types": (et.datasets.simulate_cells(200_000, n_topics=30, n_types=200, rng=100), 30),
        "very uneven density": (uneven, 6),
        "2,000 images of 100": (et.datasets.simulate_cells(100, n_images=2000, n_topics=3, n_types=20, rng=100), 3),
    }
    rest = [et.pl.topics, et.pl.topic_content, et.pl.topic_top_types, et.pl.topic_shares, et.pl.topic_convergence]
    rest += [et.get.topic_makeup, et.tl.structures, et.get.structures, et.pl.structures]
    for name, (data, k) in inputs.items():
        project = partial(
            et.tl.project_topics, reference=data, library_key="image", key_added="projected", region_radius=None
        )
        slowest(name, data, [partial(et.tl.topics, n_topics=k, library_key="image"), *rest, project])
    slowest("3D", cases.load("cells_merfish_hypothalamus_3d"), [partial(et.tl.topics, n_topics=8), *rest[:5]])


def spots():
    rest = [
        et.tl.marker_genes,
        et.tl.communities,
        et.tl.spatial_programs,
        et.get.credible_intervals,
        et.get.goodness_of_fit,
    ]
    rest += [
        partial(et.get.type_reads, cell_type="type_1"),
        et.pl.deconvolution,
        et.pl.pies,
        et.pl.marker_genes,
        et.pl.communities,
    ]
    data = et.datasets.simulate_spots(30, n_types=30, n_genes=1000, n_communities=40, rng=100)
    slowest("K=30", data, [partial(et.tl.deconvolve, n_types=30), *rest])
    slowest("Slide-seq", cases.load("slideseq_cerebellum"), [partial(et.tl.deconvolve, n_types=6), *rest])


def commands():
    with tempfile.TemporaryDirectory() as folder:
        run = partial(subprocess.run, check=True, capture_output=True, env=os.environ | {"NUMBA_CACHE_DIR": folder})
        jobs = {"topics": ("cells_cosmx_lung5.csv.gz", "7"), "deconvolve": ("st_melanoma_mel1_rep1.h5ad", "4")}
        for job, (file, k) in jobs.items():
            for state in ("cold", "warm"):
                command = [
                    Path(sys.executable).with_name("ecotope"),
                    job,
                    SHARED / "data" / file,
                    "-k",
                    k,
                    "-o",
                    Path(folder, job + state),
                ]
                show(f"ecotope {job}, {state}", timed(run, command), "s")
        for module in ("anndata", "ecotope", "ecotope.tl"):
            show(
                f"import {module}",
                np.min([timed(run, [sys.executable, "-c", f"import {module}"]) for _ in range(3)]),
                "s",
            )


if __name__ == "__main__":
    main(cells, spots, commands)
