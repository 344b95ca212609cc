PYTHON ?= python3
BIN := .venv/bin
CONDA ?= $(shell command -v micromamba || command -v mamba || command -v conda)
BENCHMARKS := speed intervals exports faults excitation simulation formulas networks control \
	family sim_to_real merging federation

.PHONY: demo test lint benchmark gazebo

demo: .venv/installed
	$(BIN)/torquefit demo -o torquefit-demo

test: .venv/installed
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/installed
	for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name || exit; done

gazebo: .gazebo/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

# About 3 GB, from conda-forge.
.gazebo/installed:
	@test -n "$(CONDA)" || { echo "make gazebo needs micromamba, mamba or conda." >&2; exit 1; }
	$(CONDA) create --yes --quiet --prefix "$(CURDIR)/.gazebo" --override-channels --channel conda-forge \
		gz-sim=10.1.0 gz-sim-python
	touch $@
