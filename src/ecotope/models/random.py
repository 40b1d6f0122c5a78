"""Random numbers in bulk, for kernels whose inner loop is cheaper than a call to a Generator."""

import numpy as np
from numpy import float32, uint32, uint64

from ecotope.models import fastmath
from ecotope.models.jit import helper

_GOLDEN = uint64(0x9E3779B97F4A7C15)


@helper
def new_key(rng: np.random.Generator) -> uint64:
    """A starting point for `fill_uniform`."""
    return uint64(rng.random() * 2.0**53) << uint64(11)


@helper
def fill_uniform(key: uint64, out: np.ndarray) -> uint64:
    """Fill a float32 array of even length with numbers strictly between 0 and 1, and return the next key.

    The generator is SplitMix64, which carries no state from one number to the next, so it vectorises.
    """
    pairs = out.view(uint64)
    for i in range(len(pairs)):
        bits = key + uint64(i) * _GOLDEN
        bits = (bits ^ (bits >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> uint64(27))) * uint64(0x94D049BB133111EB)
        pairs[i] = bits ^ (bits >> uint64(31))
    for i in range(len(out)):
        word = uint32(fastmath.float_bits(out[i]))
        out[i] = float32(np.int32(word >> uint32(8) | uint32(1))) * float32(2.0**-24)
    return key + uint64(len(pairs)) * _GOLDEN
