"""`%%ferrule`, in a kernel of Jupyter."""

from jupyter_client.manager import start_new_kernel

KERNEL = "FERRULE_KERNEL void scale(ferrule::In<float> x, ferrule::Out<float> y) { y = BY * x; }"


def test_a_cell_becomes_a_library(tmp_path, monkeypatch):
    for variable in ("IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(variable, str(tmp_path))
    manager, client = start_new_kernel(startup_timeout=120)

    def error_of(cell):
        return client.execute_interactive(cell, timeout=240)["content"].get("evalue")

    try:
        for cell in (
            "import jax, ferrule",
            f"%%ferrule\n#define BY 2\n{KERNEL}",
            "%load_ext ferrule",
            f"%%ferrule ops -D BY=3\n{KERNEL}",
            "assert (scale(5.0), ops.scale(5.0), jax.grad(scale)(5.0)) == (10, 15, 2)",
        ):
            assert error_of(cell) is None
        assert error_of(f"%%ferrule\n\n{KERNEL}").startswith("<inline>:3: error")
        assert error_of(f"%%ferrule two.words\n{KERNEL}") is not None
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
