"""Power and false discoveries of `tl.spatial_programs`, after our own deconvolution."""

import numpy as np
import pandas as pd
from common import cases, in_new_process, main, show, timed
from scipy import sparse
from spot_cases import lymph8, pbmc5, prog

import ecotope as et

SEEDS = range(200, 210)


def measure(case, extra_types=0):
    et.tl.deconvolve(case, n_types=len(case.uns["true_types"]) + extra_types)
    row = {"seconds": timed(et.tl.spatial_programs, case), "programs": case.obsm["programs"].shape[1]}
    # Each fitted type stands for the true type that it follows best, so that a split type counts as itself.
    shares = et.get.deconvolution(case)
    truth = pd.DataFrame(cases.true_shares(case), case.obs_names, case.uns["true_types"])
    names, genes = {name: truth.corrwith(shares[name]).idxmax() for name in shares}, et.get.program_genes(case)
    row |= cases.score_program_genes(
        case, {(names[k], g) for k, g in zip(genes["cell_type"], genes["gene"], strict=True)}
    )
    row["patterns"] = cases.score_program_patterns(case, case.obsm["programs"]).mean() if row["programs"] else 0
    return row


def report(name, rows):
    for column, values in pd.DataFrame(rows).items():
        show(f"{name}: {column}", values)


def _one():
    return measure(prog(SEEDS[0]))


def planted():
    report("prog", [measure(prog(seed)) for seed in SEEDS])
    show("peak memory", in_new_process(_one)[1], "GB")


def count_programs(spots, n_types):
    et.tl.deconvolve(spots, n_types=n_types)
    et.tl.spatial_programs(spots)
    return spots.obsm["programs"].shape[1]


def null():
    show("no programs planted: programs found", [count_programs(prog(seed, 0), 3) for seed in SEEDS])
    bled = [cases.bled_slide(pbmc5(seed, n_genes=300), "directional", seed=seed) for seed in SEEDS[:3]]
    for slide in bled:
        et.pp.correct_bleed(slide)
    show("corrected bleed: programs found", [count_programs(slide, 5) for slide in bled])


def thinned(case, share, seed):
    case.X = sparse.csr_matrix(np.random.default_rng(seed).binomial(case.X.toarray(), share))
    return case


def weakened(seed, share):
    """Only `share` of each planted gene's deviation from its expected count is kept."""
    case, rng = prog(seed), np.random.default_rng(seed)
    counts, planted = case.X.toarray(), case.var_names.isin(case.uns["true_program_genes"]["gene"])
    flat = rng.poisson((1 - share) * case.obsm["true_cell_counts"] @ case.varm["true_expression"][planted].T)
    counts[:, planted] = rng.binomial(counts[:, planted], share) + flat
    case.X = sparse.csr_matrix(counts)
    return case


def harder():
    variants = {
        "half the effect": lambda seed: measure(weakened(seed, 0.5)),
        "a quarter of the effect": lambda seed: measure(weakened(seed, 0.25)),
        "a fifth of the depth": lambda seed: measure(thinned(prog(seed), 0.2, seed)),
        "8 types": lambda seed: measure(lymph8(seed, side=45, programs_per_type=1)),
        "K one too high": lambda seed: measure(prog(seed), 1),
        "K one too low": lambda seed: measure(prog(seed), -1),
    }
    for name, run in variants.items():
        report(name, [run(seed) for seed in SEEDS[:2]])


if __name__ == "__main__":
    main(planted, null, harder)
