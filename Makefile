PYTHON ?= python3
JOBS ?= 3
BIN := .venv/bin

.PHONY: run demo test lint dashboards

run: .venv/installed
	$(BIN)/tokenweir serve $(ARGS)

demo: .venv/installed
	$(BIN)/tokenweir demo $(ARGS)

# Tests start many proxies. Where PYTHONDONTWRITEBYTECODE is set, each would compile the source anew.
test: .venv/installed-dev
	$(BIN)/python -m compileall -q proxy
	$(BIN)/python -m scripts.download_test_tokenizers
	$(BIN)/pytest --numprocesses $(JOBS) --dist loadfile $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

dashboards: .venv/installed-dev
	$(BIN)/python -m deploy.grafana.generate

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "tokenweir needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@ .venv/installed
