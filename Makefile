# Every target does its own set-up. PYTHON must be 3.11 or newer.
PYTHON ?= python3
BIN := .venv/bin
RUN := $(BIN)/python -m
export OPENBLAS_NUM_THREADS := 1
export PATH := $(CURDIR)/.cache/tools/bin:$(PATH)

.PHONY: demo test lint broker bench bench-accuracy simulate chaos fuzz check-image java clean-kernels

demo: .venv/installed
	$(BIN)/fusion-worker demo

test: .venv/installed java
	$(RUN) pytest -q -n 3 --dist worksteal $(ARGS)

lint: .venv/installed
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy

broker: .venv/installed java
	$(RUN) tests.broker

bench: .venv/installed java
	$(RUN) benchmarks.in_process
	$(RUN) benchmarks.throughput
	$(RUN) benchmarks.latency
	$(RUN) benchmarks.memory
	$(RUN) benchmarks.takeover
	$(RUN) benchmarks.wide
	$(RUN) benchmarks.drift_cost
	$(RUN) benchmarks.files
	$(RUN) benchmarks.training_scale 100000 1000000
	$(RUN) benchmarks.training_scale 1000000 --commands fit-fpir --enrolled-share 1

bench-accuracy: .venv/installed
	$(RUN) benchmarks.accuracy
	$(RUN) benchmarks.reciprocal_rank_k
	$(RUN) benchmarks.calibrated
	$(RUN) benchmarks.ranx_agreement
	$(RUN) benchmarks.drift

simulate: .venv/installed
	$(RUN) tests.simulation.run 10000

chaos: .venv/installed java
	$(RUN) tests.chaos --client kafka-python
	$(RUN) tests.chaos --client confluent

fuzz: .venv/installed
	$(RUN) tests.fuzzing 600

check-image: .venv/installed java
	$(RUN) pytest -q -s tests/deploy/check_image.py

java:
	sh tests/broker/install-java.sh

clean-kernels:
	find fusion_worker plugins -name '*.nb[ic]' -delete

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(RUN) pip install --quiet --constraint constraints.txt --editable '.[confluent,dev]'
	touch $@
