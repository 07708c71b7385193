PYTHON ?= python3
BIN := .venv/bin
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
APT_INSTALL = $(SUDO) apt-get update -qq && \
	$(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends

.PHONY: demo test trials lint chromium postgres sudo requirements

demo: .venv/installed
	@$(BIN)/gridburst sandbox run --config examples/demo.toml -- $(BIN)/python examples/demo.py

# The end-to-end tests mostly wait on real daemons, so they run apart from those that compute.
test: lint chromium postgres sudo
	$(BIN)/pytest -n 2 --ignore tests/e2e
	$(BIN)/pytest -n 3 --dist loadgroup tests/e2e

trials: .venv/installed chromium
	$(BIN)/pytest -m trial

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml requirements.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Gridburst needs Python 3.11 or later. Try: make PYTHON=python3.11")'
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || { $(APT_INSTALL) python3-venv; }
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --require-hashes -r requirements.txt
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	@touch $@

chromium:
	@command -v chromium >/dev/null || { $(APT_INSTALL) chromium; }

# The tests start a server of their own from these programs.
postgres:
	@ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1 || { $(APT_INSTALL) postgresql; }

sudo:
	@command -v sudo >/dev/null || { $(APT_INSTALL) sudo; }

requirements:
	uv pip compile pyproject.toml --all-extras --group dev --generate-hashes --universal \
		--python-version 3.11 --no-header --no-annotate --quiet --output-file requirements.txt
