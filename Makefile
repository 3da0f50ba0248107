# Each target sets up what it needs, in $(VENV).
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# The extra that suits this machine's NVIDIA driver and all its cards, or nothing without one.
# CUDA 13 needs driver 580, and cannot compile for a compute capability under 7.5.
CUDA_EXTRA ?= $(shell nvidia-smi --query-gpu=driver_version,compute_cap --format=csv,noheader 2>/dev/null | \
	LC_ALL=C awk -F, '/^[0-9]/ { cards++; old += ($$1 + 0 < 580 || $$2 + 0 < 7.5) } \
		END { if (cards) print (old ? "cuda12" : "cuda13") }')
# Tests compile the kernels with NVRTC, which needs no GPU.
TEST_CUDA_EXTRA = $(or $(CUDA_EXTRA),$(if $(filter Linux,$(shell uname)),cuda13))

comma := ,
PIP_INSTALL = -m pip install --quiet --disable-pip-version-check
# An editable install keeps stale C++, so every target installs again. The kept build folder makes that quick.
EDITABLE = $(PIP_INSTALL) --no-build-isolation -Cbuild-dir='build/{wheel_tag}'
install = $(BIN)/python $(EDITABLE) -e '.$(if $(1),[$(1)])' && $(BIN)/python -m compileall -q gpuconv cli

.PHONY: demo test test-cuda12 test-arm lint sanitize wheel-check bench gpu-check docs digests clean

$(VENV)/ready:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("gpuconv needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python $(PIP_INSTALL) scikit-build-core nanobind cmake ninja
	touch $@

demo: $(VENV)/ready
	$(call install,$(CUDA_EXTRA))
	$(BIN)/gpuconv devices
	$(BIN)/gpuconv convert samples/motion.mp4 demo-frames/ --resize 640x --overwrite
	$(BIN)/gpuconv verify samples/motion.mp4 --resize 640x

test: $(VENV)/ready
	$(call install,test$(addprefix $(comma),$(TEST_CUDA_EXTRA)))
	$(BIN)/pytest --numprocesses auto --maxprocesses 8 $(TESTS)

# NVRTC 12 is stricter than 13, and the two CuPy builds cannot share an environment. They share the built extension.
test-cuda12: $(VENV)/ready
	$(PYTHON) -m venv build/cuda12
	$(BIN)/python $(EDITABLE) --prefix build/cuda12 --ignore-installed --no-deps --no-warn-script-location -e .
	build/cuda12/bin/python $(PIP_INSTALL) --no-compile 'gpuconv[cuda12]' pytest pytest-xdist
	build/cuda12/bin/pytest --numprocesses auto --maxprocesses 8 tests/backends/cuda/test_nvrtc.py tests/backends/cuda/test_fake_cupy.py \
		tests/backends/cuda/test_png.py::test_the_kernels_compile_cleanly_with_nvrtc -k 'not sm_120'

# The build for 64-bit Arm, in build/arm. Another kind of machine cross-compiles it and runs it under QEMU, and must have
# Debian's apt. ARM_TESTS replaces the usual checks with these arguments of pytest.
test-arm:
	PYTHON=$(PYTHON) bash .ci/check-arm $(ARM_TESTS)

# mypy and import-linter cannot see cli/ and kernels/ as parts of the package, so they are staged as they are installed.
# With -S, Python ignores the editable install and finds the staged package.
lint: $(VENV)/ready
	$(call install,lint)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/staged && mkdir -p build/staged
	cp -R gpuconv build/staged/ && cp -R cli kernels build/staged/gpuconv/
	cd build/staged && PYTHONPATH=$$(echo $(abspath $(VENV))/lib/*/site-packages) \
		$(abspath $(BIN))/python -S $(abspath $(BIN))/lint-imports --no-cache --no-logo ../../pyproject.toml
	cd build/staged && $(abspath $(BIN))/mypy --config-file ../../pyproject.toml --cache-dir ../mypy -p gpuconv

# The backend tests, on the CPU and some on the emulator, under AddressSanitizer and UBSan. Needs GCC on Linux.
sanitize:
	$(MAKE) build/sanitize/ready VENV=build/sanitize
	build/sanitize/bin/python $(PIP_INSTALL) imagecodecs isal numpy pytest pytest-xdist
	build/sanitize/bin/python $(PIP_INSTALL) --no-build-isolation -Cbuild-dir=build/sanitize/native \
		-Ccmake.define.GPUCONV_SANITIZE=ON -Cinstall.strip=false --no-deps -e .
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
		ASAN_OPTIONS=detect_leaks=0:malloc_context_size=0:quarantine_size_mb=16 \
		build/sanitize/bin/pytest --sanitize --numprocesses auto --maxprocesses 8 tests/backends/conformance

wheel-check:
	PYTHON=$(PYTHON) bash .ci/check-install

bench: $(VENV)/ready
	$(call install,bench$(addprefix $(comma),$(TEST_CUDA_EXTRA)))
	export OPENBLAS_NUM_THREADS=1; status=0; for name in cpu_kernels capture_formats commands chart sass video selection batch diagnosis dumps recipes; do \
		$(BIN)/python -m benchmarks.$$name || status=1; done; exit $$status

# Needs no network. It uses $(VENV) if `make test` has filled it, and otherwise $(PYTHON), which must then have
# what docs/gpu.md lists. STEPS chooses among the steps, and each of them adds to REPORT.
REPORT ?= build/gpu-check.md
GPU_PYTHON = $(if $(wildcard $(BIN)/pytest),$(BIN)/python,$(PYTHON))
gpu-check:
	$(GPU_PYTHON) $(EDITABLE) --no-deps -e .
	$(GPU_PYTHON) -m benchmarks.gpu_check --report '$(REPORT)' $(STEPS)

docs: $(VENV)/ready
	$(call install,)
	$(BIN)/python docs/make_options.py
	$(BIN)/python docs/make_run.py

# Stores the checksums of the outputs that tests/golden pins. Run it after adding a case, or after an intended change.
digests: $(VENV)/ready
	$(call install,)
	$(BIN)/python -m tests.golden

clean:
	rm -rf build demo-frames $(VENV)
