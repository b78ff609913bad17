# The count of commits makes each package an upgrade of the one before.
RELEASE := $(shell sed -n 's/^var version = "\(.*\)"/\1/p' cmd/consoled/main.go)
VERSION ?= $(RELEASE)+$(shell git rev-list --count HEAD 2>/dev/null || echo 0)
TAGS := interop,image,deb,model,faults
export CONSOLED_PYTHON := $(CURDIR)/build/venv/bin/python

.PHONY: build demo test test-interop test-faults bench reference lint help always

build: build/consoled ## Build build/consoled

build/consoled: always
	CGO_ENABLED=1 go build -trimpath -ldflags '-X main.version=$(VERSION)' -o $@ ./cmd/consoled

demo: build/consoled ## Run consoled on a simulated rack
	@build/consoled demo

test: ## Run the tests that need only Go and a C compiler
	go test -race -parallel 8 ./...

test-interop: build/venv/installed ## Run the tests against other programs, which .ci/install installs
	go test -tags interop -count=1 -timeout 30m -parallel 4 ./...

test-faults: ## Break a streaming rack for a minute or two; FULL=1 takes half an hour, and SEED=N varies it
	go test -tags faults -count=1 -timeout 90m -v ./test/faults -seed $(or $(SEED),1) $(if $(FULL),-full)

build/venv/installed: test/requirements.txt
	python3 -m venv build/venv
	build/venv/bin/pip install -q -r $<
	touch $@

bench: build/consoled build/venv/installed ## Measure consoled beside its peers; BENCH takes flags, such as -only busy
	go run ./bench $(BENCH)

reference: build/consoled ## Rewrite docs/reference.md from the command table and the config types
	build/consoled reference >docs/reference.md

lint: ## Run gofmt, go vet and golangci-lint, on tests too
	@! gofmt -l . | grep -v '^build/'
	go vet -tags $(TAGS) ./...
	go tool -modfile=tools/go.mod golangci-lint run

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/\1\t\2/p' $(MAKEFILE_LIST) | expand -t 16

include packaging/rules.mk image/rules.mk ai/rules.mk
