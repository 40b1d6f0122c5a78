"""The topic sampler's kernels. Tables have one `simd.padded` row for each region or cell type.

`cells` is (types, regions, weights): each cell's type, its nearest regions and their weights w.
`shape` is (nearest, lanes): tuples whose lengths fix the number of nearest regions and the vector
width at compile time. Rows are indexed with unsigned integers, which need no check for a minus sign.
"""

import numpy as np
from numpy import float32, uint32, uint64

from ecotope.models import fastmath, simd
from ecotope.models.jit import helper, kernel
from ecotope.models.random import fill_uniform, new_key
from ecotope.models.simd import Lanes

Cells = tuple[np.ndarray, np.ndarray, np.ndarray]
Shape = tuple[Lanes, Lanes]

# Floors far below anything that a float32 sum can see. They keep products out of the slow subnormal range.
_MIXTURE_FLOOR = 1e-14
_CONTENT_FLOOR = 1e-12
_BATCH = 256
_TRADES = 12


@helper
def _local_mixture(regions: np.ndarray, weights: np.ndarray, i: int, mixtures: np.ndarray, shape: Shape) -> np.ndarray:
    """Σ_d w_id θ_d, the topic mixture at cell i."""
    nearest, lanes = shape
    mixture = simd.zeros(lanes)
    for j in range(len(nearest)):
        mixture += simd.load(mixtures, regions[i, j], lanes) * weights[i, j]
    return mixture


@kernel
def draw_content(counts: np.ndarray, n_topics: int, prior: float, rng: np.random.Generator) -> np.ndarray:
    """Draw β, types × topics, from its Dirichlet conditional."""
    content, gammas = np.zeros(counts.shape, float32), np.empty(len(counts))
    for k in range(n_topics):
        whole = 0.0
        for v in range(len(counts)):
            gammas[v] = rng.standard_gamma(counts[v, k] + prior) + 1e-300
            whole += gammas[v]
        for v in range(len(counts)):
            content[v, k] = max(gammas[v] / whole, _CONTENT_FLOOR)
    return content


@helper
def _draw_mixtures(
    counts: np.ndarray, n_topics: int, prior: float, rng: np.random.Generator, mixtures: np.ndarray
) -> None:
    """Draw each row θ_d of `mixtures` from its Dirichlet conditional.

    Most counts are zero, where Gamma(α) = Gamma(1 + α)·U^(1/α). For a small α the second factor is
    usually below the floor, and then the first is never drawn.
    """
    gammas = np.empty(n_topics)
    negligible = -np.log(_MIXTURE_FLOOR) * prior
    for d in range(len(counts)):
        n_cells, whole = 0, 0.0
        for k in range(n_topics):
            n_cells += counts[d, k]
        for k in range(n_topics):
            if counts[d, k] or not n_cells:
                gammas[k] = rng.standard_gamma(counts[d, k] + prior) + 1e-300
            else:
                decay = rng.standard_exponential()
                gammas[k] = rng.standard_gamma(1 + prior) * np.exp(-decay / prior) if decay < negligible else 0.0
            whole += gammas[k]
        for k in range(n_topics):
            share = gammas[k] / whole
            mixtures[d, k] = share if share > _MIXTURE_FLOOR else 0.0


