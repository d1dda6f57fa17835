# Each target sets up what it needs: Python packages in .venv, other programs in .tools.
PYTHON ?= python3
VENV ?= .venv

BIN := $(VENV)/bin
NODE_BIN := .tools/node_modules/.bin
KERNEL := $(wildcard engine/kernel/*.[ch])
PROJECT := pyproject.toml setup.py constraints.txt $(KERNEL)
# Work stealing leaves neighbouring tests in one process, where they share servers and tokenizers.
PARALLEL := --numprocesses logical --maxprocesses 8 --dist worksteal
# The tests that speak gRPC to a server run a second time on its HTTP port. Those of the transport
# itself do so in `make test`, and all of them in the sweeps.
TRANSPORT := tests/server/rpc/test_decode_streams.py tests/server/listeners/test_security.py \
	tests/server/telemetry/test_failures.py tests/client/test_failover.py
OVER_GRPC := tests/server tests/client --ignore tests/server/listeners/http --ignore tests/server/vllm \
	--ignore tests/server/frontend
OVER_GRPC_SLOWLY := $(addprefix tests/integration/test_,faults.py ghz.py go_example.py grpcurl.py limits.py)
# The tests read only chat templates and vocabularies from these, whose dependencies are huge.
SAMPLES := trl==1.20.0 llama-models==0.3.0 qwen-agent==0.0.34
# What the tests at the floors need. The rest of the dev extra would raise the floors.
FLOOR_TESTERS := gguf numpy psutil pytest pytest-asyncio pytest-xdist sentencepiece tokenizers==0.23.3 trustme
PROGRAMS := $(addprefix .tools/bin/,chromium ghz grpcurl haproxy llama-server vllm-rs)
# import-linter follows a package over several folders only if it is a namespace, so `top` is left out.
PORTIONS := protos:engine:server:client:cli
DEMO_MODEL := HuggingFaceTB/SmolLM2-135M-Instruct
DEMO_GGUF := .tools/$(notdir $(DEMO_MODEL)).gguf
export VENV
export PATH := $(CURDIR)/.tools/bin:$(CURDIR)/$(NODE_BIN):$(PATH):/usr/sbin

.PHONY: help run demo test lint stubs test-sweeps test-sanitized test-floors test-integration load bench bench-render bench-frontend bench-rollouts constraints clean

help:
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 18

run: $(VENV)/has-tokenwire ## Serve gpt2 on 127.0.0.1:50051 and http://127.0.0.1:8000/, or pass flags in ARGS
	TOKENWIRE_HTTP_LISTEN=$${TOKENWIRE_HTTP_LISTEN-127.0.0.1:8000} $(BIN)/tokenwire serve $(ARGS)

demo: $(VENV)/has-tokenwire .tools/bin/llama-server $(DEMO_GGUF) ## Chat with a small model on http://127.0.0.1:8000/v1 (needs micromamba and curl)
	@scripts/demo.sh $(DEMO_MODEL) $(DEMO_GGUF) $(ARGS)

# The tests start hundreds of processes, and without bytecode each would compile the project anew.
test test-sweeps: export PYTHONDONTWRITEBYTECODE :=

test: $(VENV)/has-dev ## Run the quick tests, or all those named in ARGS
	$(BIN)/pytest $(PARALLEL) $(or $(ARGS),-m "not sweep")
	$(if $(ARGS),,TEST_PORT=http $(BIN)/pytest $(PARALLEL) -m "not sweep" $(TRANSPORT))

lint: $(VENV)/has-dev .tools/has-linters .tools/has-generator ## Check style, types, layers, the proto and its stubs (needs npm)
	$(BIN)/ruff check
	$(BIN)/ruff check --preview --select import-private-name
	$(BIN)/ruff format --check
	$(BIN)/mypy
	PYTHONPATH=$(PORTIONS) $(BIN)/lint-imports --no-logo --no-cache
	$(NODE_BIN)/buf lint
	$(NODE_BIN)/dockerfile-utils lint Dockerfile
	@fresh=$$(mktemp -d) && trap 'rm -rf "$$fresh"' EXIT && scripts/stubs.sh "$$fresh" && \
	for stub in "$$fresh"/tokenwire/v1/*; do \
		cmp "$$stub" "protos/tokenwire/v1/$${stub##*/}" || { echo "run: make stubs"; exit 1; }; \
	done

stubs: .tools/has-generator ## Generate the Python stubs from the proto
	scripts/stubs.sh

test-sweeps: $(VENV)/has-dev ## Run the long tests: every code point, more seeds and cases, and slow servers
	$(BIN)/pytest $(PARALLEL) -m sweep $(ARGS)
	$(if $(ARGS),,TEST_PORT=http $(BIN)/pytest $(PARALLEL) $(OVER_GRPC))

test-sanitized: $(VENV)/has-dev ## Test the C kernel under AddressSanitizer and UBSan
	scripts/sanitize.sh $(PARALLEL)

test-floors: ## Install with the oldest dependencies that are allowed, and run the server's and the clients' tests
	$(PYTHON) -m venv --clear .tools/floors
	.tools/floors/bin/pip install --quiet '.[data,otel]' $$($(PYTHON) scripts/floors.py) $(FLOOR_TESTERS)
	.tools/floors/bin/pip install --quiet --no-deps $(SAMPLES)
	rm -rf build
	.tools/floors/bin/pytest $(PARALLEL) tests/server tests/client tests/cli

