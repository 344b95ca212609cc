PYTHON ?= python3
BIN := .venv/bin
CONDA ?= $(shell command -v micromamba || command -v mamba || command -v conda)
# Every core has a worker, so the libraries' own threads would only wait for each other.
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 OMP_WAIT_POLICY=passive \
	$(BIN)/pytest --numprocesses auto --maxprocesses 4
IN_SCRATCH := scratch=$$(mktemp -d) && trap 'rm -rf "$$scratch"' EXIT && cd "$$scratch" && PATH="$(CURDIR)/$(BIN):$$PATH"
BENCHMARKS := speed intervals exports faults excitation simulation formulas networks control compare \
	family sim_to_real merging federation paper_hybrid paper_transformer paper_federated twins \
	long_logs large_fits many_episodes

.PHONY: demo docs test test-jobs test-mjlab test-lerobot lint benchmark gazebo

demo: .venv/core
	$(BIN)/torquefit demo -o torquefit-demo

docs: .venv/installed
	$(BIN)/mkdocs build --strict

test: .venv/installed
	$(PYTEST) --dist loadfile -m "not whole_job"

test-jobs: .venv/installed
	$(PYTEST) --dist worksteal -m whole_job

test-mjlab: .venv/installed .venv-mjlab/installed
	$(IN_SCRATCH) && "$(CURDIR)/examples/servo_twin.sh" && "$(CURDIR)/.venv-mjlab/bin/python" \
		"$(CURDIR)/benchmarks/in_mjlab.py" mjlab_servos.py out/robot.xml run2.csv played.csv

test-lerobot: .venv/installed .venv-lerobot/installed
	$(IN_SCRATCH) && torquefit simulate "$(CURDIR)/examples/arm.urdf" --motion multisine -o run.csv \
		&& torquefit dataset add data run.csv && torquefit dataset export data --to lerobot --rate 30 -o export \
		&& "$(CURDIR)/.venv-lerobot/bin/python" "$(CURDIR)/benchmarks/in_lerobot.py" export

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/installed
	for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name || exit; done

gazebo: .gazebo/installed

# The demo needs no extra, and so no PyTorch.
.venv/core: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	$(BIN)/python -m compileall -q src
	touch $@

.venv/installed: .venv/core
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

# These pin their own MuJoCo and PyTorch.
.venv-mjlab/installed: PACKAGES := mjlab==1.6.1 --constraint constraints.txt
.venv-lerobot/installed: PACKAGES := lerobot==0.4.4
.venv-%/installed:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet $(PACKAGES)
	touch $@

# About 3 GB, from conda-forge.
.gazebo/installed:
	@test -n "$(CONDA)" || { echo "make gazebo needs micromamba, mamba or conda." >&2; exit 1; }
	$(CONDA) create --yes --quiet --prefix "$(CURDIR)/.gazebo" --override-channels --channel conda-forge \
		gz-sim=10.1.0 gz-sim-python
	touch $@
