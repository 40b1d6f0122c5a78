"""Accuracy, speed and memory of `pp.correct_bleed`."""

import numpy as np
from common import SEEDS, cases, in_new_process, main, show, timed
from scipy import sparse
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.special import kl_div
from spot_cases import load, pbmc5

import ecotope as et
from ecotope.models.bleed.curves import fit_bleed, training_counts
from ecotope.models.bleed.lattice import Lattice


def accuracy():
    tissues = {seed: pbmc5(seed, n_genes=100, concentration=0.3) for seed in SEEDS}
    et.pp.correct_bleed(et.datasets.simulate_spots(20, bleed=0.2))
    for kind, share in [("gaussian", 0.3), ("heavy", 0.3), ("directional", 0.3), ("friction", 0.3), ("gaussian", 0)]:
        scores, times = [], []
        for seed, tissue in tissues.items():
            fixed = (case := cases.bled_slide(tissue, kind, share=share, seed=seed)).copy()
            times.append(timed(et.pp.correct_bleed, fixed))
            scores.append(cases.score_bleed(case, fixed.X) if share else abs(fixed.X - case.X).sum() / 2 / case.X.sum())
        show(f"{kind}: error left" if share else "no bleed: share of reads moved", scores)
        show("    time", times, "s")


def brain():
    """Poisson deviance per count in a hidden band of off-tissue spots, 2.5 to 5 spots from the tissue."""
    slide = load("visium_mouse_brain_raw")
    tissue, xy = slide.obs["in_tissue"].to_numpy(bool), slide.obsm["spatial"].astype(float)
    lattice = Lattice.of(xy, tissue, None)
    distances = cdist(xy, xy[tissue]) / (2 * np.linalg.norm(lattice.steps[0]))
    hidden = (distances.min(axis=1) > 2.5) & (distances.min(axis=1) < 5)
    counts = training_counts(sparse.csr_array(slide.X), lattice)
    seen = lattice.clear(counts.sum(axis=1)) & ~hidden
    fit = fit_bleed(counts, lattice, seen)

    def gaussian(logs, rows):
        width, odds, background = np.exp(logs)
        return odds * np.exp(-((distances[rows] / width) ** 2) / 2) @ counts[tissue] + background * counts.mean(axis=0)

    best = minimize(
        lambda logs: kl_div(counts[seen], gaussian(logs, seen)).mean(), np.log([4, 0.005, 0.05]), method="Nelder-Mead"
    )
    ours = (fit.inflow(fit.stayed(counts)) + fit.background * counts.mean(axis=0))[hidden]
    for name, rates in {
        "ecotope": ours,
        "Gaussian + background": gaussian(best.x, hidden),
        "uniform": counts[~tissue & ~hidden].mean(axis=0),
    }.items():
        show(name, 2 * kl_div(counts[hidden], rates).mean())


def _visium(n_genes):
    """The mouse brain's spots, with its genes thinned and repeated to a usual depth and sparsity."""
    slide, rng = load("visium_mouse_brain_raw"), np.random.default_rng(0)
    rates = slide.X.toarray() / slide.X.mean(axis=0).A
    means = np.sort(np.exp(rng.normal(-2.2, 1.7, 18_000)))[::-1][:n_genes]
    blocks = [sparse.csr_matrix(rng.poisson(rates * block).astype(np.float32)) for block in means.reshape(-1, 100)]
    whole = type(slide)(sparse.hstack(blocks, format="csr"), obs=slide.obs, obsm=dict(slide.obsm))
    del blocks
    et.pp.correct_bleed(et.datasets.simulate_spots(20, bleed=0.2))
    return timed(et.pp.correct_bleed, whole)


def _grid():
    spots = et.datasets.simulate_spots(
        400, n_genes=500, bleed=0.3, cells_per_spot=1, reads_per_cell=100, hexagonal=False
    )
    return timed(et.pp.correct_bleed, spots)


def slides():
    for name, job in {
        "4,992 × 2,000": (_visium, 2000),
        "4,992 × 18,000": (_visium, 18_000),
        "400 × 400 × 500": (_grid,),
    }.items():
        seconds, peak = in_new_process(*job)
        show(name, seconds, "s")
        show("    peak memory", peak, "GB")


if __name__ == "__main__":
    main(accuracy, brain, slides)
