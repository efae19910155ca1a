# The system's own Python, where it will do: it is a quarter faster than a default pyenv build.
FITS := -c 'import ensurepip, sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14))'
PYTHON ?= $(shell /usr/bin/python3 $(FITS) 2>/dev/null && echo /usr/bin/python3 || echo python3)
PORT ?= 8000
BIN := .venv/bin
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
APT := $(SUDO) apt-get update -qq && $(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq

.PHONY: run demo test test-fast test-lowest lint fuzz bench setup postgres pins

run: setup  ## Start the server
	@exec $(BIN)/prefixledger-server up --port $(PORT)

demo: setup  ## Start it on five weeks of simulated history, in a home of its own
	@home="$${PREFIXLEDGER_HOME:-$$HOME/.local/share/prefixledger}"; unset DATABASE_URL CELERY_BROKER_URL; \
	PREFIXLEDGER_HOME="$${home%/}-demo" exec $(BIN)/prefixledger-server up --demo --port $(PORT)

test: .venv/requirements-dev.done postgres
	$(BIN)/pytest -rfEs --numprocesses=auto --maxprocesses=4 --dist=loadfile --no-loadscope-reorder $(ARGS)

# These tests wait for no server, so one worker for each core is enough.
test-fast:  ## Leave out the slow tests; tests/conftest.py says which they are
	$(MAKE) test ARGS="-m 'not slow' --numprocesses=$$(getconf _NPROCESSORS_ONLN) $(ARGS)"

# The older versions come first on the path of the tests, and not of the servers that they start.
test-lowest: .tools/lowest/pins.txt postgres  ## Test the library at its dependencies' lower bounds
	$(MAKE) test ARGS="-o 'pythonpath=. .tools/lowest' tests/sdk -k 'not sigterm and not wrapping' $(ARGS)"

.tools/lowest/pins.txt: sdk/pyproject.toml | .venv/requirements-dev.done
	rm -rf $(@D) && mkdir -p $(@D)
	sed -nE 's/^ +"([^">]+)>=([^",]+).*/\1==\2/p' $< > $@.new
	$(BIN)/python -m pip install --quiet --no-deps --target $(@D) --requirement $@.new
	mv $@.new $@

lint: .venv/requirements-dev.done
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports
	$(BIN)/mypy

fuzz: .venv/requirements-dev.done postgres  ## FUZZ_OPTIONS goes to Schemathesis
	$(BIN)/python -m pip install --quiet 'schemathesis~=4.32'
	FUZZ_ROUNDS=5000 $(BIN)/pytest -s tests/fuzz/test_parsers.py tests/fuzz/schema.py

bench: .venv/requirements-dev.done postgres  ## ARGS picks parts; ARGS=--help lists them
	$(BIN)/python -m benchmarks $(ARGS)

setup: .venv/requirements.done postgres

postgres: | .venv/requirements.done
	@$(BIN)/python -c 'from config.launcher.cluster import find_program; find_program("initdb")' 2>/dev/null || \
	if [ -n "$$DATABASE_URL" ] && [ "$(MAKECMDGOALS)" = run ]; then :; \
	elif command -v brew >/dev/null; then \
		echo "PostgreSQL is missing: installing it with Homebrew."; brew install postgresql@17; \
	elif command -v apt-get >/dev/null; then \
		echo "PostgreSQL is missing: installing it with apt-get."; $(APT) postgresql; \
	else echo "Install PostgreSQL 15 or later, so that initdb is on the PATH."; exit 1; fi

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Python 3.11 or later is needed. Name one with PYTHON=..."; exit 1; }
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || \
		{ echo "Python's venv module is missing: installing it with apt-get."; $(APT) python3-venv; }
	$(PYTHON) -m venv .venv

.venv/%.done: %.txt pyproject.toml | $(BIN)/pip
	@echo "Installing into .venv, which takes about a minute the first time."
	$(BIN)/python -m pip install --quiet --requirement $< --editable .
	@# Compiles the source now, so that no command has to.
	@$(BIN)/python -m compileall -q config dashboard metrics registry sdk
	@touch $@ .venv/requirements.done  # The development set holds the other.

pins:  ## Pin pyproject.toml's dependencies again; needs uv
	uv pip compile $(PINS) --output-file requirements.txt
	uv pip compile $(PINS) --output-file requirements-dev.txt --extra dev --constraint requirements.txt
pins: PINS := pyproject.toml --quiet --universal --python-version 3.11 --no-header --no-annotate