@helper
def _assign_cells(
    cells: Cells,
    mixtures: np.ndarray,
    content: np.ndarray,
    n_topics: int,
    key: uint64,
    by_region: np.ndarray,
    by_type: np.ndarray,
    region_type_counts: np.ndarray,
    shape: Shape,
) -> None:
    """Draw every cell's topic Z with its region summed out, then its region D, and add both to the flat counts.

    Short loops over a batch overlap in the processor far better than one long chain for each cell.
    """
    width, theta = uint64(len(shape[1])), mixtures.ravel()
    local, uniforms = np.empty(_BATCH * len(shape[1]), float32), np.empty(2 * _BATCH, float32)
    topics, slots, movers = np.empty(_BATCH, uint32), np.empty(_BATCH, uint32), np.empty(_BATCH, uint32)
    first, second = uniforms[:_BATCH], uniforms[_BATCH:]
    for start in range(0, len(cells[0]), _BATCH):
        types, regions, weights = cells[0][start:], cells[1][start:], cells[2][start:]
        size = min(_BATCH, len(types))
        key = fill_uniform(key, uniforms)
        for b in range(size):
            simd.store(local, b, _local_mixture(regions, weights, b, mixtures, shape))
        for b in range(size):
            joint = simd.load(local, b, shape[1]) * simd.load(content, types[b], shape[1])
            topics[b] = min(simd.choose(joint, first[b]), uint64(n_topics - 1))
        # Nine cells in ten take their nearest region. Only the others walk down the list.
        for b in range(size):
            slots[b] = slot = regions[b, 0] * width + topics[b]
            second[b] = second[b] * local[uint64(b) * width + topics[b]] - weights[b, 0] * theta[slot]
        n_movers = uint64(0)
        for b in range(size if len(shape[0]) > 1 else 0):
            movers[n_movers] = b
            n_movers += uint64(second[b] > 0)
        for q in range(n_movers):
            c, chosen = movers[q], uint64(1)
            left = second[c]
            for j in range(1, len(shape[0]) - 1):
                left -= weights[c, j] * theta[regions[c, j] * width + topics[c]]
                chosen += uint64(left > 0)
            slots[c] = regions[c, chosen] * width + topics[c]
        for b in range(size):
            by_region[slots[b]] += 1
            region_type_counts[slots[b] // width, types[b]] += 1
            by_type[types[b] * width + topics[b]] += 1


@helper
def _trade_mixtures(
    counts: np.ndarray,
    mixtures: np.ndarray,
    content: np.ndarray,
    n_topics: int,
    prior: float,
    key: uint64,
    lanes: Lanes,
) -> None:
    """Metropolis moves on each θ_d with the cells' topics summed out, given the regions × types `counts`.

    Under a sparse prior, Gibbs takes hundreds of sweeps to bring a new topic into a region. A trade picks
    topic k in proportion to θ_dk and any other l, and shares out their sum afresh. The smaller part is
    uniform on (0, ½) or, as often, ∝ part^(α−1) like the prior. So topics enter, leave and swap at once.
    """
    batch, width = 32, counts.shape[1]
    by_topic, fitted = np.ones((n_topics, width), float32), np.empty((batch, width), float32)
    for k in range(n_topics):
        for v in range(len(content)):
            by_topic[k, v] = content[v, k]
    draws, ks, ls = np.empty((6, batch), float32), np.empty(batch, uint32), np.empty(batch, uint32)
    old, new, slack = np.ones(batch, float32), np.empty(batch, float32), np.empty(batch, float32)
    shifts, alpha, spike = np.empty(batch, float32), float32(prior), float32(prior * 2 ** (prior - 1))
    for start in range(0, len(counts), batch):
        n, theta, size = counts[start:], mixtures[start:], min(batch, len(counts) - start)
        for b in range(size):
            _fit_types(theta, by_topic, fitted, b)
        for _ in range(_TRADES):
            key = fill_uniform(key, draws.ravel())
            for b in range(size):
                ks[b] = k = min(simd.choose(simd.load(theta, b, lanes), draws[0, b]), uint64(n_topics - 1))
                other = uint64(min(np.int32(draws[1, b] * float32(n_topics - 1)), n_topics - 2))
                ls[b] = other = other + uint64(other >= k)
                old[b] = min(theta[b, k], theta[b, other]) / (theta[b, k] + theta[b, other])
            for b in range(batch):
                sparse = fastmath.exp(fastmath.log(draws[2, b]) / alpha)
                part = float32(0.5) * (sparse if draws[3, b] < 0.5 else draws[2, b])
                new[b] = part = part if part > _MIXTURE_FLOOR else float32(0)
                ratio = _log_proposal_over_prior(part, alpha, spike) - _log_proposal_over_prior(old[b], alpha, spike)
                slack[b] = -fastmath.log(draws[4, b]) - ratio
            for b in range(size):
                k, other = ks[b], ls[b]
                pair = theta[b, k] + theta[b, other]
                shifts[b] = shift = pair * (new[b] if draws[5, b] < 0.5 else float32(1) - new[b]) - theta[b, k]
                gain = float32(0)
                for v in range(width):
                    change = shift * (by_topic[k, v] - by_topic[other, v]) * fitted[b, v]
                    gain += n[b, v] * fastmath.log(max(float32(1) + change, float32(1e-20)))
                slack[b] += gain
            for b in range(size):
                if slack[b] > 0:
                    k, other = (ks[b], ls[b]) if draws[5, b] < 0.5 else (ls[b], ks[b])
                    pair = theta[b, k] + theta[b, other]
                    theta[b, k], theta[b, other] = pair * new[b], pair * (float32(1) - new[b])
                    if abs(shifts[b]) > _MIXTURE_FLOOR:
                        _fit_types(theta, by_topic, fitted, b)


@helper
def _fit_types(mixtures: np.ndarray, by_topic: np.ndarray, fitted: np.ndarray, d: int) -> None:
    """Set row d of `fitted` to 1 / Σ_k θ_dk β_kv."""
    for v in range(fitted.shape[1]):
        fitted[d, v] = 0
    for k in range(len(by_topic)):
        share = mixtures[d, k]
        if share > 0:
            for v in range(fitted.shape[1]):
                fitted[d, v] += share * by_topic[k, v]
    for v in range(fitted.shape[1]):
        fitted[d, v] = float32(1) / fitted[d, v]


@helper
def _log_proposal_over_prior(part: float32, alpha: float32, spike: float32) -> float32:
    power = float32(1) - alpha
    flat = fastmath.exp(power * fastmath.log(max(part, float32(1e-30))))
    return fastmath.log(spike + flat) + power * fastmath.log(float32(1) - part)


@kernel
def sweep(
    cells: Cells,
    content: np.ndarray,
    mixtures: np.ndarray,
    region_topic_counts: np.ndarray,
    region_type_counts: np.ndarray,
    n_topics: int,
    prior: float,
    rng: np.random.Generator,
    shape: Shape,
) -> np.ndarray:
    """Update the regions' θ and counts in place, given β. Returns the types × topics counts."""
    _trade_mixtures(region_type_counts, mixtures, content, n_topics, prior, new_key(rng), shape[1])
    type_topic_counts = np.zeros(content.shape, np.int32)
    region_topic_counts.fill(0)
    region_type_counts.fill(0)
    by_region, by_type = region_topic_counts.ravel(), type_topic_counts.ravel()
    _assign_cells(cells, mixtures, content, n_topics, new_key(rng), by_region, by_type, region_type_counts, shape)
    _draw_mixtures(region_topic_counts, n_topics, prior, rng, mixtures)
    return type_topic_counts


@kernel
def improve_table_fit(
    starts: np.ndarray,
    types: np.ndarray,
    counts: np.ndarray,
    mixtures: np.ndarray,
    content: np.ndarray,
    n_steps: int,
    learn_content: bool,
    sparsity: float,
    lanes: Lanes,
) -> float:
    """EM steps in place on a CSR table of regions × types. Returns its log-likelihood before the last step.

    Each topic's count in a region is lowered by about `sparsity`, which mimics the sparse prior on θ.
    """
    expected, fitted = np.empty_like(content), np.empty(len(types), float32)
    for _ in range(n_steps):
        expected.fill(0)
        for d in range(len(starts) - 1):
            theta, credit = simd.load(mixtures, d, lanes), simd.zeros(lanes)
            for e in range(uint64(starts[d]), uint64(starts[d + 1])):
                v = uint64(types[e])
                joint = theta * simd.load(content, v, lanes)
                fitted[e] = simd.total(joint)
                share = joint * (counts[e] / fitted[e])
                credit += share
                simd.store(expected, v, simd.load(expected, v, lanes) + share)
            credit = credit * credit / (credit + float32(sparsity + 1e-6))
            simd.store(mixtures, d, credit * (float32(1) / max(simd.total(credit), float32(1e-3))) + float32(1e-5))
        if learn_content:
            for k in range(content.shape[1]):
                whole = float32(0)
                for v in range(len(content)):
                    whole += expected[v, k] + float32(0.01)
                for v in range(len(content) if content[0, k] > 0 else 0):
                    content[v, k] = (expected[v, k] + float32(0.01)) / whole
    log_likelihood = 0.0
    for e in range(len(types)):
        log_likelihood += counts[e] * fastmath.log(fitted[e])
    return log_likelihood


@kernel
def log_likelihood(cells: Cells, mixtures: np.ndarray, content: np.ndarray, shape: Shape) -> float:
    """Σ_i log Σ_d w_id Σ_k θ_dk β_k,c_i."""
    types, regions, weights = cells
    fitted, summed = np.empty(len(types), float32), 0.0
    for i in range(len(types)):
        mixture = _local_mixture(regions, weights, i, mixtures, shape)
        fitted[i] = simd.total(mixture * simd.load(content, types[i], shape[1]))
    for i in range(len(types)):
        summed += fastmath.log(fitted[i])
    return summed


@kernel
def add_posterior(
    cells: Cells,
    mixtures: np.ndarray,
    contents: np.ndarray,
    posterior: np.ndarray,
    local: np.ndarray,
    moments: np.ndarray,
    shape: Shape,
) -> None:
    """Add one chain's draws (θ unpadded) to the cells' `posterior`, and its mean topic mixture to `local`.

    `moments` gains that mixture's sum and sum of squares over the cells.
    """
    (types, regions, weights), lanes = cells, shape[1]
    size = (mixtures.shape[1], len(lanes))
    theta, mean = np.zeros(size, float32), np.zeros(size, float32)
    for draw in range(len(contents)):
        beta = contents[draw]
        for d in range(len(theta)):
            for k in range(mixtures.shape[2]):
                theta[d, k] = mixtures[draw, d, k]
                mean[d, k] += theta[d, k] / len(contents)
        for i in range(len(types)):
            joint = _local_mixture(regions, weights, i, theta, shape) * simd.load(beta, types[i], lanes)
            simd.store(posterior, i, simd.load(posterior, i, lanes) + joint * (float32(1) / simd.total(joint)))
    for i in range(len(types)):
        mixture = _local_mixture(regions, weights, i, mean, shape)
        simd.store(local, i, simd.load(local, i, lanes) + mixture)
        simd.store(moments, 0, simd.load(moments, 0, lanes) + mixture)
        simd.store(moments, 1, simd.load(moments, 1, lanes) + mixture * mixture)
