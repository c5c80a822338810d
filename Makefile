PYTHON ?= python$(shell cat .python-version)
# Slicer has a Python of its own. With pyenv, .python-version hides every other version unless it is named.
SLICER_PYTHON ?= PYENV_VERSION=3.12 python3.12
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
test-label: .venv-label/installed .venv-slicer/installed
	PYTHONDONTWRITEBYTECODE= .venv-label/bin/pytest tests/extras/test_*.py

demo/synthetic: | .venv/installed
	.venv/bin/gliomaseg phantom -o $@

# An environment cannot change its Python, so a new version starts it afresh.
.venv/pyvenv.cfg .venv-label/pyvenv.cfg: .python-version
	$(PYTHON) -m venv --clear $(@D)

.venv/installed: .venv/pyvenv.cfg setup.cfg requirements/pinned.txt
	.venv/bin/pip install --quiet --constraint requirements/pinned.txt --editable '.[dev,clinical]'
	touch $@

.venv-label/installed: .venv-label/pyvenv.cfg setup.cfg requirements/label.txt requirements/monailabel.txt
	.venv-label/bin/pip install --quiet --no-compile --constraint requirements/label.txt \
		--editable '.[label,cascade-import]' hypothesis pytest
	.venv-label/bin/pip install --quiet --no-compile --no-deps --requirement requirements/monailabel.txt
	touch $@

.venv-slicer/installed: requirements/slicer.txt
	$(SLICER_PYTHON) -m venv --clear .venv-slicer
	.venv-slicer/bin/pip install --quiet --no-compile --requirement requirements/slicer.txt
	touch $@
