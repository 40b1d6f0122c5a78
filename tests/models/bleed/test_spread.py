import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ecotope.models.bleed.correction import whole_counts
from ecotope.models.bleed.lattice import Lattice, Unlearnable
from ecotope.models.bleed.spread import Paths, Spread


def block_of_tissue(rng):
    rows, columns = np.divmod(np.arange(42), 7)
    tissue = (rows > 0) & (rows < 4) & (columns > 1) & (columns < 6)
    lattice = Lattice.of(np.c_[columns, rows].astype(float), tissue, np.c_[columns, rows])
    return lattice, Spread(Paths(lattice), rng.uniform(0.3, 1, (2, 2, 2, 7)).astype(np.float32))


def test_two_passes_equal_the_kernel_counted_along_the_sources_row_and_column():
    lattice, spread = block_of_tissue(np.random.default_rng(0))

    def leg(axis, line, start, end):
        places = range(start + 1, end + 1) if end > start else range(start - 1, end - 1, -1)
        return np.prod([spread.decays[axis, int(end < start), line[place], step] for step, place in enumerate(places)])

    places, medium = list(zip(lattice.rows, lattice.columns, strict=True)), lattice.medium
    kernel = np.array(
        [[leg(0, medium[r], c, x) * leg(1, medium[:, c], r, y) * medium[r, c] for r, c in places] for y, x in places]
    )
    np.testing.assert_allclose(spread.send(np.eye(42)), kernel, rtol=1e-5)
    np.testing.assert_allclose(spread.collect(np.eye(42)), kernel.T, rtol=1e-5)


def test_the_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    _, spread = block_of_tissue(rng)
    (sources, targets), step = rng.random((2, 42, 3)), 0.01 * rng.standard_normal(spread.decays.shape, np.float32)
    up, down = ((Spread(spread.paths, spread.decays * np.exp(s)).send(sources) * targets).sum() for s in (step, -step))
    assert (spread.gradient(sources, targets) * step).sum() == pytest.approx((up - down) / 2, rel=0.01)


@given(st.booleans(), st.floats(-3, 3), st.floats(0.01, 1000))
def test_a_turned_and_jittered_array_is_read_off_the_positions(hexagonal, angle, scale):
    rows, columns = np.divmod(np.arange(1200), 40)
    points = columns + rows % 2 / 2 + 1j * rows * 0.866 if hexagonal else columns + 1j * rows
    points = (points + np.random.default_rng(0).normal(0, 0.01, (1200, 2)) @ [1, 1j]) * scale * np.exp(1j * angle)
    positions = np.c_[points.real, points.imag]
    lattice = Lattice.of(positions, rows > 5, None)
    assert lattice.hexagonal == hexagonal
    assert np.ptp(np.c_[lattice.columns, lattice.rows] @ lattice.steps - positions, axis=0).max() < 0.1 * scale


def test_scattered_spots_are_refused():
    with pytest.raises(Unlearnable, match="square or hexagonal"):
        Lattice.of(np.random.default_rng(0).random((500, 2)), np.ones(500, bool), None)


@given(st.integers(0, 1000))
def test_rounding_keeps_totals_and_stays_within_one(seed):
    rng = np.random.default_rng(seed)
    expected, totals = rng.gamma(0.3, 1, (30, 4)) + 1e-9, rng.integers(0, 200, 4)
    counts = whole_counts(expected, totals, rng.random(4))
    np.testing.assert_array_equal(counts.sum(axis=0), totals)
    assert np.abs(counts - expected / expected.sum(axis=0) * totals).max() < 1
