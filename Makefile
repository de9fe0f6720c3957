# `make train` and `make test` need only Python 3.11; they set up everything else in .venv.

PYTHON ?= $(shell for name in python3.11 python3 python; do \
	$$name -c 'import sys; sys.exit(sys.version_info[:2] != (3, 11))' 2>/dev/null \
	&& echo $$name && break; done)
ROOT_DIR ?= output/ant
BIN := .venv/bin
EVERYTHING := .[test,envpool,panda,onnx]
SOURCE := $(wildcard *.py) agents base cli config envs formats jobs runs training
TOOLS ?= $(CURDIR)/.build/tools

# uv is several times faster. pip is the fallback because only it reads pip's own settings.
install = $(BIN)/uv pip install --quiet --compile-bytecode --python $(1) $(2) \
	|| $(BIN)/pip --python $(1) install --quiet $(2)

.PHONY: train test lint test-deploy soak benchmark install pins

train: .venv/.core
	$(BIN)/antics train --root_dir='$(ROOT_DIR)' $(FLAGS)

install: .venv/.all

test: lint
	$(BIN)/pytest tests -q --numprocesses=logical --maxprocesses=8 --dist=loadfile $(FLAGS)

# mypy needs the package's folder to be named antics, whatever the clone is called, and must not
# run beside gin/, which it would take for the gin package.
lint: .venv/.all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p .build && ln -sfn .. .build/antics
	cd .build && ../$(BIN)/mypy --config-file=../pyproject.toml $(addprefix antics/,$(SOURCE))
	cd .build && ../$(BIN)/lint-imports ../pyproject.toml --no-cache --no-logo

test-deploy: .venv/.all
	PATH='$(TOOLS)/bin':"$$PATH" $(BIN)/pytest tests/deploy -q -m deploy $(FLAGS)

soak: .venv/.all
	$(BIN)/python tests/support/soak.py $(FLAGS)

benchmark: .venv/.all .build/peers/.done
	$(BIN)/python benchmarks/speed.py $(FLAGS)

pins: .venv/.all
	$(BIN)/uv pip install --quiet --python $(BIN)/python --upgrade -e '$(EVERYTHING)'
	head -1 constraints.txt > .venv/pins
	$(BIN)/uv pip freeze --python $(BIN)/python | grep -vE '^(-e|pip=|uv=)' >> .venv/pins
	mv .venv/pins constraints.txt

$(BIN)/uv:
	@test -n '$(PYTHON)' || { echo 'Antics needs Python 3.11. Get it with `uv python install 3.11`,' \
		'pyenv or conda, then put python3.11 on PATH or pass PYTHON=/its/path.' >&2; exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/.core: setup.cfg constraints.txt | $(BIN)/uv
	$(call install,$(BIN)/python,-c constraints.txt -e .)
	touch $@

.venv/.all: setup.cfg constraints.txt | $(BIN)/uv
	$(call install,$(BIN)/python,-c constraints.txt -e '$(EVERYTHING)')
	touch $@ .venv/.core

.build/peers/.done: benchmarks/peers/requirements.txt | $(BIN)/uv
	$(BIN)/python -m venv --without-pip .build/peers
	$(call install,.build/peers/bin/python,-r $<)
	touch $@
