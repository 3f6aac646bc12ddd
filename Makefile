# Every target but those for a GPU sets up what it needs, in a virtual environment inside the checkout.

PYTHON ?= python3
# JAX 0.11 and later need Python 3.12.
NEW_PYTHON ?= python3.12
VENV ?= .venv
# More arguments for pytest or the benchmarks: make test ARGS="tests/kernels -x"
ARGS ?=
# What `make test-matrix` runs, and where it keeps its environment and logs.
LEGS ?= 0.12 clang 0.11 0.10
MATRIX ?= build/matrix
# For `make test-gpu` and `make bench-gpu`: `gpu` or `simulator`, the logs' folder, and seconds.
RUN_ON ?= gpu
LOGS ?= build/gpu-logs
LIMIT ?= 475
# Where `make bench-peers` installs the peers, and its ISPC: the one on PATH, or else its own.
PEERS ?= build/peers
ISPC ?= $(or $(shell command -v ispc),$(abspath $(PEERS))/ispc/bin/ispc)
# Where `make bench-counts` installs cuobjdump and nvdisasm.
DISASSEMBLER ?= build/disassembler

# The tests start hundreds of processes, which would each compile Ferrule anew.
unexport PYTHONDONTWRITEBYTECODE

BIN := $(abspath $(VENV))/bin
PIP := $(BIN)/python -m pip install --quiet
PYTEST := -m pytest -n auto --dist loadfile --no-loadscope-reorder
XLA := $(abspath $(VENV))/xla
WHEELS := build/wheel
XLA_GPU_TESTS := tests/xla_gpu tests/runtime/test_refused_handlers.py
MODULES := _callback _compiler _probe _runtime
NATIVE_SOURCES := CMakeLists.txt pyproject.toml $(shell find src include -type f)

.PHONY: demo setup test bench bench-peers bench-counts lint format wheel clean
.PHONY: test-all test-wheel test-xla-gpu test-git test-matrix test-sanitizers
.PHONY: gpu-kit test-gpu bench-gpu

demo: $(VENV)/.ferrule
	$(BIN)/python examples/terrain.py build/terrain.png

setup: $(VENV)/.ferrule $(VENV)/.test $(VENV)/.lint

test: $(VENV)/.ferrule $(VENV)/.test
	$(BIN)/python $(PYTEST) $(or $(ARGS),--quick)

test-all: $(VENV)/.ferrule $(VENV)/.test
	$(BIN)/python $(PYTEST) $(ARGS)

bench: $(VENV)/.ferrule $(VENV)/.test
	$(BIN)/python -m benchmarks $(ARGS)

bench-peers: $(VENV)/.ferrule $(PEERS)/.site $(filter $(abspath $(PEERS))/%,$(ISPC))
	PYTHONPATH="$(abspath $(PEERS))/site" ISPC="$(ISPC)" $(BIN)/python -m benchmarks.peers $(ARGS)

bench-counts: $(VENV)/.ferrule $(DISASSEMBLER)/.site
	PATH="$$PATH:$(abspath $(DISASSEMBLER))/nvidia/cu13/bin" $(BIN)/python -m benchmarks.gpu.counts $(ARGS)

lint: setup
	$(BIN)/python tools/lint.py --xla $(XLA)/jaxlib/include

format: $(VENV)/.lint
	$(BIN)/python tools/lint.py --fix

wheel:
	rm -rf $(WHEELS)
	$(NEW_PYTHON) -m pip wheel --quiet --no-deps --wheel-dir $(WHEELS) .

# A part of the tests, on an installed wheel and the newest JAX.
test-wheel: wheel
	tools/with-install $(NEW_PYTHON) $(WHEELS)/*.whl jax $(PYTEST) $(or $(ARGS),@tests/installed.txt)

# Compiles for an H100 that is not there, on the newest JAX that has a CUDA plugin.
test-xla-gpu: wheel
	tools/with-cuda-plugin $(NEW_PYTHON) $(WHEELS)/*.whl -m pytest $(or $(ARGS),$(XLA_GPU_TESTS))

test-git:
	tools/with-install $(PYTHON) "git+file://$(CURDIR)" jax $(PYTEST) tests/kernels/test_parameters.py

test-matrix: wheel
	tools/matrix $(NEW_PYTHON) $(WHEELS)/*.whl $(abspath $(MATRIX)) "$(LEGS)" $(PYTEST) $(ARGS)

test-sanitizers: $(VENV)/.ferrule $(VENV)/.test
	PATH="$(BIN):$$PATH" $(BIN)/python tools/sanitize.py --xla $(XLA)/jaxlib/include $(ARGS)

gpu-kit:
	$(NEW_PYTHON) tools/gpu_kit.py

# These two need no network: they install from the kit, for a $(PYTHON) that has JAX for CUDA.
test-gpu bench-gpu: %-gpu:
	$(PYTHON) tools/on_gpu.py $* --platform $(RUN_ON) --logs "$(LOGS)" --seconds $(LIMIT) $(ARGS)

clean:
	rm -rf build $(VENV)

$(VENV)/.python:
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Ferrule needs Python 3.11+")'
	$(PYTHON) -m venv $(VENV)
	$(PIP) --upgrade 'pip>=25.1'
	touch $@

$(VENV)/.%: $(VENV)/.python pyproject.toml
	$(PIP) --group $*
	touch $@

$(VENV)/.xla: $(VENV)/.python pyproject.toml
	$(PIP) --no-deps --no-compile --upgrade --target $(XLA) --group xla-headers
	touch $@

# Without their dependencies, so that the peers run on the same JAX and NumPy as Ferrule.
$(PEERS)/.site: $(VENV)/.python pyproject.toml
	rm -rf $(PEERS)/site
	$(PIP) --no-deps --target $(PEERS)/site --group peers
	touch $@

$(DISASSEMBLER)/.site: $(VENV)/.python pyproject.toml
	rm -rf $(DISASSEMBLER)
	$(PIP) --no-deps --target $(DISASSEMBLER) --group disassembler
	touch $@

$(abspath $(PEERS))/ispc/bin/ispc:
	@command -v micromamba > /dev/null || { echo "Put ispc or micromamba on PATH."; exit 1; }
	micromamba create --quiet --yes --prefix $(abspath $(PEERS))/ispc --channel conda-forge ispc

# Without build isolation a rebuild compiles only what changed. The headers stay in the checkout,
# and so do the modules' stubs, for mypy.
$(VENV)/.ferrule: $(NATIVE_SOURCES) $(VENV)/.build $(VENV)/.demo $(VENV)/.xla
	PATH="$(BIN):$$PATH" $(PIP) --no-build-isolation --editable . \
	  --config-settings=build-dir=build/editable \
	  --config-settings=install.components=modules \
	  --config-settings=cmake.define.FERRULE_XLA_INCLUDE=$(XLA)/jaxlib/include
	$(BIN)/python -m nanobind.stubgen --quiet --output-dir python/ferrule $(MODULES:%=-m ferrule.%)
	touch $@

.PRECIOUS: $(VENV)/.%