test-integration: $(VENV)/has-integration .tools/has-linters $(PROGRAMS) ## Test installs, faults, a proxy, overload, other clients and the playground (needs Go, npm and micromamba)
	$(BIN)/pytest $(or $(ARGS),tests/integration)
	$(if $(ARGS),,TEST_PORT=http $(BIN)/pytest $(OVER_GRPC_SLOWLY))

load: $(VENV)/has-tokenwire .tools/bin/ghz ## Load a local server and print a table (needs Go)
	$(BIN)/python -m benchmarks.load $(ARGS)

bench: $(VENV)/has-dev .tools/peers ## Fetch or build texts and tokenizers, and time the engine beside its peers (needs apt-get)
	$(BIN)/python -m benchmarks.engine $(TEXT)
	$(BIN)/python -m benchmarks.engine.decoding $(TEXT)
	$(if $(TEXT),,$(BIN)/python -m benchmarks.extremes)
	$(if $(TEXT),,$(BIN)/python -m benchmarks.everyday)
	$(if $(TEXT),,$(BIN)/python -m benchmarks.prepare)
	$(if $(TEXT),,$(BIN)/python -m benchmarks.patched)

bench-render: $(VENV)/has-dev .tools/bin/vllm-rs ## Time the render route beside vLLM's Rust renderer
	$(BIN)/python -m benchmarks.render $(ARGS)

bench-frontend: $(VENV)/has-dev .tools/bin/vllm-rs ## Time the front end beside vLLM's Rust server
	$(BIN)/python -m benchmarks.frontend $(ARGS)

bench-rollouts: $(VENV)/has-dev ## Time recorded turns beside plain ones, and measure the database and an export
	$(BIN)/python -m benchmarks.rollouts $(ARGS)

constraints: ## Pin the newest version of every Python dependency
	$(PYTHON) -m venv --clear .tools/newest
	.tools/newest/bin/pip install --quiet '.[data,dev,integration,otel]'
	.tools/newest/bin/pip freeze --exclude tokenwire > constraints.txt
	rm -rf .tools/newest build

clean: ## Remove all that make has built
	rm -rf $(VENV) .tools build dist *.egg-info engine/tokenwire/engine/*.so

# The kernel is optional, so a build that fails would quietly leave the last one in place.
INSTALL = rm -f engine/tokenwire/engine/*.so && \
	$(BIN)/pip install --quiet --no-warn-conflicts --constraint constraints.txt --editable

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit("needs Python 3.11+: set PYTHON" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-tokenwire: $(PROJECT) | $(BIN)/pip
	$(INSTALL) .
	@touch $@

$(VENV)/has-dev: $(PROJECT) | $(BIN)/pip
	$(INSTALL) ".[data,dev,otel]"
	$(BIN)/pip install --quiet --no-deps $(SAMPLES)
	@touch $@ $(VENV)/has-tokenwire

$(VENV)/has-integration: $(VENV)/has-dev
	$(INSTALL) ".[integration]"
	$(BIN)/pip install --quiet --no-deps lm-eval==0.4.13 datatrove==0.10.1
	@touch $@

$(VENV)/has-converter: constraints.txt | $(VENV)/has-tokenwire
	$(BIN)/pip install --quiet --constraint constraints.txt gguf numpy safetensors
	@touch $@

$(DEMO_GGUF): scripts/to_gguf.py | $(VENV)/has-converter
	mkdir -p $(@D)
	HF_HUB_DISABLE_TELEMETRY=1 $(BIN)/python $< $(DEMO_MODEL) $@

.tools/has-linters: Makefile
	npm install --silent --no-save --prefix .tools @bufbuild/buf@1.76.0 dockerfile-utils@0.16.3
	@touch $@

# Stubs refuse a runtime that is older than their generator, so this one stays at the floors.
.tools/has-generator: Makefile
	$(PYTHON) -m venv --clear .tools/generator
	.tools/generator/bin/pip install --quiet grpcio-tools==1.81.1 protobuf==6.33.5 mypy-protobuf==5.1.0
	@touch $@

.tools/bin/ghz:
	GOBIN="$(CURDIR)/$(@D)" go install github.com/bojand/ghz/cmd/ghz@v0.121.0

.tools/bin/chromium .tools/bin/haproxy:
	command -v $(@F) || { apt-get update -qq && apt-get install -qq --no-install-recommends $(@F); }
	mkdir -p $(@D) && ln -sf "$$(command -v $(@F))" $@

.tools/bin/grpcurl:
	rm -rf .tools/grpcurl
	micromamba create -qy -p "$(CURDIR)/.tools/grpcurl" -c conda-forge grpcurl
	mkdir -p $(@D) && ln -sf ../grpcurl/bin/grpcurl $@

# vLLM's Rust renderer is one program in its wheel, and needs nothing else from there.
.tools/bin/vllm-rs: | $(BIN)/pip
	$(BIN)/pip download --quiet --no-deps --only-binary :all: --dest .tools/vllm vllm==0.36.0
	$(BIN)/python -c 'import sys, zipfile; zipfile.ZipFile(sys.argv[1]).extract("vllm/vllm-rs", ".tools/vllm")' .tools/vllm/*.whl
	mkdir -p $(@D) && install .tools/vllm/vllm/vllm-rs $@ && rm -rf .tools/vllm

.tools/bin/llama-server:
	rm -rf .tools/llama.cpp
	micromamba create -qy -p "$(CURDIR)/.tools/llama.cpp" -c conda-forge 'llama.cpp=*=cpu*'
	mkdir -p $(@D) && ln -sf ../llama.cpp/bin/llama-server $@

.tools/peers: benchmarks/peers.txt | $(BIN)/pip
	rm -rf $@
	$(BIN)/pip install --quiet --target $@ --requirement $<
