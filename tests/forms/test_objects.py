"""Objects that are made once, and passed by their handles."""

import gc
import pickle
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ferrule

SOURCE = Path(__file__).with_name("objects.cc")
VALUES = jnp.array([2.0, -1, 3])


@pytest.fixture(scope="module")
def ops():
    return ferrule.load(SOURCE)


def alive(ops):
    gc.collect()
    return ops.tables_alive()


def test_kernels_and_their_derivatives_read_an_object(ops):
    table, x = ops.table_of(VALUES), jnp.linspace(-1, 1, 9)
    got = jax.jit(jax.vmap(jax.value_and_grad(lambda x: ops.polynomial(x, table=table))))(x)
    np.testing.assert_allclose(got, (np.polyval(VALUES, x), 4 * x - 1), atol=1e-6)


def test_an_effect_changes_one(ops):
    first, second = ops.counter(5), ops.counter(0)
    assert [ops.bump(counter=each) for each in (first, second, first)] == [6, 1, 7]


def test_it_lives_while_a_handle_or_a_program_holds_it(ops):
    jax.clear_caches()  # They may hold the tables of earlier tests.
    before, table = alive(ops), ops.table_of(VALUES)
    scale = ops.scale.with_transpose(ops.scale)
    assert jax.grad(lambda x, table=table: scale(x, table=table))(1.0) == 2
    program = jax.jit(ops.scale, static_argnames="table").lower(1.0, table=table).compile()
    del table
    jax.clear_caches()
    assert (alive(ops), program(4.0)) == (before + 1, 8)
    del program
    assert alive(ops) == before


def test_eager_calls_do_not_keep_it(ops):
    before = alive(ops)
    for value in (1.0, 2.0):
        assert ops.scale(3.0, table=ops.table_of(jnp.array([value]))) == 3 * value
    assert alive(ops) == before


def test_another_type_or_library_is_refused(ops):
    other = ferrule.load(SOURCE, defines=["OTHER"]).table_of(VALUES)
    for handle, cause in (
        (ops.counter(1), "got Counter<std::int32_t>"),
        (other, "another source"),
        (3, "int"),
    ):
        with pytest.raises(TypeError, match=f"scale: table must be .*{cause}"):
            ops.scale(1.0, table=handle)
    with pytest.raises(TypeError, match=r"must be a Counter<std::int32_t> .* got Counter<float>"):
        ops.bump(counter=ops.counter(1.0))


def test_it_is_made_once_outside_any_trace(ops):
    with pytest.raises(TypeError, match="call it outside jit"):
        jax.jit(ops.table_of)(VALUES)
    with pytest.raises(ValueError, match="no batch axes"):
        ops.table_of(jnp.ones((2, 3)))
    with pytest.raises(jax.errors.JaxRuntimeError, match="a table needs values"):
        ops.table_of(jnp.ones(0))
    assert ops.scale(1.0, table=ops.table_of(VALUES)) == 2


def test_export_and_pickle_refuse_it_by_name(ops):
    table = ops.table_of(VALUES)
    with pytest.raises(TypeError, match=r"Table.* cannot be pickled"):
        pickle.dumps(table)
    with pytest.raises(TypeError, match=r"its table is a Table, .* cannot be exported"):
        ferrule.export(jax.jit(lambda x: ops.scale(x, table=table)))(1.0)


def test_an_object_keeps_those_that_it_was_made_from(ops):
    before, window = alive(ops), ops.window_on(table=ops.table_of(VALUES))
    assert alive(ops) == before + 1
    del window
    assert alive(ops) == before


def test_a_program_that_changes_an_object_reads_it_only_in_order(ops):
    counter = ops.counter(0)
    assert [op(counter=counter) for op in (ops.peek, ops.bump, ops.peek)] == [0, 1, 1]
    with pytest.raises(TypeError, match="both changes and reads"):
        jax.jit(lambda: ops.bump(counter=counter) + ops.peek(counter=counter))()


