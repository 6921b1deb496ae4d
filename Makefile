# Development tasks. CONTRIBUTING.md describes them, and .ci/run calls them.

MODULES := $(patsubst %/go.mod,%,$(wildcard ./go.mod */go.mod contrib/*/go.mod))
BIN := $(CURDIR)/.ci/bin
GOLANGCI_LINT_VERSION := v2.16.0
ACTIONLINT_VERSION := v1.7.12
GOLANGCI_LINT := $(BIN)/$(GOLANGCI_LINT_VERSION)/golangci-lint
ACTIONLINT := $(BIN)/$(ACTIONLINT_VERSION)/actionlint

# BENCH selects benchmarks, and KILLS sets the length of the soak.
BENCH ?= .
KILLS ?= 48

.PHONY: test test-race test-modules soak lint bench

test:
	go test ./...

test-race:
	go test -race -timeout 30m ./...

test-modules:
	go -C e2e test -parallel 2 ./...
	go -C contrib/eino test ./...

soak:
	go test ./internal/faulttest -run Soak -kills $(KILLS)
	go test ./internal/faulttest -run Faults -cuts 3 -timeout 30m
	go test ./kv/rediskv -run FailoverSoak -failovers 3

lint: $(GOLANGCI_LINT) $(ACTIONLINT)
	set -e; for module in $(MODULES); do \
		go -C $$module mod tidy -diff; \
		go -C $$module vet ./...; \
		(cd $$module && $(GOLANGCI_LINT) run ./...); \
	done
	GOOS=windows CGO_ENABLED=0 go vet ./...
	GOOS=darwin CGO_ENABLED=0 go vet ./...
	$(ACTIONLINT) .github/workflows/*.yml

bench:
	go -C bench test -tags sqlite_fts5 -timeout 1h -bench '$(BENCH)'

$(GOLANGCI_LINT):
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)

$(ACTIONLINT):
	GOBIN=$(@D) go install github.com/rhysd/actionlint/cmd/actionlint@$(ACTIONLINT_VERSION)
