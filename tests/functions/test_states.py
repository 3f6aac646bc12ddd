"""`ctx.state`: its keys, its holders, its bound and its end."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ferrule
from processes import run_python

SOURCE = Path(__file__).with_name("states.cc")
EIGEN = Path("/usr/include/eigen3")
BOUND = 64


@pytest.fixture(scope="module")
def ops():
    return ferrule.load(SOURCE)


def test_a_state_is_made_once_however_and_by_whichever_op_it_is_asked_for(ops):
    first = ops.serial(1)
    assert ops.serial(1, unused=2) == jax.jit(lambda: ops.serial(1))() == first
    assert ops.generic_serial(1.0) == ferrule.load(SOURCE).serial(1) == first
    assert (jax.vmap(ops.serial)(jnp.ones((400, 400), jnp.int32)) == first).all()
    assert ops.serial(2) == first + 1


def test_each_device_has_its_own_states(ops):
    keys = [jax.device_put(np.int32(3), device) for device in jax.devices()]
    serials = [int(ops.serial(key)) for key in keys * 2]
    assert serials[:4] == serials[4:]
    assert len(set(serials)) == 4


def test_arguments_count_by_value_and_never_by_address_or_padding(ops):
    serials = np.asarray(ops.keys(0))
    np.testing.assert_array_equal(serials[:, 0], serials[:, 1])
    assert len(set(serials[:, 0])) == len(serials)
    np.testing.assert_array_equal(ops.keys(1), serials)


def test_a_class_counts_by_what_it_hides_and_by_what_it_points_at(ops):
    first, second, again = (ops.lookalikes(n).tolist() for n in (2, 3, 2))
    assert first == again
    assert len({*first, *second}) == 2 * len(first)


@pytest.mark.skipif(not EIGEN.is_dir(), reason="needs Eigen")
def test_a_matrix_of_eigens_counts_by_its_shape_and_its_elements():
    source = """
    #include <Eigen/Core>
    using namespace ferrule;
    struct Total {
      Total(const auto& m) : value(100 * m.rows() + m.sum()) { ++made; }
      float value;
      static inline int made = 0;
    };
    FERRULE_FUNCTION void total(Context& ctx, In<int32_t> rows, In<float> x, Out<float, "3"> y) {
      y(0) = ctx.state<Total>(Eigen::MatrixXf::Constant(rows, 6 / rows, x).eval()).value;
      y(1) = ctx.state<Total>(Eigen::Vector2f(x, x)).value;
      y(2) = Total::made;
    }"""
    op = ferrule.load_inline(source, cxx_flags=["-isystem", str(EIGEN)]).total
    seen = [op(rows, x).tolist() for rows, x in [(2, 1.0), (3, 1.0), (3, 2.0), (2, 1.0)]]
    assert seen == [[206, 202, 2], [306, 202, 3], [312, 204, 5], [206, 202, 5]]


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("Longer{}", "pass this object's fields, and a std::span"),
        ("Matrix()", "pass this object's fields, and a std::span"),
        ("x", "an array parameter cannot be the argument of a state: pass its lengths"),
    ],
)
def test_an_argument_that_may_hide_more_than_its_elements_is_refused(argument, message):
    source = """
    #include <vector>
    using namespace ferrule;
    struct Longer : std::vector<float> { float step; };
    class Matrix {
      std::vector<float> cells;
      int rows = 0;
     public:
      auto begin() const { return cells.begin(); }
      auto end() const { return cells.end(); }
    };
    struct Plan { Plan(const auto&) {} };
    FERRULE_FUNCTION void f(Context& ctx, In<float, "m,n"> x, Out<float> y) {
      ctx.state<Plan>(ARGUMENT);
    }"""
    with pytest.raises(ferrule.CompileError, match=message):
        ferrule.load_inline(source.replace("ARGUMENT", argument)).f(jnp.ones((2, 3)))


@pytest.mark.parametrize("mapped", [jax.lax.map, lambda f, values: jax.vmap(f)(values)])
def test_a_state_made_from_an_address_in_the_calls_memory_is_never_stale(ops, mapped):
    values = jnp.array([1.0, 2.0, 4.0])
    seen = mapped(lambda value: ops.by_address(jnp.full(2, value), value), values)
    np.testing.assert_array_equal(seen, np.repeat(values[:, None], 7, axis=1))


def test_a_state_lasts_as_long_as_the_address_in_its_key_does(ops):
    x = jnp.ones(4)
    first, second = (ops.address_serials(x).tolist() for _ in range(2))
    assert first[0] == first[1] != second[0] == second[1]
    assert first[2] == second[2]


def test_a_constructor_that_throws_is_tried_again(ops):
    for _ in range(2):
        with pytest.raises(jax.errors.JaxRuntimeError, match="fragile: no plan today"):
            ops.fragile(0).block_until_ready()
    assert ops.fragile(0) == ops.fragile(0)


def test_a_constructor_can_take_other_states(ops):
    assert ops.nested(50) == ops.serial(51)


def test_a_sweep_over_thousands_of_keys_keeps_the_most_recent_within_the_bound(ops):
    favourite = ops.serial(-5)
    for start in range(1000, 4000, 30):
        ops.serial(np.arange(start, start + 30, dtype=np.int32))
        assert ops.serial(-5) == favourite
    assert ops.counts().alive_ <= BOUND
    assert ops.alive_after(np.arange(5000, dtype=np.int32)).max() == BOUND


def test_a_held_state_is_never_dropped(ops):
    assert ops.crowd(3 * BOUND)
    assert ops.counts().alive_ == BOUND


def test_calls_never_share_a_state_or_construct_at_once_or_deadlock(ops):
    code = """
        import sys
        from concurrent.futures import ThreadPoolExecutor
        import ferrule
        ops = ferrule.load(sys.argv[1])
        def work(thread):
            pairs = [(i // 10, i // 10 + 100)[:: 1 if thread % 2 else -1] for i in range(100)]
            return all(ops.hold_two(*pair) for pair in pairs)
        with ThreadPoolExecutor(8) as pool:
            print(all(pool.map(work, range(8))), *ops.counts()[1:])
    """
    assert run_python(code, SOURCE, timeout=120).stdout == "True 20 0\n"


def test_calls_that_take_states_in_one_order_construct_each_once(ops):
    before = ops.counts().made_
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(lambda _: bool(ops.hold_two(7, 8)), range(64)))
    made, _, clashes = ops.counts()
    assert (made - before, clashes) == (2, 0)


def test_states_end_at_the_bound_with_their_library_and_at_exit(ops):
    code = """
        import gc, sys
        import jax, ferrule
        def use(*keys):
            ops = ferrule.load(sys.argv[1])
            for key in keys:
                ops.loud(key).block_until_ready()
            return ops
        use(1, 2, 1, 3)
        for _ in range(2):
            jax.clear_caches()
            gc.collect()
        print("again", flush=True)
        ops = use(1)
        print("end", flush=True)
    """
    lines = run_python(code, SOURCE, env={"FERRULE_MAX_STATES": 2}).stdout.splitlines()
    assert lines[:4] == ["made 1", "made 2", "destroyed 2", "made 3"]
    assert sorted(lines[4:6]) == ["destroyed 1", "destroyed 3"]
    assert lines[6:] == ["again", "made 1", "end", "destroyed 1"]
