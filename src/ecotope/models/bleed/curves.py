"""Learning the eight curves, the share that bleeds and the background from the spots off the tissue."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.optimize import minimize

from ecotope.models.bleed.lattice import Lattice
from ecotope.models.bleed.spread import Paths, Spread

N_TRAINING_GENES = 47
_KNOTS = np.array([0.0, 2, 4, 7, 11, 17, 26, 40, 64, 128, 256, 1024])
# Penalties on differences in slope, per read off the tissue: between neighbouring knots, and between the two media.
_ROUGHNESS, _MEDIA_DIFFERENCE = 1e-3, 2e-3


@dataclass(frozen=True)
class Bleed:
    """Observed rates are ν + odds·Kν + background, where ν is the rate of the reads that stay."""

    spread: Spread
    odds: float
    background: float  #: The share of a gene's reads that is spread evenly over the array.

    def inflow(self, stayed: np.ndarray) -> np.ndarray:
        return np.float32(self.odds) * self.spread.send(stayed)

    def stayed(self, counts: np.ndarray, n_steps: int = 6) -> np.ndarray:
        """ν by plain inversion: unbiased, but noisy and not always positive."""
        tissue = self.spread.paths.lattice.tissue[:, None]
        own = (counts - self.background * counts.mean(axis=0)) * tissue
        received = self.inflow(tissue.astype(np.float32))
        stayed = own / (1 + received)
        for _ in range(n_steps):
            stayed += (own - stayed - self.inflow(stayed)) * tissue / (1 + 0.6 * received)
        return stayed.astype(np.float32)


def training_counts(counts: sparse.csr_array, lattice: Lattice) -> np.ndarray:
    """The top genes, and all others as one. Ties are settled by content, so the genes' order does not matter."""
    totals, fingerprints = (
        weights @ counts for weights in (np.ones(counts.shape[0]), lattice.places.astype(float) ** 2)
    )
    top = counts[:, np.lexsort((fingerprints, -totals))[:N_TRAINING_GENES]].toarray().astype(float)
    table = np.column_stack([top, counts @ np.ones(counts.shape[1]) - top.sum(axis=1)])
    return table[:, table.any(axis=0)].astype(np.float32)


class _Objective:
    """The Poisson deviance of the off-tissue reads, per read. Parameters: slopes at the knots, log odds, background."""

    def __init__(self, counts: np.ndarray, lattice: Lattice, usable: np.ndarray) -> None:
        self.paths, self.counts, self.off = Paths(lattice), counts, np.flatnonzero(usable)
        self.off = self.off[np.argsort(lattice.places[self.off])]
        self.seen, self.means = counts[self.off].astype(float), counts.mean(axis=0, dtype=float)
        middles = np.arange(max(lattice.shape)) + 0.5
        self.knots = _KNOTS[: np.searchsorted(_KNOTS, middles[-1] * max(lattice.step_lengths) / 2) + 1]
        hats = np.eye(len(self.knots))
        # Axis × steps × knots: each step's drop in the curve, from the slopes at the knots.
        self.basis = np.array(
            [[h * np.interp(middles * h, self.knots, hat) for hat in hats] for h in lattice.step_lengths]
        ).transpose(0, 2, 1)
        # Far slopes act over long distances. Scaling them evens out the optimiser's problem.
        self.scale = 1 / np.sqrt(np.gradient(self.knots))

    def slopes(self, parameters: np.ndarray) -> np.ndarray:
        return parameters[:-2].reshape(2, 2, 2, -1) * self.scale

    def bleed(self, parameters: np.ndarray) -> Bleed:
        decays = np.exp(-np.einsum("ask,admk->adms", self.basis, self.slopes(parameters)))
        return Bleed(
            Spread(self.paths, np.ascontiguousarray(decays, np.float32)), np.exp(parameters[-2]), parameters[-1]
        )

    def __call__(self, parameters: np.ndarray, stayed: np.ndarray) -> tuple[float, np.ndarray]:
        bleed, slopes = self.bleed(parameters), self.slopes(parameters)
        inflow = bleed.inflow(stayed)[self.off]
        rates = np.maximum(inflow, 0) + (bleed.background + 1e-5) * self.means
        pull = (1 - self.seen / rates) / self.seen.sum()
        targets = np.zeros(stayed.shape, np.float32)
        targets[self.off] = pull * (inflow > 0)
        by_slope = -bleed.odds * np.einsum("ask,adms->admk", self.basis, bleed.spread.gradient(stayed, targets))
        value = (rates - self.seen * np.log(rates / self.means)).sum() / self.seen.sum()
        for axis, weight in ((3, _ROUGHNESS), (2, _MEDIA_DIFFERENCE)):
            differences = np.diff(slopes, axis=axis)
            value += weight * (differences**2).sum()
            by_slope -= 2 * weight * np.diff(differences, axis=axis, prepend=0, append=0)
        rest = (targets[self.off] * inflow).sum(dtype=float), pull.sum(axis=0) @ self.means
        return value, np.r_[(by_slope * self.scale).ravel(), rest]


def fit_bleed(counts: np.ndarray, lattice: Lattice, usable: np.ndarray | None = None) -> Bleed:
    """Alternate between the kernel and ν. `usable` are the off-tissue spots to learn from, if not the clear ones."""
    objective = _Objective(counts, lattice, lattice.clear(counts.sum(axis=1)) if usable is None else usable)
    parameters = np.r_[np.tile(0.3 / objective.scale, 8), 0.0, 0.0]
    if not objective.seen.any():
        return Bleed(objective.bleed(parameters).spread, 0.0, 0.0)
    stayed = counts * lattice.tissue[:, None]
    parameters[-2] = np.log(
        0.9 * objective.seen.sum() / objective.bleed(parameters).inflow(stayed)[objective.off].sum()
    )
    parameters[-1] = 0.1 * objective.seen.mean() / counts.mean()
    bounds = [(0, 5)] * (len(parameters) - 2) + [(-25, 0), (0, 1)]
    for n_steps in (15, 30, 50, 15):
        options = {"maxiter": n_steps, "maxfun": n_steps + 15, "ftol": 1e-9, "gtol": 1e-7, "maxcor": 30}
        parameters = minimize(objective, parameters, (stayed,), "L-BFGS-B", True, bounds=bounds, options=options).x
        updated = objective.bleed(parameters).stayed(counts, 4)
        # What leaves is what the off-tissue spots measure. Keep it while the estimate of what stays moves.
        parameters[-2] += np.log(
            stayed.sum(dtype=float) / max(updated.sum(dtype=float), 0.05 * stayed.sum(dtype=float))
        )
        stayed = updated
    return objective.bleed(parameters)
