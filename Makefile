# Every target sets up what it needs, in $(VENV). It takes only Python 3.11 or later.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c requirements.txt

.PHONY: demo install test test-cluster test-learning test-install lint docs bench \
	bench-scaling bench-survey

demo: install  ## two peers beside a lone agent, 12 seeds each
	$(BIN)/coterie train solo-room seeds=12 --out runs/demo/alone
	$(BIN)/coterie train peers-room seeds=12 --out runs/demo/peers
	$(BIN)/coterie report runs/demo/alone runs/demo/peers --out runs/demo/report.html

install: $(VENV)/installed

test: $(VENV)/installed-dev
	$(BIN)/pytest -q -n 2 --dist loadfile

test-cluster: $(VENV)/installed-dev  ## a real Ray cluster, and runs on several processes
	tests/offline $(BIN)/pytest -q -n 2 --dist loadfile -m "cluster and not learning" \
		tests/test_hosts.py tests/test_ray.py

test-learning: $(VENV)/installed-dev  ## long checks that agents learn
	COTERIE_TESTS_OPTIMISED=1 $(BIN)/pytest -m "learning and not cluster"
	tests/offline $(BIN)/pytest -m "learning and cluster"

test-install:  ## the last commit, as a wheel and from git, each in a new environment
	tests/install $(PYTHON) wheel
	tests/install $(PYTHON) git

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: install  ## the tables of options, from their declarations
	$(BIN)/python docs/write_options.py

# The other libraries need Python 3.11; PARTS picks some of: speed race room sumo arenas league
# allocate solve diverse skills answers robust start memory gpu
OTHERS_PYTHON ?= python3.11
bench: install .venv-others/installed
	$(BIN)/python benchmarks/run.py --others .venv-others/bin/python $(PARTS)

bench-scaling: install  ## PARTS picks some of: cores processes estimate
	$(BIN)/python benchmarks/scaling.py $(PARTS)

bench-survey: install  ## PARTS picks some of: methods commands starts overhead
	$(BIN)/python benchmarks/survey.py $(PARTS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml requirements.txt | $(BIN)/python
	$(INSTALL) -e .
	touch $@

$(VENV)/installed-dev: pyproject.toml requirements.txt | $(BIN)/python
	$(INSTALL) -e ".[dev,mjx,mp4,onnx,pettingzoo,ray,tensorboard,wandb]"
	touch $@ $(VENV)/installed

.venv-others/installed: benchmarks/requirements.txt
	$(OTHERS_PYTHON) -m venv .venv-others
	.venv-others/bin/python -m pip install --quiet -r $< -e .
	touch $@
