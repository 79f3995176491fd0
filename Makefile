# make demo     Install what is missing, build, and run an NVFP4 GEMM.
# make test     The same set-up, then all tests but the slow ones.
# make fuzz     Fuzz the simulator with FUZZ_RUNS inputs.
# make test-slow
#               Simulate the peers' kernels, and more shapes and seeds, and
#               load checkpoints that their writers' libraries export.
# make peers    Install those peers: CUTLASS, which needs nvcc, CuTe DSL and a
#               newer Triton.
# make test-sanitized
#               Run the unit tests and the lit tests under ASan and UBSan.
# make test-aarch64
#               Cross-build the wheel for aarch64, and run the demo and the
#               simulator's tests with it under qemu.
# make lint     Check formatting, and run clang-tidy, ruff and mypy.
# make format   Format the sources in place.
# make docs     Regenerate the references.
# make site     Build the manual into build/site, and check its links.
# make wheel    Build a manylinux wheel in dist/.
#
# Set MLIR_DIR to use your own MLIR 22, PYTHON to choose the interpreter, and
# JOBS to limit parallelism.

PYTHON ?= python3
JOBS ?= $(shell nproc)
FUZZ_RUNS ?= 5000
BUILD := build/release
VENV := .venv
PEERS := build/peers/packages
PIP := $(VENV)/bin/python -m pip --disable-pip-version-check

export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)
export CMAKE_BUILD_PARALLEL_LEVEL := $(JOBS)
export MLIR_DIR

NATIVE_SOURCES := CMakeLists.txt $(shell find cmake include lib python/src tools -type f)
CXX_SOURCES = $(shell find include lib python/src test tools -name '*.h' -o -name '*.cpp')
HAS_PTXAS := $(shell ptxas --version 2>/dev/null | grep -E 'release (12\.9|1[3-9])')

# The editable install, the wheel and the C++ tests share one build folder.
BUILD_SETTINGS := --verbose --no-build-isolation --no-deps -Cbuild-dir=$(BUILD) \
  -Ccmake.define.QUARTILE_BUILD_TESTS=ON

.PHONY: demo build test test-native test-python test-slow test-sanitized test-aarch64 peers fuzz \
  lint format docs site wheel clean system-packages
.NOTPARALLEL:

demo: build
	$(VENV)/bin/python scripts/demo.py

build: $(VENV)/.installed $(if $(HAS_PTXAS),,$(VENV)/.group-ptxas)

test: test-native test-python

test-native: build $(VENV)/.group-test
	@echo "==> Running the unit tests and the lit tests"
	cmake --build $(BUILD)
	ctest --test-dir $(BUILD) --output-on-failure --parallel $(JOBS)

test-python: build $(VENV)/.group-test
	@echo "==> Running the Python tests"
	$(VENV)/bin/pytest --numprocesses=$(JOBS) --maxprocesses=8 --durations=10

test-slow: peers $(VENV)/.group-writers
	@echo "==> Running the slow tests"
	FORCE_BUILD=1 SKIP_CUDA_BUILD=1 \
	  $(PIP) install --no-compile --no-deps --no-build-isolation --group fouroversix
	$(VENV)/bin/pytest -m slow
	QUARTILE_TEST_TARGETS='sm_80 sm_86 sm_89 sm_120a sm_120f sm_121a' \
	  $(VENV)/bin/pytest -n auto python/test/ops

peers: build $(VENV)/.group-test $(PEERS)/.installed
	$(PIP) install --no-compile --no-deps --group cutlass

$(PEERS)/.installed: pyproject.toml | $(VENV)/.created
	rm -rf $(PEERS)
	$(PIP) install --no-compile --no-deps --target=$(PEERS) --group sm120
	@touch $@

# MLIR itself is not instrumented, so it does not undo what its inline allocators poison.
test-sanitized: $(VENV)/.group-build
	@scripts/install-system-packages fuzz
	cmake -S . -B build/sanitized -G Ninja -DQUARTILE_SANITIZE=ON -DQUARTILE_BUILD_PYTHON=OFF
	cmake --build build/sanitized
	ASAN_OPTIONS=allow_user_poisoning=0 \
	  ctest --test-dir build/sanitized --output-on-failure --parallel $(JOBS)

# `make wheel` runs as it does on an aarch64 host, with that host's Python. Only the compiler, which
# would take hours under qemu, and patchelf, which auditwheel starts, are this machine's own.
ARM := build/aarch64
ARM_SYSROOT := $(CURDIR)/$(ARM)/sysroot
ARM_PYTHON := $(ARM)/venv/bin/python
ARM_PIP := $(ARM_PYTHON) -m pip --disable-pip-version-check
ARM_SETTINGS := PYTHON=$(ARM_SYSROOT)/usr/bin/python3 VENV=$(ARM)/venv BUILD=$(ARM)/release \
  MLIR_DIR=$(ARM_SYSROOT)/usr/lib/llvm-22/lib/cmake/mlir
