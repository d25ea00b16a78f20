# Every target does its own set-up. All that they need is Python 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
SAM := .venv-sam/bin/sam
LAMBDA_PYTHON := .venv-lambda/bin/python
export SAM_CLI_TELEMETRY ?= 0

.PHONY: demo test lint local build test-build deploy pins
.PHONY: build-SharedLayer build-SearchFunction build-IngestFunction

demo: .venv/workbench.installed
	@$(BIN)/twinrank demo

test: .venv/dev.installed
	$(BIN)/pytest

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/cfn-lint template.yaml templates/*.yaml examples/template.yaml --append-rules cfn_lint_serverless.rules

# Seeded back ends for `sam local`.
local: .venv/dev.installed
	$(BIN)/python -m standins

build: $(SAM)
	$(SAM) validate --lint
	$(SAM) build

# The built functions under the real runtime client, and the wheel outside the checkout.
test-build: build .venv/dev.installed .venv-lambda/runtime.installed
	$(BIN)/pytest -m built

deploy: build
	$(SAM) deploy --guided

# Keeps the present pins where they still fit. To move them: make pins UPGRADE=--upgrade
pins: .venv-sam/bin/uv
	$< pip compile pyproject.toml --all-extras --universal --python-version 3.11 $(UPGRADE) \
		--no-header --no-annotate --quiet --output-file constraints.txt

# `sam build` calls these three.
build-SharedLayer build-SearchFunction build-IngestFunction: build-%: $(LAMBDA_PYTHON)
	$(LAMBDA_PYTHON) scripts/package.py $* "$(ARTIFACTS_DIR)"

$(BIN)/pip .venv-sam/bin/pip: %/bin/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11 ...")'
	$(PYTHON) -m venv $*

.venv/%.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[$*]'
	@touch $@

# SAM pins an older boto3 than ours, so it lives apart.
$(SAM): | .venv-sam/bin/pip
	.venv-sam/bin/pip install --quiet aws-sam-cli==1.170.0

.venv-sam/bin/uv: | .venv-sam/bin/pip
	.venv-sam/bin/pip install --quiet uv

# Only Lambda's own Python version can write its bytecode: use the one at hand, or fetch one.
$(LAMBDA_PYTHON):
	if python3.13 -V >/dev/null 2>&1; then python3.13 -m venv .venv-lambda; \
	elif command -v micromamba >/dev/null; then \
		micromamba create --quiet --yes --prefix "$(CURDIR)/.venv-lambda" --channel conda-forge python=3.13 pip; \
	else $(MAKE) .venv-sam/bin/uv && .venv-sam/bin/uv venv --seed --python 3.13 .venv-lambda; fi

.venv-lambda/runtime.installed: constraints.txt | $(LAMBDA_PYTHON)
	$(LAMBDA_PYTHON) -m pip install --quiet --constraint constraints.txt awslambdaric
	@touch $@
