PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
# pip compiles nothing, so Python must keep what it compiles.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo studio test lint programs

demo: .venv/.installed
	$(BIN)/dipst restore examples/cracked.png --detect -o out/restored.png --force
	@echo "The restored painting is $(CURDIR)/out/restored.png"

studio: .venv/.installed
	$(BIN)/dipst studio

test:
	$(MAKE) --jobs=2 lint programs
	@command -v chromium >/dev/null || $(BIN)/playwright install chromium
	TF_NUM_INTRAOP_THREADS=1 $(BIN)/pytest --numprocesses=2 --dist=loadfile --no-loadscope-reorder

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	DENO_NO_UPDATE_CHECK=1 $(BIN)/deno lint dipst_tf/studio/static

# Debian's, if root. Chromium runs the studio's tests. ImageMagick reads our layered files, or those tests are skipped.
programs:
	@{ command -v chromium && command -v mogrify; } >/dev/null || [ "$$(id -u)" != 0 ] || ! command -v apt-get >/dev/null \
	|| { apt-get update -qq && apt-get install -qq --no-install-recommends chromium imagemagick >/dev/null; }

.venv/.installed: pyproject.toml .python-version
	$(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --quiet --no-compile --editable ".[dev]"
	touch $@
