"""Communities: Ward clustering along the spot graph, then merging with a Potts pass on the borders."""

import numpy as np

from ecotope.models import community_kernels
from ecotope.models.graph import Graph, nearest_graph
from ecotope.models.tasks import checkpoint

MAX_COMMUNITIES = 50
# The log-odds that a spot pays for each of four neighbours in another community.
_BORDER_COST = 1.5
# A real tissue's gradients are significant at any size. Past this many spots, more of them do not buy more communities.
_EVIDENCE_SPOTS = 2000


class Clusters:
    """Weighted points in numbered groups."""

    def __init__(self, points: np.ndarray, weights: np.ndarray, labels: np.ndarray) -> None:
        self.labels = (np.cumsum(np.bincount(labels) > 0) - 1)[labels]
        self.sizes = np.bincount(self.labels, weights)
        self.means = np.column_stack([np.bincount(self.labels, weights * c) for c in points.T]) / self.sizes[:, None]

    def __len__(self) -> int:
        return len(self.sizes)

    def ward(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """What merging each pair would add to the sum of squares."""
        return ((self.means[first] - self.means[second]) ** 2).sum(axis=-1) / (
            1 / self.sizes[first] + 1 / self.sizes[second]
        )


def ward_patches(points: np.ndarray, weights: np.ndarray, graph: Graph, n_patches: int) -> np.ndarray:
    """Merge neighbours by Ward's criterion. Each round joins the cheapest of the pairs that prefer each other."""
    clusters, labels = Clusters(points, weights, np.arange(len(points))), np.arange(len(points))
    while len(clusters) > n_patches and len(graph.edges):
        checkpoint()
        # Ties, as in a flat patch, are broken at random: broken in order, they would merge one pair a round.
        jitter = np.random.default_rng(0).random(len(graph.edges))
        costs = clusters.ward(*graph.edges.T) + 1e-9 * jitter
        best = np.full(len(clusters), np.inf)
        np.minimum.at(best, graph.edges, costs[:, None])
        mutual = np.flatnonzero((best[graph.edges] == costs[:, None]).all(axis=1))
        first, second = graph.edges[
            mutual[np.argsort(costs[mutual])][: min(len(mutual) // 2 + 1, len(clusters) - n_patches)]
        ].T
        target = np.arange(len(clusters))
        target[second] = first
        clusters = Clusters(clusters.means, clusters.sizes, target)
        labels, graph = clusters.labels[labels], Graph.from_pairs(len(clusters), *clusters.labels[graph.edges].T)
    return labels


def find_communities(
    smooth: np.ndarray, shares: np.ndarray, cells: np.ndarray, graph: Graph, bridges: Graph, n_communities: int | None
) -> tuple[np.ndarray, dict[int, float]]:
    """Labels, largest community first, and the criterion for each number of communities that was visited.

    `smooth` is ψ. `shares` are each spot's own, before any smoothing, so that they can judge a partition.
    `bridges` joins spots across tears, for the first stage only.
    """
    weights, points = (cells / cells.mean() + 0.05) / 1.05, np.sqrt(shares)
    most = min(max(MAX_COMMUNITIES, 2 * (n_communities or 0)), len(points))
    labels = ward_patches(np.sqrt(smooth), weights, graph | bridges, max(most, min(len(points) // 15, 400)))
    labels = _merge_alike(Clusters(np.sqrt(smooth), weights, labels), most)
    border = _BORDER_COST * 2 * len(points) / max(len(graph.edges), len(points))
    n_values = len(points) * max(points.shape[1] - 1, 1)
    best, scores = labels, {}
    while True:
        checkpoint()
        clusters = Clusters(points, weights, labels)
        for _ in range(2):
            variance = _squares(points, weights, clusters) / n_values
            moved = community_kernels.potts_pass(
                points, weights / (2 * variance), clusters.means, clusters.labels, graph.links, border
            )
            if len(refined := Clusters(points, weights, moved)) >= (n_communities or 0):
                clusters = refined
        n, pairs = len(clusters), clusters.labels[graph.edges]
        shared = np.bincount(pairs[:, 0] * n + pairs[:, 1], minlength=n * n).reshape(n, n)
        evidence = min(1, _EVIDENCE_SPOTS / len(points))
        deviance = n_values * np.log(_squares(points, weights, clusters) / n_values) + border * (
            shared.sum() - shared.trace()
        )
        scores[n] = 2 * evidence * deviance + n * n_values / len(points) * (2 + np.log(evidence * len(points)))
        if n == n_communities or (n_communities is None and scores[n] == min(scores.values())):
            best = clusters.labels
        if n <= (n_communities or 1):
            return np.argsort(np.argsort(-np.bincount(best), kind="stable"))[best], scores
        labels = _merge_cheapest(clusters, _ward_matrix(clusters) / variance - border * (shared + shared.T))[
            clusters.labels
        ]


def _squares(points: np.ndarray, weights: np.ndarray, clusters: Clusters) -> float:
    return max(
        float(weights @ np.einsum("ik,ik->i", points, points) - clusters.sizes @ (clusters.means**2).sum(axis=1)), 1e-9
    )


def _ward_matrix(clusters: Clusters) -> np.ndarray:
    lengths = (clusters.means**2).sum(axis=1)
    squares = lengths[:, None] + lengths - 2 * clusters.means @ clusters.means.T
    return squares / np.add.outer(1 / clusters.sizes, 1 / clusters.sizes)


def _merge_cheapest(clusters: Clusters, costs: np.ndarray) -> np.ndarray:
    np.fill_diagonal(costs, np.inf)
    first, second = np.unravel_index(costs.argmin(), costs.shape)
    return np.where(np.arange(len(clusters)) == second, first, np.arange(len(clusters)))


def _merge_alike(clusters: Clusters, n: int) -> np.ndarray:
    """Ward's merging with no regard to space, so that a layer which occurs twice becomes one community."""
    labels = clusters.labels
    if len(clusters) > 1000:  # Tissue in very many pieces: first merge those that are nearest in composition.
        alike = nearest_graph(clusters.means, np.zeros(len(clusters), int), 10)
        clusters = Clusters(
            clusters.means, clusters.sizes, ward_patches(clusters.means, clusters.sizes, alike, max(n, 400))
        )
        labels = clusters.labels[labels]
    while len(clusters) > n:
        clusters = Clusters(clusters.means, clusters.sizes, _merge_cheapest(clusters, _ward_matrix(clusters)))
        labels = clusters.labels[labels]
    return labels
