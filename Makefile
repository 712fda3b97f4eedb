# Each target does its own set-up. Only `kafka`, `chaos` and `bench` need more than Python:
# Java 25 and Maven 3.10.
PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
BIN := .venv/bin
# Named by version, so that packages are installed again when a .venv of another Python is replaced.
INSTALLED := .installed-$(PYTHON_VERSION)
PORT ?= 9092

.PHONY: help install demo test lint kafka chaos bench

help:
	@sed -n 's/^\([a-z]*\):.*## /make \1	/p' Makefile | expand -t 14

install: .venv/$(INSTALLED) ## Set up .venv, with the tested versions

demo: install ## Run the demo; for your own file, ARGS="events.csv"
	$(BIN)/forebay demo $(ARGS)

test: install ## Run the tests on the embedded broker; ARGS go to pytest
	$(BIN)/pytest -n 3 --dist loadfile $(ARGS)

lint: install ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

kafka: install ## Run Apache Kafka on 127.0.0.1:9092 until Ctrl-C; PORT changes the port
	$(BIN)/python -m tests.brokers.apache --port $(PORT) $(ARGS)

chaos: install ## Run the long set of failure tests on Apache Kafka
	$(BIN)/pytest tests/chaos --broker kafka --long $(ARGS)

bench: $(if $(DATA),.venv-bench/$(INSTALLED)) ## Run the benchmarks on the datasets in DATA=directory
	$(if $(DATA),,$(error Say where the datasets are: make bench DATA=directory))
	.venv-bench/bin/python -m benchmarks --data "$(DATA)" $(ARGS)

.venv/$(INSTALLED): pyproject.toml constraints.txt | .venv/bin/python$(PYTHON_VERSION)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[dev]'
	@touch $@

# The peers pin older versions of some libraries, so they get an environment of their own.
.venv-bench/$(INSTALLED): pyproject.toml | .venv-bench/bin/python$(PYTHON_VERSION)
	.venv-bench/bin/python -m pip install --quiet --disable-pip-version-check -e '.[bench]'
	@touch $@

# Without a working python$(PYTHON_VERSION), uv provides one.
.venv/bin/python$(PYTHON_VERSION) .venv-bench/bin/python$(PYTHON_VERSION):
	$(PYTHON) -m venv --clear $(dir $(@D)) 2>/dev/null || { \
	  python3 -m venv .cache/uv && .cache/uv/bin/pip install --quiet uv && \
	  .cache/uv/bin/uv venv --clear --seed --python $(PYTHON_VERSION) $(dir $(@D)); }
