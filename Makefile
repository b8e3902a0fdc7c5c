PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
FOLDERS := firmware_bridge edge calibration export
KERNELS := $(shell find $(FOLDERS) -name '*.pyx' -o -name '*.pxd')
# tflite-runtime needs an old NumPy, and has wheels only for Python 3.10 and 3.11 on Linux.
HAS_OLD_TFLITE := $(shell $(PYTHON) -c 'import sys; print("yes" * (sys.version_info < (3, 12) and sys.platform == "linux"))')
OLD_TFLITE := $(if $(HAS_OLD_TFLITE),$(VENV)-tflite/bin/python)

.PHONY: demo test lint fuzz benchmarks examples kernels clean

demo: $(VENV)/has-node kernels
	$(BIN)/noctule demo $(ARGS)

test: $(VENV)/has-dev kernels $(OLD_TFLITE)
	OPENBLAS_NUM_THREADS=1 NOCTULE_TFLITE_PYTHON=$(OLD_TFLITE) $(BIN)/pytest -n 2 --dist loadfile $(ARGS)

lint: $(VENV)/has-dev build/links
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=build/links $(BIN)/lint-imports

# Builds a copy that checks bounds, memory and overflows, and fuzzes that. Python itself frees too little to look for leaks.
fuzz: $(VENV)/has-dev
	mkdir -p build/fuzz && ln -sfn . build/fuzz/noctule
	cd build/fuzz && find $(FOLDERS) -type f ! -name '*.so' -delete 2>/dev/null || true
	tar -c --exclude='*.so' $(FOLDERS) setup.py pyproject.toml README.md LICENSE | tar -x -C build/fuzz
	cd build/fuzz && NOCTULE_CHECKED=1 CC=$(CURDIR)/tests/fuzz/sanitising-cc $(abspath $(BIN))/python setup.py --quiet build_ext --inplace
	PYTHONPATH=build/fuzz:tests PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 OMP_NUM_THREADS=1 \
		LD_PRELOAD="$$(cc -print-file-name=libasan.so) $$(cc -print-file-name=libstdc++.so.6)" \
		$(BIN)/python -m fuzz --seconds 600 $(ARGS)

benchmarks: $(VENV)/has-benchmarks kernels
	$(BIN)/python -m benchmarks $(ARGS)

examples: $(VENV)/has-dev kernels
	$(BIN)/python tests/make_examples.py

kernels: $(VENV)/has-kernels

clean:
	rm -rf $(VENV) $(VENV)-* build dist *.egg-info
	find $(FOLDERS) -name '*.so' -delete

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --upgrade pip setuptools Cython numpy

$(VENV)/has-node $(VENV)/has-dev $(VENV)/has-benchmarks: $(VENV)/has-%: pyproject.toml setup.py | $(BIN)/python
	PYTHONWARNINGS=ignore $(BIN)/pip install --quiet --editable '.$(if $(filter node,$*),,[$*])'
	touch $@ $(VENV)/has-kernels

$(VENV)/has-kernels: $(KERNELS) | $(BIN)/python
	$(BIN)/python setup.py --quiet build_ext --inplace
	touch $@

$(VENV)-tflite/bin/python:
	$(PYTHON) -m venv $(VENV)-tflite
	$@ -m pip install --quiet tflite-runtime==2.14.0 'numpy<2' msgspec || { rm -r $(VENV)-tflite; false; }

# mypy and import-linter need the folders under their installed names.
build/links:
	mkdir -p $@/noctule
	ln -s $(addprefix ../../../,$(FOLDERS)) $@/noctule
