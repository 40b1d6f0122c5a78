"""Irregular shapes in the unit square."""

import numpy as np


def wobble(xy: np.ndarray, centre: np.ndarray, roughness: float, rng: np.random.Generator) -> np.ndarray:
    """A distance from `centre` whose contours are lobed blobs."""
    dx, dy = (xy - centre).astype(np.float32).T
    angle = np.arctan2(dy, dx)
    lobes = sum(np.cos(n * angle + np.float32(rng.uniform(0, 2 * np.pi))) for n in (2, 3, 5))
    return np.hypot(dx, dy) / (1 + roughness * lobes)


def patches(xy: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
    """Which of `n` patches of similar size, with wavy borders, each point lies in."""
    from scipy.spatial import KDTree

    side = int(np.ceil(np.sqrt(n)))
    centres = (np.column_stack(np.divmod(rng.permutation(side**2)[:n], side)) + rng.uniform(0.2, 0.8, (n, 2))) / side
    return KDTree(centres).query(xy + 0.05 * np.sin(12 * xy[:, ::-1] + rng.uniform(0, 2 * np.pi, 2)))[1]