KEEPING = """
using namespace ferrule;
struct Pair { float a; int b; };
struct Views { const float* x; const Pair* pairs; };
FERRULE_OBJECT Views views_of(In<float, "n"> x, In<Pair, "m"> pairs) {
  return {x.data(), pairs.data()};
}
FERRULE_FUNCTION void at(const Views& v, In<int> i, Out<float> y) { y = v.x[i] + v.pairs[i].b; }
"""
KEEPING_ON_CUDA = """
using namespace ferrule;
struct Kept { const float* x; };
__global__ void copy(const float* x, float* y) { y[threadIdx.x] = x[threadIdx.x]; }
FERRULE_OBJECT Kept kept(In<float, "n"> x) { return {x.data()}; }
FERRULE_FUNCTION void first(Context& ctx, const Kept& k, Out<float, "3"> y) {
  copy<<<1, 3, 0, ctx.stream()>>>(k.x, y.data());
}
"""


def overwrite(x):
    jax.jit(jnp.negative, donate_argnums=0)(x).block_until_ready()


def test_an_object_may_point_into_the_arrays_that_it_was_made_from():
    with jax.default_device("cpu"):
        ops, x = ferrule.load_inline(KEEPING), jnp.arange(3.0)
        views = ops.views_of(x, {"a": jnp.ones(3), "b": jnp.arange(3) * 10})
        overwrite(x)
        assert ops.at(jnp.arange(3), v=views).tolist() == [0, 11, 22]


def test_an_object_on_the_simulator_may_point_into_its_arrays():
    with jax.default_device("cpu"):
        ops = ferrule.load_inline(KEEPING_ON_CUDA, language="cuda", simulate_cuda=True)
        kept = ops.kept(x := jnp.arange(3.0))
        overwrite(x)
        assert ops.first(k=kept).tolist() == [0, 1, 2]


def test_an_object_may_keep_its_text_and_take_an_array_by_reference():
    ops = ferrule.load_inline("""using namespace ferrule;
        struct Named { std::string_view name; const int* x; };
        FERRULE_OBJECT Named named(In<int, "n">& x, std::string_view name) {
          return {name, x.data()};
        }
        FERRULE_FUNCTION void letter(const Named& of, In<int> i, Out<int> y) {
          y = of.name.data()[i] + of.x[0];
        }""")
    with jax.default_device("cpu"):
        first = ops.named(jnp.arange(1, 3), name="a" * 99)
        jax.clear_caches()
        gc.collect()
        ops.named(jnp.arange(2), name="z" * 99)
        assert ops.letter(jnp.arange(100), of=first).tolist() == [ord("b")] * 99 + [1]


def test_an_object_may_point_into_a_matrix_or_a_struct():
    ops = ferrule.load_inline("""#include <ferrule/vec.h>
        using namespace ferrule;
        struct Pair { float a; int b; };
        struct Places { const Mat<float, 2>* m; const Pair* pair; };
        FERRULE_OBJECT Places places(In<Mat<float, 2>>& m, In<Pair>& pair) { return {&m, &pair}; }
        FERRULE_FUNCTION void sum(const Places& p, Out<float> y) {
          y = (*p.m)(1, 0) + p.pair->b;
        }""")
    with jax.default_device("cpu"):
        places = ops.places(m := jnp.arange(4.0).reshape(2, 2), {"a": 1.0, "b": 10})
        overwrite(m)
        assert ops.sum(p=places) == 12


@pytest.mark.parametrize(
    ("template", "language"),
    [("", "c++"), ("template <class T>", "c++"), ("", "cuda")],
    ids=["plain", "template", "simulator"],
)
def test_an_object_may_point_at_a_number(template, language):
    copy = (
        "cudaMemcpy(y.data(), p.x, 4, cudaMemcpyDefault)" if language == "cuda" else "y(0) = *p.x"
    )
    source = f"""#include <ferrule/ferrule.h>
        using namespace ferrule;
        using T = float;
        struct Place {{ const float* x; }};
        {template} FERRULE_OBJECT Place place(In<T>& x) {{ return {{&x}}; }}
        FERRULE_FUNCTION void read(const Place& p, Out<float, "1"> y) {{ {copy}; }}"""
    ops = ferrule.load_inline(source, language=language, simulate_cuda=True)
    with jax.default_device("cpu"):
        places = [ops.place(jnp.float32(x)) for x in range(1, 9)]
        assert [ops.read(p=each) for each in places] == [*range(1, 9)]
