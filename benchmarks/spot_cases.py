"""The spot cases, built from real cells."""

from functools import cache

import pandas as pd
from common import cases

LYMPHOID_TYPES = ["B", "B_Plasma", "DC", "Endo", "Macrophages", "NK", "T_CD4", "VSMC"]
load = cache(cases.load)


def pbmc5(seed, **options):
    return cases.mixed_spots(load("scrna_pbmc_facs"), "cell_class", seed=seed, **options)


def big(seed):
    return pbmc5(seed, side=55, n_genes=2000)


def lymph8(seed, **options):
    return cases.mixed_spots(load("scrna_lymphoid"), "cell_type", seed=seed, **{"types": LYMPHOID_TYPES} | options)


def merfish(_):
    cells = load("merfish_hypothalamus_counts")
    return cases.binned_spots(cells[cells.obs["cell_class"] != "Ambiguous"], "cell_class", 100)


def prog(seed, programs_per_type=2):
    return pbmc5(seed, types=["B cell", "CD34+", "NK cell"], side=45, programs_per_type=programs_per_type)


def true_profiles(case):
    return pd.DataFrame(case.varm["true_expression"], case.var_names, case.uns["true_types"])
