"""Comparing draws with exact answers."""

import numpy as np


def assert_mean_is(draws, exact, precision=0.05):
    """The means agree within their Monte Carlo error, which must itself be below `precision`."""
    draws = np.asarray(draws, float)
    batches = draws.reshape(40, len(draws) // 40, -1).mean(axis=1)
    error = batches.std(axis=0, ddof=1) / np.sqrt(len(batches))
    assert error.max() < precision
    np.testing.assert_array_less(np.abs(batches.mean(axis=0) - np.ravel(exact)), 4.5 * error + 1e-4)


def grid(*axes):
    """Every combination, as points × axes."""
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))


def expectation(log_density, values):
    weights = np.exp(log_density - log_density.max())
    return weights @ values / weights.sum()


def with_squares(values):
    return np.concatenate([values, np.square(values)], axis=-1)
