"""What only a GPU can show. The kernel suite runs on one too."""

import importlib.metadata
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import bundling
import ferrule
from arrays import assert_close, assert_equal, floats, numpy_index_add, whole
from ferrule._build import toolchain

pytestmark = pytest.mark.parametrize("platform", ["gpu"], indirect=True)

HERE = Path(__file__).parent
EXAMPLES = HERE.parents[1] / "examples"
# XLA otherwise records only runs of five or more calls.
RECORDING = {"xla_gpu_graph_min_graph_size": 1}
FAILED = jax.errors.JaxRuntimeError


@pytest.fixture(scope="module")
def examples(load):
    return load(EXAMPLES / "ops.cc")


def test_a_replayed_command_buffer_zeroes_its_sums_and_reads_new_values(examples, ops):
    def program(rows, index):
        table = examples.index_add(ops.reverse(rows, pad=1), index, n=5)
        return table, ops.add_up(rows.astype(jnp.float16), index[:, None] % 3).total

    replayed = jax.jit(program, compiler_options=RECORDING)
    for call in range(40):  # Most find the addresses of an earlier one, and run no handler.
        rows, index = whole(64, 8, seed=call), whole(64, seed=call, low=0, high=5, dtype=np.int32)
        table, total = ferrule.block_until_ready(replayed(rows, index))
        assert_equal(table, numpy_index_add(rows[:, ::-1], index, np.zeros((5, 8))))
        assert total == rows.sum()


def test_text_and_empty_batches_can_be_recorded(ops):
    def program(at):
        return [ops.letter(each, text="abc", mode="negate") for each in (at, at[:0])]

    replayed = jax.jit(program, compiler_options=RECORDING)
    for at in [0, 1, 2] * 3:
        assert_equal(replayed(np.int32([at])), [np.int32([-97 - at]), np.int32([])])


def test_a_failure_under_replay_fails_the_next_run(ops):
    replayed = jax.jit(ops.pick_row, compiler_options=RECORDING)
    table = jnp.asarray(floats(3, 100))
    for row in (0, 1, 2, 3):
        assert np.isnan(replayed(table, row)).all() == (row == 3)
    with pytest.raises((FAILED, ValueError), match="pick_row: the row must exist"):
        replayed(table, 0).block_until_ready()
    assert_equal(ferrule.block_until_ready(replayed(table, 2)), table[2])


def test_cpu_inputs_stay_on_the_cpu_while_the_default_device_is_the_gpu(examples, gpus):
    cpu, x = jax.devices("cpu")[0], floats(4, 100)
    expected = x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * x[0]
    for op in (examples.rms_norm, jax.jit(examples.rms_norm)):
        on_cpu, on_gpu = op(jax.device_put(x, cpu), x[0]), op(x, x[0])
        assert (on_cpu.devices(), on_gpu.devices()) == ({cpu}, {gpus[0]})
        assert_close([on_cpu, on_gpu], [expected, expected])


def test_each_gpu_runs_and_reports_its_own_calls(ops, gpus):
    for gpu in gpus:
        table = jax.device_put(floats(3, 100), gpu)
        with pytest.raises(FAILED, match="pick_row: the row must exist"):
            ferrule.block_until_ready(ops.pick_row(table, 3))
        assert_equal(ferrule.block_until_ready(ops.pick_row(table, 2)), table[2])


def test_more_invocations_than_32_bits_count(load, tmp_path):
    (tmp_path / "count.cc").write_text(
        "#include <ferrule/ferrule.h>\nusing namespace ferrule;\n"
        'FERRULE_KERNEL void count(Index<"m,n"> at, Sum<uint32_t> total) {\n'
        "  total += uint32_t(at[0] + 3 * at[1]);\n}\n"
    )
    m, n = 70_001, 65_537
    expected = n * m * (m - 1) // 2 + 3 * m * n * (n - 1) // 2
    assert int(load(tmp_path / "count.cc").count(m=m, n=n)) == expected % 2**32


@pytest.mark.parametrize("length", [1, 300, 3000])
def test_recursion_that_outgrows_the_stack_fails_its_call(load, length):
    def descend(depth, **defines):
        op = load(HERE / "recursion.cc", defines={"LENGTH": length, **defines}).descend
        return ferrule.block_until_ready(op(np.int32([0, depth] * 500)))[1::2]

    def expected(depth):
        return np.full(500, sum(level * (level % length + 1) for level in range(depth + 1)))

    with pytest.raises(FAILED, match=r"descend: the recursion is too deep.*FERRULE_STACK_BYTES"):
        descend(100_000)
    if length == 1:
        assert_equal(descend(20), expected(20))
        assert_equal(descend(60, FERRULE_STACK_BYTES="1<<14"), expected(60))
    assert_equal(descend(0), expected(0))


@pytest.mark.parametrize("architecture", ["own", "sm_75"])
def test_a_bundle_and_a_program_exported_from_it_run(load, gpus, tmp_path, architecture):
    own = "sm_" + gpus[0].compute_capability.replace(".", "")
    (tmp_path / "twice.cc").write_text(f"#include <ferrule/ferrule.h>\n{bundling.PLAIN}")
    options = ("--cuda", own if architecture == "own" else architecture, "--cpu", "baseline")
    bundling.build(tmp_path / "twice.cc", tmp_path / "bundle", "-DFACTOR=2*x", *options)
    square, x = load(tmp_path / "bundle").twice, floats(1000)
    both = jax.jit(jax.value_and_grad(lambda x: square(x).sum()))
    stored = ferrule.export(both)(x).serialize()
    for function in (both, jax.export.deserialize(stored).call):
        assert_close(function(x), (2 * (x * x).sum(), 4 * x))


def cufft_options():
    """From the toolkit, or else from the package that JAX itself uses."""
    if any(Path(folder, "cufft.h").exists() for folder in toolchain.cuda_compiler().include_dirs):
        return {"libraries": ["cufft"]}
    files = {Path(file.locate()) for file in importlib.metadata.files("nvidia-cufft")}
    header = next(file for file in files if file.name == "cufft.h")
    library = next(file for file in files if file.name.startswith("libcufft.so"))
    return {"libraries": [library], "nvcc_flags": ["-isystem", str(header.parent)]}


def vkfft_options():
    if not Path("/usr/include/vkFFT.h").exists():
        pytest.skip("VkFFT is not installed (on Debian: libvkfft-dev)")
    return {"libraries": ["cuda", "nvrtc"]}


@pytest.mark.parametrize(("twin", "options"), [("cufft", cufft_options), ("vkfft", vkfft_options)])
def test_the_optical_twins_equal_numpy_ten_times(load, twin, options):
    propagate = load(EXAMPLES / "optics" / f"{twin}.cu", **options()).propagate
    transfer = np.exp(1j * floats(96, 8192))  # Long enough for VkFFT's temporary buffer.
    fields = [np.complex64(floats(48, 4096, seed=call)) for call in range(10)]
    for result, field in zip([propagate(each, transfer) for each in fields], fields, strict=True):
        expected = np.fft.ifft2(np.fft.fft2(field, transfer.shape) * transfer)[:48, :4096]
        assert_close(result, expected, 1e-3)
