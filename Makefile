PYTHON ?= python3
# Detectron2's build: cpu, cuda, or auto for cuda where there is a GPU that it can use.
BUILD ?= auto
BIN := .conda/bin

.PHONY: demo test lint env

demo: env
	$(BIN)/python tools/train_net.py --config-file configs/demo.yaml
	$(BIN)/spdl report output/demo
	@echo "These figures are on a synthetic data set."

test: .conda/.test-tools .conda/.ultralytics
	OMP_WAIT_POLICY=passive $(BIN)/python -m pytest -n auto --maxprocesses 4 --dist worksteal

lint: .conda/.test-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

env: .conda/.installed
	@[ $(BUILD) = auto ] || ls .conda/conda-meta | grep -q '^detectron2-.*-$(BUILD)' || \
		{ echo ".conda holds another build than $(BUILD). Delete it, and run this again."; exit 1; }

.conda/.created:
	$(PYTHON) tools/create_env.py .conda --build $(BUILD)
	touch $@

.conda/.installed: .conda/.created setup.py
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.conda/.test-tools: .conda/.installed
	$(BIN)/python -m pip install --quiet --editable ".[test]"
	touch $@

# The tests load our exports in it. It lies apart and comes without its dependencies, since it would
# install a second OpenCV, and a package called "tests".
.conda/.ultralytics: .conda/.installed
	$(BIN)/python -m pip install --quiet --upgrade --no-deps --target .conda/ultralytics \
		ultralytics==8.4.190 ultralytics-thop polars polars-runtime-32 psutil
	touch $@
