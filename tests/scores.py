"""Scores against a simulation's truth."""

import numpy as np
from scipy.optimize import linear_sum_assignment

import ecotope as et


def matched(spots):
    """The fitted spots' true and estimated shares, and for each true type its fitted column."""
    fitted = et.get.deconvolution(spots).to_numpy()
    rows = np.isfinite(fitted[:, 0])
    truth = spots.obsm["true_cell_counts"][rows]
    truth = truth / truth.sum(axis=1, keepdims=True).clip(1)
    order = linear_sum_assignment(((truth[:, :, None] - fitted[rows, None]) ** 2).sum(axis=0))[1]
    return truth, fitted[rows][:, order], order


def rmse(spots):
    truth, fitted, _ = matched(spots)
    return np.sqrt(((truth - fitted) ** 2).mean())
