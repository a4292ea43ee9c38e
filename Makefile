# A version manager's shim may be on PATH and yet not run.
PYTHON ?= $(shell for each in python3.11 python3.12 python3.13 python3.14 python3; do \
	$$each -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$each && break; done)
BIN := $(CURDIR)/.venv/bin
INSTALLED := .venv/installed
WHEELHOUSE := build/wheelhouse
RELEASED_WHEELS := build/released-wheels
CHAOS_TOOLKIT := build/chaostoolkit/bin/chaos
LOCUST := build/locust/bin/locust
ARCH := $(subst arm64,aarch64,$(shell uname -m))
DOWNLOAD = $(BIN)/pip download --quiet --no-deps --only-binary :all: --python-version 3.11 --dest $(1) \
	--platform manylinux2014_$(2) --platform manylinux_2_28_$(2)
# The tests start hundreds of processes, and each would compile every module again.
unexport PYTHONDONTWRITEBYTECODE
export PATH := $(BIN):$(PATH)

.PHONY: demo bench test test-all test-fast lint install generate wheelhouse lock

demo: $(INSTALLED) $(if $(CONTEXT),,wheelhouse)
	$(if $(CONTEXT),lab/demo '$(CONTEXT)',lab/lab run lab/demo)

test: $(INSTALLED) wheelhouse
	lab/test -m 'not thorough' $(TESTS)

test-all: $(INSTALLED) wheelhouse
	lab/test $(TESTS)

test-fast: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2 tests/unit tests/memory tests/release

bench: $(INSTALLED) wheelhouse $(RELEASED_WHEELS)/filled $(CHAOS_TOOLKIT) $(LOCUST)
	PATH=$$(lab/lab test-path) lab/lab run $(BIN)/python -m benchmarks $(BENCH)

# What the benchmarks compare with, each in an environment of its own.
$(CHAOS_TOOLKIT): | $(INSTALLED)
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python build/chaostoolkit
	$(BIN)/uv pip install --quiet --compile-bytecode --python build/chaostoolkit \
		chaostoolkit==1.19.0 chaostoolkit-kubernetes==0.39.0

# The earlier releases' images have other libraries.
$(RELEASED_WHEELS)/filled: | $(INSTALLED)
	git show 13cda98:requirements/image.txt | $(call DOWNLOAD,$(@D),$(ARCH)) --requirement /dev/stdin
	touch $@

$(LOCUST): | $(INSTALLED)
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python build/locust
	$(BIN)/uv pip install --quiet --compile-bytecode --python build/locust locust==2.49.0

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/shellcheck -x $$(grep -rlE '^#!/.*bash|^# shellcheck shell=' run.sh lab .ci krkn_plugins/injector)
	$(BIN)/python -m krkn_plugins.packaging.generate --check

install: $(INSTALLED)

$(INSTALLED): pyproject.toml requirements/dev.txt
	@test -n '$(PYTHON)' || { echo 'Python 3.11 or later is needed; name one with PYTHON=' >&2; exit 2; }
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint requirements/dev.txt uv
	$(BIN)/uv pip install --quiet --python .venv --no-deps --requirement requirements/dev.txt
	$(BIN)/uv pip install --quiet --python .venv --no-deps --no-build-isolation --editable .
	touch $@

generate: $(INSTALLED)
	$(BIN)/python -m krkn_plugins.packaging.generate

wheelhouse: $(WHEELHOUSE)/filled

# For the images' Python and platform, whatever this machine has. For others: make -B wheelhouse ARCH='x86_64 aarch64'
$(WHEELHOUSE)/filled: requirements/image.txt requirements/controller.txt requirements/clients.txt | $(INSTALLED)
	rm -rf $(WHEELHOUSE)
	for arch in $(ARCH); do $(call DOWNLOAD,$(@D),$$arch) $(addprefix --requirement ,$^) || exit; done
	touch $@

# Without its dependencies, which are large and do not install after Python 3.12. The images use only its telemetry models.
KRKN_LIB := krkn-lib==7.0.3
COMPILE := echo krkn-lib | uv pip compile --quiet --no-header --no-annotate --python-version 3.11 pyproject.toml --excludes -
FOR_IMAGES := $(COMPILE) --python-platform linux --constraints requirements/dev.txt
lock:
	$(COMPILE) --universal --all-extras --group dev --output-file requirements/dev.txt
	$(FOR_IMAGES) > requirements/image.txt
	echo $(KRKN_LIB) | tee -a requirements/dev.txt >> requirements/image.txt
	$(FOR_IMAGES) --extra controller | grep -vxFf requirements/image.txt > requirements/controller.txt
	$(FOR_IMAGES) --extra clients | grep -vxFf requirements/image.txt > requirements/clients.txt
