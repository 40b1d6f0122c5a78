"""Deconvolution with a reference, beside FlashDeconv (if it is installed) and non-negative least squares."""

import importlib.util
import time

import numpy as np
import pandas as pd
from common import SEEDS, cases, main, show, timed
from scipy.optimize import nnls
from spot_cases import load, lymph8, merfish, pbmc5, true_profiles

import ecotope as et


def rmse(case, shares, **renamed):
    truth = pd.DataFrame(cases.true_shares(case), case.obs_names, case.uns["true_types"])
    return np.sqrt(((shares.rename(columns=renamed)[truth.columns] - truth) ** 2).mean(axis=None))


def ours(case, reference, **options):
    case = case.copy()
    seconds = timed(et.tl.deconvolve, case, reference=reference, **options)
    return et.get.deconvolution(case), seconds


def least_squares(case, reference):
    start, basis = time.perf_counter(), reference.to_numpy()
    cells = np.array([nnls(basis, spot)[0] for spot in case.X.toarray().astype(float)])
    return pd.DataFrame(
        cells / cells.sum(axis=1)[:, None], case.obs_names, reference.columns
    ), time.perf_counter() - start


def flash(case, reference):
    from flashdeconv import FlashDeconv

    start = time.perf_counter()
    shares = FlashDeconv().fit_transform(case.X, reference.to_numpy().T, case.obsm["spatial"])
    return pd.DataFrame(shares, case.obs_names, reference.columns), time.perf_counter() - start


def side_by_side(name, pairs, **options):
    methods = {
        "ecotope": lambda *a: ours(*a, **options),
        "point": lambda *a: ours(*a, method="point", **options),
        "NNLS": least_squares,
    }
    for method, run in (methods | ({"FlashDeconv": flash} if importlib.util.find_spec("flashdeconv") else {})).items():
        run(*pairs[0])
        found = [run(*pair) for pair in pairs]
        show(
            f"{name}: {method}, rmse", [rmse(case, shares) for (case, _), (shares, _) in zip(pairs, found, strict=True)]
        )
        show(f"{name}: {method}, time", [seconds for _, seconds in found], "s")


def true_reference():
    for build in (pbmc5, lymph8, merfish):
        side_by_side(build.__name__, [(case, true_profiles(case)) for case in map(build, SEEDS[:3])])


def seqfish():
    """Real spots with known counts. With no cells to hand, the profiles are regressed on the true counts."""
    case = load("spots_seqfish_cortex_truth")
    counts = np.asarray(case.obsm["true_cell_counts"], float)
    case.uns["true_types"] = [str(name) for name in case.uns.get("true_types", range(counts.shape[1]))]
    case = case[:, np.argsort(-np.ravel(case.X.sum(axis=0)))[:2000]].copy()
    profiles = np.array([nnls(counts, gene)[0] for gene in case.X.toarray().T.astype(float)])
    reference = pd.DataFrame(profiles + 1e-6, case.var_names, case.uns["true_types"])
    side_by_side("seqFISH", [(case, reference)], library_key="image", cells_per_spot=counts.sum(axis=1).mean())


def imperfect():
    """RMSE as a multiple of that with a reference of the mixed cells themselves."""
    cells, rows = load("scrna_pbmc_facs"), []
    for seed in SEEDS[:3]:
        rng = np.random.default_rng(seed)
        half = rng.random(cells.n_obs) < 0.5
        case, others = cases.mixed_spots(cells[half], "cell_class", seed=seed), cells[~half]
        truth, labels = true_profiles(case), others.obs["cell_class"]
        other = (
            pd.DataFrame(others[:, case.var_names].X.toarray(), columns=case.var_names)
            .groupby(labels.to_numpy())
            .mean()
            .T
        )
        errors = {
            "other cells, gene effects": rmse(case, ours(case, other * np.exp(rng.normal(0, 0.5, (len(other), 1))))[0])
        }
        errors["lacks a type"] = np.mean(
            [rmse(case, ours(case, truth.drop(columns=k), n_types=5)[0], type_1=k) for k in truth]
        )
        extra = true_profiles(lymph8(seed, n_genes=10_000, side=10))[["Endo", "VSMC"]].reindex(truth.index).fillna(0)
        errors["two too many"] = rmse(
            case, ours(case, truth.join(extra / extra.sum() * truth.sum().mean()), n_types=8)[0]
        )
        rows.append(pd.Series(errors) / rmse(case, ours(case, truth)[0]))
    for name, values in pd.DataFrame(rows).items():
        show(name, values, "x")


if __name__ == "__main__":
    main(true_reference, seqfish, imperfect)
