# `make train` and `make test` need only Python 3.11, 3.12 or 3.13. They set up the rest in .venv.

# The oldest comes first, as only it has a wheel of pybullet.
PYTHON ?= $(shell for minor in 11 12 13; do for name in python3.$$minor python3 python; do \
	$$name -c "import sys; sys.exit(sys.version_info[:2] != (3, $$minor))" 2>/dev/null \
	&& echo $$name && exit; done; done)
ROOT_DIR ?= output/ant
BIN := .venv/bin
EVERYTHING := .[bullet,envpool,multi-agent,onnx,panda,pixels,robots,test,tune]
SOURCE := $(wildcard *.py) agents api base cli config envs formats jobs runs training
TOOLS ?= $(CURDIR)/.build/tools
TF_AGENTS := tf-agents==0.18.0
PYTEST := pytest tests -q --numprocesses=logical --maxprocesses=8 --dist=worksteal

# Apple's clang 17 is reported to need this for pybullet.
ifeq ($(shell uname -s),Darwin)
export CFLAGS += $(shell cc -fno-define-target-os-macros -E - </dev/null >/dev/null 2>&1 \
	&& echo -fno-define-target-os-macros)
endif

# uv is several times faster. pip is the fallback because only it reads pip's own settings.
install = $(BIN)/uv pip install --quiet --compile-bytecode --python $(1) $(2) \
	--overrides overrides.txt $(TF_AGENTS) pygame-ce \
	|| { $(BIN)/pip --python $(1) install --quiet $(2) \
	&& $(BIN)/pip --python $(1) install --quiet --no-deps $(TF_AGENTS); }

.PHONY: train test test-quick test-oldest lint test-deploy soak benchmark install pins

train: .venv/.core
	$(BIN)/antics train --root_dir='$(ROOT_DIR)' $(FLAGS)

install: .venv/.all

test: lint
	$(BIN)/$(PYTEST) $(FLAGS)

test-quick: .venv/.all
	$(BIN)/$(PYTEST) -m quick $(FLAGS)

# With the oldest versions that setup.cfg allows. The second step adds only what is missing.
test-oldest: | $(BIN)/uv
	$(BIN)/python -m venv --without-pip .build/oldest
	$(BIN)/uv pip install --quiet --compile-bytecode --python .build/oldest/bin/python \
		--overrides overrides.txt --resolution lowest-direct -e .
	$(call install,.build/oldest/bin/python,-e '$(EVERYTHING)')
	.build/oldest/bin/$(PYTEST) $(FLAGS)

# mypy needs the package's folder to be named antics, whatever the clone is called, and must not
# run beside gin/, which it would take for the gin package.
lint: .venv/.all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p .build && ln -sfn .. .build/antics
	cd .build && ../$(BIN)/mypy --config-file=../pyproject.toml $(addprefix antics/,$(SOURCE))
	cd .build && ../$(BIN)/lint-imports ../pyproject.toml --no-cache

test-deploy: .venv/.all
	PATH='$(TOOLS)/bin':"$$PATH" $(BIN)/pytest tests/deploy -q -m deploy $(FLAGS)

soak: .venv/.all
	$(BIN)/python tests/support/soak.py $(FLAGS)

benchmark: .venv/.all .build/peers/.done .build/sbx/.done
	$(BIN)/python benchmarks/speed.py $(FLAGS)

pins: .venv/.all
	$(call install,$(BIN)/python,--upgrade -e '$(EVERYTHING)')
	head -1 constraints.txt > .venv/pins
	$(BIN)/uv pip freeze --python $(BIN)/python | grep -vE '^(-e|pip=|uv=|backports-strenum=)' >> .venv/pins
	mv .venv/pins constraints.txt

$(BIN)/uv:
	@test -n '$(PYTHON)' || { echo 'Antics needs Python 3.11, 3.12 or 3.13. Get one with' \
		'`uv python install 3.11`, pyenv or conda, then put it on PATH or pass PYTHON=/its/path.' \
		>&2; exit 1; }
	@$(PYTHON) .ci/check_build_tools.py
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/.core: setup.cfg constraints.txt | $(BIN)/uv
	$(call install,$(BIN)/python,-c constraints.txt -e '.[bullet]')
	touch $@

.venv/.all: setup.cfg constraints.txt | $(BIN)/uv
	$(call install,$(BIN)/python,-c constraints.txt -e '$(EVERYTHING)')
	touch $@ .venv/.core

.build/peers/.done: benchmarks/peers/requirements.txt | $(BIN)/uv
	$(BIN)/python -m venv --without-pip .build/peers
	$(call install,.build/peers/bin/python,-r $< -e .)
	touch $@

.build/sbx/.done: benchmarks/peers/requirements-sbx.txt | $(BIN)/uv
	$(BIN)/python -m venv --without-pip .build/sbx
	$(BIN)/uv pip install --quiet --python .build/sbx/bin/python -r $<
	touch $@
