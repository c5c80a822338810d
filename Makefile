PYTHON ?= python3
CASES ?= demo/synthetic
OUT ?= demo/output

.PHONY: install demo test lint test-label install-label

install: .venv/installed

demo: .venv/installed $(filter demo/synthetic,$(CASES))
	.venv/bin/gliomaseg segment "$(CASES)" -o "$(OUT)" $(FLAGS)
	@echo "Open $(OUT)/cohort.html in a browser."

test: .venv/installed
	.venv/bin/pytest

lint: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

install-label: .venv-label/installed

# The tests start a dozen processes, and without cached bytecode each would compile torch and TensorFlow again.
test-label: .venv-label/installed
	PYTHONDONTWRITEBYTECODE= .venv-label/bin/pytest tests/extras/test_*.py

demo/synthetic: | .venv/installed
	.venv/bin/gliomaseg phantom -o $@

.venv/installed: setup.cfg requirements/pinned.txt
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --constraint requirements/pinned.txt --editable '.[dev,clinical]'
	touch $@

# MONAI Label needs sam2, which builds against torch: so torch comes first, and the build is not isolated.
.venv-label/installed: setup.cfg requirements/label.txt
	$(PYTHON) -m venv .venv-label
	.venv-label/bin/pip install --quiet --no-compile --requirement requirements/label.txt
	SAM2_BUILD_CUDA=0 .venv-label/bin/pip install --quiet --no-compile --no-build-isolation \
		--constraint requirements/label.txt --editable '.[label,cascade-import]' hypothesis pytest
	touch $@
