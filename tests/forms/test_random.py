"""`Random`, against Philox's published test vectors and against SciPy's distributions."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

pytestmark = pytest.mark.simulated
KEY = jax.random.key(3)

# The key, the counter and the result, as the authors of Random123 give them for philox4x32-10.
VECTORS = [
    ([0, 0], [0] * 4, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
    ([0xFFFFFFFF] * 2, [0xFFFFFFFF] * 4, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
    (
        [0xA4093822, 0x299F31D0],
        [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
        [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
    ),
]


def test_the_generator_is_philox(ops):
    keys, counters, words = (np.array(each, np.uint32) for each in zip(*VECTORS, strict=True))
    np.testing.assert_array_equal(ops.block_at(jax.random.wrap_key_data(keys), counters), words)


def test_a_stream_depends_on_its_key_and_number_alone(ops):
    keys = jax.random.split(KEY, 2)
    many = jax.vmap(lambda key: ops.streams(key, n=70, m=9))(keys)
    counters = np.array([[block, 0, 65, 0] for block in range(3)], np.uint32)
    np.testing.assert_array_equal(many[1, 65], ops.block_at(keys[1], counters).ravel()[:9])
    np.testing.assert_array_equal(ops.streams(keys, n=3, m=5), many[:, :3, :5])


@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16"])
def test_uniform_and_normal_have_their_distributions(ops, dtype):
    with jax.enable_x64(dtype == "float64"):
        flat, bell = (np.asarray(x, float) for x in ops.draw(KEY, jnp.array(2, dtype), n=20000))
    assert flat.min() >= 0 and flat.max() < 1
    assert stats.kstest(flat, "uniform").statistic < 0.015
    assert stats.kstest(bell / 2, "norm").statistic < 0.015
    assert abs(np.corrcoef(flat, bell)[0, 1]) < 0.03


def test_a_gradient_sees_the_same_numbers(ops):
    total, slope = jax.value_and_grad(lambda s: (ops.draw(KEY, s, n=500).bell ** 2).sum())(2.0)
    np.testing.assert_allclose(slope, total, rtol=1e-5)


def test_what_is_no_key_is_refused(ops):
    for wrong in (0, jax.random.key(0, impl="rbg")):
        with pytest.raises(TypeError, match="key must be a key of 64 bits"):
            ops.streams(wrong, n=1, m=1)
