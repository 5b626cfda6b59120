# Needs Python and make. Everything is installed into .venv.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# uv from PATH, or else a private copy.
UV := $(shell command -v uv || echo .uv/bin/uv)
UV_COMPILE_BYTECODE ?= true
INSTALL = UV_COMPILE_BYTECODE=$(UV_COMPILE_BYTECODE) $(UV) pip install --python $(BIN)/python \
	--constraints requirements.lock

.PHONY: run test check format install install-dev lock uv wheel-check

run: install ## Open for business on demo data; ARGS="--port 8001" adds options
	@exec $(BIN)/auction-recs up --demo $(ARGS)

test: install-dev ## Run the tests; ARGS="-k name" adds options
	$(BIN)/pytest --numprocesses=2 --dist=loadfile --no-loadscope-reorder $(ARGS)

check: install-dev ## Lint, format, types and import layers
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: install-dev
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

wheel-check: $(UV) ## Build the wheel and run the demo from it, outside this checkout
	UV=$(abspath $(UV)) .ci/check-wheel

lock: $(UV) ## Pin the dependencies after a change to pyproject.toml
	$(UV) pip compile --quiet --universal --no-header --no-annotate --no-emit-package gensim \
		--all-extras --group dev pyproject.toml --output-file requirements.lock

install: $(VENV)/installed

install-dev: $(VENV)/installed-dev ## Also install the tools for tests and checks

$(VENV)/installed: pyproject.toml requirements.lock | $(UV)
	test -x $(BIN)/python || $(UV) venv --quiet $(VENV)
	$(INSTALL) --editable ".[baselines,s3]"
	touch $@

$(VENV)/installed-dev: $(VENV)/installed
	$(INSTALL) --group dev
	touch $@

uv: $(UV)

# Debian's Python lacks ensurepip until python3-venv is installed, but may have pip.
.uv/bin/uv:
	$(PYTHON) -m pip install --quiet --target .uv uv \
		|| { $(PYTHON) -m venv .uv && .uv/bin/pip install --quiet uv; }
