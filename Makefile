# The distribution's Python is what a site runs, and is faster than pyenv's default build.
IS_3_11_WITH_VENV := -c 'import tomllib, ensurepip' 2>/dev/null
PYTHON ?= $(shell /usr/bin/python3 $(IS_3_11_WITH_VENV) && echo /usr/bin/python3 || echo python3)
BIN := .venv/bin
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
APT_GET = flock --close Makefile $(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get -qq # one at a time
APT_INSTALL = $(APT_GET) update && $(APT_GET) install -y --no-install-recommends

# The tests start Python hundreds of times, so each start must not compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-lowest test-machines test-units test-e2e lint tools conda-tools \
	requirements

demo: .venv/installed
	@$(BIN)/gridburst sandbox run --config examples/demo.toml -- $(BIN)/python examples/demo.py

# End-to-end tests mostly wait, so many run at once, and lint and the unit tests use the CPU that
# they leave. Those are `nice`, because the end-to-end tests have real daemons and deadlines.
TOGETHER := --jobs --keep-going --output-sync --no-print-directory
SANDBOXES ?= 8
MARKED ?= not slow and not outside_ci

test: .venv/warm tools
	$(MAKE) $(TOGETHER) lint test-units test-e2e

test-slow: .venv/warm tools conda-tools
	$(MAKE) $(TOGETHER) test-units test-e2e MARKED='slow and not outside_ci'

# The tests that use the most of each dependency, on the lowest versions that pyproject.toml allows.
LOWEST := .venv/lowest
test-lowest: .venv/warm tools
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct --all-extras \
		-r pyproject.toml --editable .
	$(BIN)/uv pip install --quiet --python $(LOWEST) pytest pytest-timeout hypothesis
	$(LOWEST)/bin/gridburst --help >/dev/null
	$(LOWEST)/bin/gridburst sandbox run gridburst status
	$(LOWEST)/bin/pytest -q tests/test_config.py tests/store/test_database.py tests/api/test_http.py \
		tests/api/test_market_routes.py tests/api/test_classify.py tests/survey/test_input.py \
		tests/market/auction/test_clearing.py tests/backprop/test_data.py \
		tests/backprop/test_commands.py::test_speedup_takes_constants_and_prices_and_plots_them \
		'tests/backprop/test_commands.py::test_each_layout_learns_the_digits[star-3]'

MACHINES := debootstrap qemu-system-x86 qemu-utils e2fsprogs dnsmasq-base \
	podman runc netavark aardvark-dns iptables catatonit
test-machines: .venv/warm tools conda-tools
	@dpkg -s $(MACHINES) >/dev/null 2>&1 || { $(APT_INSTALL) $(MACHINES); }
	$(BIN)/pytest -m outside_ci --verbose --durations 0 tests/machines

test-units: .venv/installed tools
	nice $(BIN)/pytest -m '$(MARKED)' -n 2 --dist worksteal --ignore tests/e2e

test-e2e: .venv/warm tools
	$(BIN)/pytest -m '$(MARKED)' -n $(SANDBOXES) --dist loadgroup --no-loadscope-reorder tests/e2e

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	nice $(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml requirements.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Gridburst needs Python 3.11 or later. Try: make PYTHON=python3.11")'
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || { $(APT_INSTALL) python3-venv; }
	$(PYTHON) -m venv --clear .venv
	grep -A2 '^pip==' requirements.txt | $(BIN)/pip install --quiet -r /dev/stdin # a faster one
	$(BIN)/pip install --quiet --no-deps --no-compile --require-hashes -r requirements.txt
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	@touch $@

# Unpack Grid Engine and compile the Python once. Otherwise every test worker would do both.
.venv/warm: .venv/installed
	$(BIN)/gridburst sandbox run true
	$(BIN)/pytest --collect-only -qq >/dev/null || true # the real run reports any error
	@touch $@

# The tests start each of these daemons for themselves, so none of them is left enabled.
# Playwright's driver needs libatomic1.
TOOLS := chromium-headless-shell postgresql sudo shellcheck systemd tcpdump nftables frr \
	munge procps curl libatomic1 charon-systemd libcharon-extra-plugins libstrongswan-standard-plugins
MISSING = $(shell for each in $(TOOLS); do dpkg -s $$each >/dev/null 2>&1 || echo $$each; done)
NEW_SERVICES = $(filter frr munge strongswan,$(MISSING:charon-systemd=strongswan))
tools:
	@test -z "$(MISSING)" || { $(APT_INSTALL) $(MISSING); }
	@test -z "$(NEW_SERVICES)" -o ! -d /run/systemd/system || $(SUDO) systemctl disable --now $(NEW_SERVICES)

# Debian 12's Packer and Compose are too old, and its nginx would start as a service.
CONDA ?= micromamba
conda-tools: .venv/conda/installed
.venv/conda/installed: .venv/installed
	@command -v $(CONDA) >/dev/null || { echo "Install micromamba, or try: make CONDA=conda"; false; }
	$(CONDA) create --quiet --yes --prefix $(abspath $(@D)) --override-channels --channel conda-forge \
		packer=1.9.5 docker-compose nginx
	@touch $@

requirements: .venv/installed
	$(BIN)/uv pip compile pyproject.toml --all-extras --group dev --generate-hashes --universal \
		--python-version 3.11 --no-header --no-annotate --quiet --output-file requirements.txt