test-aarch64: export AARCH64_SYSROOT := $(ARM_SYSROOT)
test-aarch64: export AUDITWHEEL_LD_LIBRARY_PATH := $(ARM_SYSROOT)/usr/lib/aarch64-linux-gnu
test-aarch64: $(ARM)/.unpacked $(VENV)/.group-wheel
	$(MAKE) $(ARM)/venv/.group-wheel $(ARM_SETTINGS)
	cp $(VENV)/bin/patchelf $(ARM)/venv/bin/
	rm -f dist/quartile-*_aarch64.whl
	CMAKE_TOOLCHAIN_FILE=$(CURDIR)/cmake/CrossAArch64.cmake $(MAKE) wheel $(ARM_SETTINGS)
	$(ARM_PIP) install --quiet --force-reinstall --no-deps dist/quartile-*_aarch64.whl
	$(ARM_PIP) install --quiet --no-compile pytest
	@echo "==> Running the demo and the simulator's tests under qemu"
	$(ARM_PYTHON) python/examples/nvfp4_gemm.py
	cmake --build $(ARM)/release --target test/unit/Simulator/all
	ctest --test-dir $(ARM)/release --output-on-failure --no-tests=error -R Simulator
	$(ARM_PYTHON) -m pytest python/test/sim --ignore=python/test/sim/other_compilers --durations=5

$(ARM)/.unpacked: scripts/make-aarch64-sysroot | system-packages
	@scripts/install-system-packages emulate
	scripts/make-aarch64-sysroot $(ARM)
	@touch $@

fuzz: build $(VENV)/.group-test
	@scripts/install-system-packages fuzz
	@echo "==> Fuzzing the simulator"
	cmake --build $(BUILD) --target quartile-fuzz-ptx
	rm -rf $(BUILD)/corpus
	$(VENV)/bin/python python/test/sim/write_fuzz_corpus.py $(BUILD)/corpus
	$(BUILD)/bin/quartile-fuzz-ptx -seed=1 -runs=$(FUZZ_RUNS) -timeout=60 -print_funcs=0 \
	  -verbosity=0 -artifact_prefix=$(BUILD)/ $(BUILD)/corpus

lint: build $(VENV)/.group-lint
	@scripts/install-system-packages lint
	@clang-format-22 --dry-run --Werror $(CXX_SOURCES)
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/ruff check
	$(VENV)/bin/mypy
	$(VENV)/bin/python scripts/tidy.py $(BUILD) --jobs=$(JOBS)

format: $(VENV)/.group-lint
	@scripts/install-system-packages lint
	@clang-format-22 -i $(CXX_SOURCES)
	$(VENV)/bin/ruff check --select=I --fix
	$(VENV)/bin/ruff format

docs: build $(VENV)/.group-test
	$(VENV)/bin/python -X utf8 scripts/host_reference.py > docs/reference/host-api.md
	$(VENV)/bin/python -X utf8 scripts/language_reference.py > docs/reference/language-reference.md
	$(VENV)/bin/python scripts/ir_reference.py

site: $(VENV)/.group-site
	$(VENV)/bin/sphinx-build --quiet --fresh-env --fail-on-warning docs build/site

wheel: $(VENV)/.group-build $(VENV)/.group-wheel
	rm -rf $(BUILD)/wheel
	$(PIP) wheel $(BUILD_SETTINGS) --wheel-dir=$(BUILD)/wheel .
	$(VENV)/bin/auditwheel repair --wheel-dir=dist $(BUILD)/wheel/*.whl

clean:
	rm -rf build $(VENV) dist

system-packages:
	@scripts/install-system-packages build

$(VENV)/.created: | system-packages
	@echo "==> Creating $(VENV)"
	$(PYTHON) -m venv $(VENV)
	$(PIP) install --quiet 'pip>=25.1'
	@touch $@

.PRECIOUS: $(VENV)/.group-%
$(VENV)/.group-%: pyproject.toml $(VENV)/.created
	@echo "==> Installing the Python packages of the group '$*'"
	$(PIP) install --no-compile --group $*
	@touch $@

$(VENV)/.installed: $(VENV)/.group-build $(NATIVE_SOURCES)
	@echo "==> Building Quartile (the first build takes a while)"
	$(PIP) install $(BUILD_SETTINGS) --editable .
	@touch $@
