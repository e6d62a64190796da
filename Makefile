# sudo drops a user's own Rust and Go from PATH.
export PATH := $(CURDIR)/.venv/bin:$(PATH):$(HOME)/.cargo/bin:/usr/local/go/bin:/usr/sbin:/sbin

CARGO_FLAGS := --manifest-path ovs-agent/esp/Cargo.toml
# Or cargo would look for the job server of `make test`, which it is not handed.
CARGO := env -u MAKEFLAGS -u MFLAGS cargo
# In QEMU every import is slow, and on shared cores a lab can take minutes to start.
KERNEL_TESTS := -p no:schemathesis --timeout 900 tests/agent tests/lab
SEED ?= 1
FUZZ_SECONDS ?= 600
FUZZ_TARGETS ?= $(basename $(notdir $(wildcard ovs-agent/esp/fuzz/fuzz_targets/*.rs)))
CARGO_FUZZ := $(CURDIR)/.cache/cargo-fuzz/bin/cargo-fuzz

.PHONY: help setup demo test lint test-engine test-units test-web test-labs test-userspace test-kernel test-kernel-all test-install deb test-deb test-openwrt test-api chaos fuzz bench

help:
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 16

setup: ## Install all that is missing; the commands land in .venv/bin
	@scripts/setup tools product tests bench

demo: ## Start topologies/demo.yaml and show it working (ONCE=1: check, clean up, exit)
	@scripts/setup tools product
	@.venv/bin/hipwan-lab demo topologies/demo.yaml $(if $(filter-out 0,$(ONCE)),--once)

test: setup ## Install what is missing; run lint, types and all but the long tests
	@$(MAKE) --no-print-directory --jobs=2 --output-sync --keep-going \
		test-kernel test-labs test-web test-units lint test-engine

lint: ## Linters and the type checker
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/lint-imports --no-logo
	.venv/bin/mypy
	shellcheck scripts/* packaging/debian/build packaging/debian/*/p* packaging/openwrt/*/files/*.sh
	$(CARGO) fmt $(CARGO_FLAGS) --check
	$(CARGO) fmt --manifest-path ovs-agent/esp/fuzz/Cargo.toml --check
	$(CARGO) clippy $(CARGO_FLAGS) --locked --all-targets -- -D warnings

test-engine: ## The Rust engine's own tests
	$(CARGO) test $(CARGO_FLAGS) --locked

test-units: ## The Python tests that need neither a lab nor the web server
	.venv/bin/pytest -m 'not kernel' --ignore tests/lab --ignore tests/web

test-web: ## Pages, REST and the commands
	.venv/bin/pytest tests/web

test-labs: ## The scenarios, on the userspace back end
	.venv/bin/pytest -m 'not kernel' tests/lab

test-userspace: test-units test-web test-labs ## Those three

test-kernel: ## The kernel back end and its basic scenarios, in QEMU unless this machine's kernel can run it
	.venv/bin/python -m tests.guest pytest -m 'kernel and not long' $(KERNEL_TESTS)

test-kernel-all: setup ## Every scenario on the kernel back end; takes half an hour in QEMU
	.venv/bin/python -m tests.guest pytest -m kernel $(KERNEL_TESTS)

test-api: ## Fuzz the REST interface for five minutes, with a new seed
	HIPWAN_FUZZ_SECONDS=300 .venv/bin/pytest tests/web/test_fuzzing.py

chaos: setup ## Mix faults in a lab for ten minutes (SEED=1)
	.venv/bin/hipwan-lab chaos --seed $(SEED)

fuzz: ## Fuzz HIP with atheris for ten minutes (FUZZ_SECONDS=600)
	@test -x .venv/bin/pytest || scripts/setup tools product
	@.venv/bin/pip install --quiet --disable-pip-version-check atheris
	.venv/bin/python -m tests.hip.fuzzing $(FUZZ_SECONDS)

# Later releases of cargo-fuzz need a newer Rust than the engine does, and sanitizers need a nightly one.
.PHONY: fuzz-engine
fuzz-engine: ## Fuzz the engine with cargo-fuzz for ten minutes (FUZZ_SECONDS=600)
	@test -x $(CARGO_FUZZ) || $(CARGO) install --locked --debug --root .cache/cargo-fuzz cargo-fuzz@0.13.1
	cd ovs-agent/esp && for target in $(FUZZ_TARGETS); do \
		$(CARGO_FUZZ) run --sanitizer none $$target -- -verbosity=0 -print_funcs=0 -print_final_stats=1 \
			-max_len=512 -len_control=0 -timeout=10 \
			-max_total_time=$$(( ($(FUZZ_SECONDS) - 1) / $(words $(FUZZ_TARGETS)) + 1 )) || exit; \
	done

test-install: setup ## Run the demo from a wheel and from a git URL, installed outside the checkout
	scripts/test-install

deb: ## Build the Debian packages of controller and agent into dist/
	@scripts/setup compilers
	@packaging/debian/build

test-deb: deb ## Install, run, upgrade and remove those packages in a clean Debian
	@scripts/setup tools product containers
	.venv/bin/pytest --exitfirst --timeout 900 tests/packaging/debian_lifecycle.py

test-openwrt: setup ## The agent's tests and a lab, on the Python libraries of OpenWrt 24.10
	scripts/test-openwrt agent lab kernel

bench: ## Speed beside other overlays, in ten minutes; run nothing else meanwhile
	@scripts/setup tools product bench peers
	@.venv/bin/hipwan-lab bench
