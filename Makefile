SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.DELETE_ON_ERROR:
.NOTPARALLEL:

PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
VENV := .venv/.installed
DEMO := $(CURDIR)/.venv-demo
SCENARIOS ?= $(patsubst extensions/molecule/%/molecule.yml,%,$(wildcard extensions/molecule/*/molecule.yml))
# Debian's own Python is built with optimisations that pyenv's and others lack, and the tests are mostly Python.
DEBIAN_PYTHON = $(if $(filter file,$(origin PYTHON)),$(shell /usr/bin/python3 -c 'import ensurepip, tomllib' 2>/dev/null && echo /usr/bin/python3))
WITH_VENV := PATH="$(BIN):$$PATH"

.PHONY: help demo test test-slow test-all quick lint lint-python sanity unit package awx docs molecule chaos stock sharing bench lab-up lab-down system-packages

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-10s %s\n", $$1, $$2 }' Makefile

demo: .venv-demo/.installed ## Train the example on two nodes on this machine
	mkdir -p build/demo
	"$(DEMO)/bin/ansible-playbook" playbooks/fsdp.yml -i inventories/local \
		-e "job_name=demo job_wait=true job_replace=true job_venv='$(DEMO)'" \
		-e "job_output_dir='$$(mktemp -d "$(CURDIR)/build/demo/run-XXXXXX")'" </dev/null

test: system-packages $(VENV) ## Install what the tests need, and run lint and all tests but the slow ones
	$(WITH_VENV) tools/test.sh fast

test-slow: system-packages $(VENV) ## The slow tests: a virtual machine, other versions, chaos, long training runs
	$(WITH_VENV) tools/test.sh slow

test-all: test test-slow ## Both

quick: lint-python unit ## ruff, mypy and the unit tests

lint: lint-python sanity ## Every static check
	$(WITH_VENV) ansible-lint </dev/null
	git ls-files -z --cached --others --exclude-standard '*.sh' .ci/run | xargs -0 shellcheck

lint-python: $(VENV)
	"$(BIN)/ruff" check
	"$(BIN)/ruff" format --check
	"$(BIN)/mypy"
	PYTHONPATH=playbooks/collections "$(BIN)/lint-imports" --no-cache

sanity: $(VENV)
	$(WITH_VENV) tools/sanity.sh

unit: $(VENV) ## The unit tests
	$(WITH_VENV) pytest -q tests/unit

package: $(VENV) ## The archive, its docs, and the oldest and newest ansible-core and Python
	$(WITH_VENV) pytest -q tests/package

awx: $(VENV) ## The AWX set-up, and its templates through ansible-runner
	$(WITH_VENV) pytest -q tests/awx

docs: $(VENV) ## Write the files that are made from meta/variables.yml
	PYTHONPATH=playbooks/collections "$(BIN)/python" -m tools.reference

molecule: system-packages $(VENV) ## Every Molecule scenario, or those in SCENARIOS
	$(WITH_VENV) tools/molecule.sh $(SCENARIOS)

chaos: lab-up ## 100,000 simulated schedules and 1,300 faults in the lab, or only the seeds in SEEDS
ifndef SEEDS
	PYTHONPATH=playbooks/collections "$(BIN)/python" -m tools.chaos.simulation 100000
	"$(BIN)/python" -m tools.chaos --self-heal
	"$(BIN)/python" -m tools.chaos --checkpoints
endif
	"$(BIN)/python" -m tools.chaos $(SEEDS)

stock: lab-up ## The recipes, or the scripts in the folder CLONES, through three faults each
	"$(BIN)/python" -m tools.stock $(CLONES)

sharing: lab-up ## Many jobs on few GPUs, from two users in the lab
	PYTHONPATH=playbooks/collections "$(BIN)/python" -m tools.sharing 200

bench: lab-up ## Measure in the lab: the usual groups, or those in MEASURES, REPEATS times each after WARM_UPS
	"$(BIN)/python" -m tools.bench $(if $(REPEATS),--repeats=$(REPEATS)) $(if $(WARM_UPS),--warm-ups=$(WARM_UPS)) $(MEASURES)

lab-up: system-packages $(VENV) ## Start a lab and keep it, for `pytest tests/lab`
	"$(BIN)/python" -m tools.lab up

lab-down: $(VENV) ## Remove that lab, and those that `pytest -n` has added
	"$(BIN)/python" -m tools.lab down

.PHONY: test-gpu
GPU_PYTHON ?= .venv-gpu/bin/python
test-gpu: $(if $(filter file,$(origin GPU_PYTHON)),.venv-gpu/.installed) ## Real jobs on this machine's first GPU
	"$(GPU_PYTHON)" -m pytest --override-ini=addopts=-ra --confcutdir=tests/gpu tests/gpu

.venv-gpu/.installed: requirements-demo.txt examples/frameworks/requirements.txt tools/torch-env.sh
	nvidia-smi -L  # without a GPU, fail before the download
	tools/torch-env.sh $(PYTHON) "$(CURDIR)/.venv-gpu" $< gpu
	.venv-gpu/bin/python -m pip install --quiet pytest --requirement examples/frameworks/requirements.txt
	touch $@

system-packages:
	tools/system-packages.sh requirements-apt.txt

$(VENV): requirements-dev.txt
	[ -e .venv/bin/pip ] || $(or $(DEBIAN_PYTHON),$(PYTHON)) -m venv .venv
	"$(BIN)/pip" install --quiet --requirement $<
	touch $@

.venv-demo/.installed: requirements-demo.txt tools/torch-env.sh
	tools/torch-env.sh $(PYTHON) "$(DEMO)" $< $$(nvidia-smi -L >/dev/null 2>&1 && echo gpu || echo cpu)
	touch $@
