"""The collapsed Gibbs sampler of the SpatialTopic paper (equations 2 and 3), written as plainly as it reads."""

import numpy as np
from numba import njit


@njit
def _pick(weights, rng):
    left = rng.random() * weights.sum()
    for index in range(len(weights) - 1):
        left -= weights[index]
        if left < 0:
            return index
    return len(weights) - 1


@njit
def _sweeps(types, regions, weights, topic, region, by_region, by_type, alpha, psi, n_sweeps, rng):
    n_types, n_topics = by_type.shape
    in_topic, in_region = by_type.sum(axis=0), by_region.sum(axis=1)
    p_topic, p_region = np.empty(n_topics), np.empty(regions.shape[1])
    for _ in range(n_sweeps):
        for i, v in enumerate(types):
            for change in (-1, 1):
                k, d = topic[i], region[i]
                by_region[d, k] += change
                by_type[v, k] += change
                in_topic[k] += change
                in_region[d] += change
                if change == -1:
                    for k in range(n_topics):
                        p_topic[k] = (by_type[v, k] + psi) / (in_topic[k] + n_types * psi) * (by_region[d, k] + alpha)
                    topic[i] = k = _pick(p_topic, rng)
                    for j, d in enumerate(regions[i]):
                        p_region[j] = weights[i, j] * (by_region[d, k] + alpha) / (in_region[d] + n_topics * alpha)
                    region[i] = regions[i, _pick(p_region, rng)]


class PlainGibbs:
    def __init__(self, cells, n_topics, rng, alpha=0.01, psi=0.05):
        self.cells = types, regions, _ = cells[0].astype(int), cells[1].astype(int), cells[2].astype(float)
        self.topic, self.region = rng.integers(n_topics, size=len(types)), regions[:, 0].copy()
        self.by_region, self.by_type = np.zeros((regions.max() + 1, n_topics)), np.zeros((types.max() + 1, n_topics))
        np.add.at(self.by_region, (self.region, self.topic), 1)
        np.add.at(self.by_type, (types, self.topic), 1)
        self.alpha, self.psi, self.rng = alpha, psi, rng

    def run(self, n_sweeps):
        state = self.topic, self.region, self.by_region, self.by_type
        _sweeps(*self.cells, *state, self.alpha, self.psi, n_sweeps, self.rng)
        return self

    def content(self):
        return (self.by_type + self.psi) / (self.by_type + self.psi).sum(axis=0)

    def log_likelihood(self):
        types, regions, weights = self.cells
        theta = (self.by_region + self.alpha) / (self.by_region + self.alpha).sum(axis=1, keepdims=True)
        return np.log((weights * (theta @ self.content().T)[regions, types[:, None]]).sum(axis=1)).sum()

    def sample(self, burn_in, n_draws, thin):
        """Each cell's topic posterior, and the mean content."""
        self.run(burn_in)
        posterior, content = np.zeros((len(self.topic), self.by_type.shape[1])), 0
        for _ in range(n_draws):
            self.run(thin)
            posterior[np.arange(len(posterior)), self.topic] += 1 / n_draws
            content += self.content() / n_draws
        return posterior, content
