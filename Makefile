PYTHON ?= python3
BIN := .venv/bin
unexport PYTHONDONTWRITEBYTECODE # Or each process would compile steptrace again.
INSTALLED := .venv/.installed

.PHONY: demo test test-full frameworks check bench installs reference install

demo: $(INSTALLED)
	$(BIN)/steptrace demo

test: $(INSTALLED)-dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadgroup --no-loadscope-reorder

test-full: $(INSTALLED)-dev
	STEPTRACE_TEST_FULL=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --timeout 900 -m sized

frameworks: $(INSTALLED)-dev $(INSTALLED)-frameworks
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadgroup tests/frameworks

check: $(INSTALLED)-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(INSTALLED)-dev
	$(BIN)/python -m benchmarks

installs: | $(BIN)/pip
	$(BIN)/python -m scripts.installs

reference: $(INSTALLED)-dev
	$(BIN)/python -m scripts.reference

install: $(INSTALLED)-dev

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "steptrace needs Python 3.11 or later: run make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing into .venv. The first time takes a minute or two."
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	@touch $@

$(INSTALLED)-dev: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing into .venv. The first time takes a minute or two."
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $(INSTALLED) $@

# Their pins conflict with those of the development environment.
$(INSTALLED)-frameworks: tests/frameworks/requirements.txt tests/frameworks/constraints.txt | $(BIN)/pip
	$(PYTHON) -m venv .venv/frameworks
	.venv/frameworks/bin/pip install --quiet --constraint $(word 2,$^) --requirement $<
	.venv/frameworks/bin/pip install --quiet --no-deps --editable .
	@touch $@
