# docs/testing.md describes these targets.

# One setting for every build, the lab's too, so that they share Go's build cache.
export CGO_ENABLED := 0

# A regular expression that selects tests. Passed on unexpanded, so that it may hold a $.
override RUN := $(value RUN)
export RUN

# The benchmark's rows, separated by commas (empty means all), and the timed runs of each.
CASES ?=
ROUNDS ?= 5
# Where it draws its chart: by default, only a run of every row replaces the manual's.
CHART ?= $(if $(CASES)$(BASELINE),,docs/benchmarks.svg)
# Another build of devload, which then takes the place of the peer in the main cases.
BASELINE ?=
BENCH_FLAGS = -cases '$(CASES)' -rounds '$(ROUNDS)' -chart '$(CHART)' -baseline '$(BASELINE)'

# Property tests draw the same cases each time. Zero draws new ones.
export RAPID_SEED ?= 1

GO := go

.DEFAULT_GOAL := build
# Go knows best whether a program is up to date.
.PHONY: build unit test suites integration own-docker slow matrix soak patches race fuzz contract nerdctl warm conformance windows lint docs dist demo bench bin/lab bin/suites bin/owndocker bin/demo bin/bench bin/projects

build:
	$(GO) build $(GO_FLAGS) -o bin/devload ./cmd/devload

bin/lab bin/suites bin/owndocker bin/demo bin/bench bin/projects:
	go build -o $@ ./integration/cmd/$(@F)

# `make lint` runs vet's checks, and go test would analyze every dependency again for them.
unit:
	$(GO) test -vet=off $(GO_FLAGS) -run "$$RUN" ./...

test: unit
	@$(MAKE) --no-print-directory integration

SUITES = bin/suites -run "$$RUN" $(SUITE_FLAGS)

# The suites are compiled out here: inside the lab, no module can be downloaded.
suites: bin/suites
	@go -C integration/suites/dev/testdata/elector mod download
	@set -e; packages=$$($(SUITES) list); \
	go test -c -vet=off -ldflags=-s -tags integration$(MORE_TAGS) -o bin/tests/ $$packages

integration: build bin/lab
	@set -e; \
	if reason=$$(bin/lab check 2>&1); then \
		$(MAKE) --no-print-directory suites; \
		exec bin/lab run -devload bin/devload $(SUITES) run bin/tests -test.timeout 75m $(TEST_FLAGS); \
	fi; \
	echo "Left out the tests that need the lab: $${reason#lab: }." >&2; \
	if [ "$$CI" = true ]; then echo "With CI=true, that is a failure." >&2; exit 1; fi; \
	go build -o bin/owndocker ./integration/cmd/owndocker; \
	if reason=$$(bin/owndocker check 2>&1); then exec $(MAKE) --no-print-directory own-docker; fi; \
	echo "Left out the tests that can run on your own Docker: $${reason#owndocker: }" >&2

# The tests that need only an engine and a kind cluster, with no lab and no root.
own-docker: build bin/owndocker suites
	@bin/owndocker check
	@exec bin/owndocker run bin/devload $(SUITES) run bin/tests -test.timeout 30m

slow:
	@CI=true $(MAKE) --no-print-directory integration SUITE_FLAGS=-slow

# One cluster at a time, since each has six kubelets.
matrix:
	@CI=true $(MAKE) --no-print-directory integration RUN=TestReplicas SUITE_FLAGS='-parallel 1' TEST_FLAGS='-matrix -test.timeout 90m'

# Outside the lab, with the user's own engine and kubeconfig.
contract: build
	@: "$${DEVLOAD_TEST_CONTEXT:?name the context of a development cluster}"
	DEVLOAD_BIN='$(CURDIR)/bin/devload' go test -count=1 -v -tags integration -run '^TestContractOnContext$$' ./integration/suites/routes

# The real nerdctl and BuildKit are source and builder. They take minutes to compile, so `make test` leaves them out.
nerdctl:
	@set -e; DEVLOAD_TEST_NERDCTL=$$(integration/nerdctl.sh); export DEVLOAD_TEST_NERDCTL; \
	CI=true $(MAKE) --no-print-directory integration RUN=TestNerdctl MORE_TAGS=,nerdctl

# Real projects with their toolchains. They take minutes to fetch, so `make test` leaves them out.
warm: bin/lab
	@bin/lab fetch -projects
	@CI=true $(MAKE) --no-print-directory integration RUN="$${RUN:-TestWarm}" MORE_TAGS=,projects

# Krustlet's own code fetches what devload delivers.
conformance: build bin/lab
	@bin/lab check
	go test -c -tags conformance -o bin/conformance.test ./integration/conformance
	@set -e; KRUSTLET_FETCH=$$(integration/conformance/fetcher/build.sh); export KRUSTLET_FETCH; \
	cd integration/conformance; \
	exec ../../bin/lab run -fresh -devload ../../bin/devload ../../bin/conformance.test -test.v -test.run "$$RUN"

# devload.exe under Wine. Wine is fetched out here, since the lab has no route out.
windows: bin/lab
	@bin/lab check
	GOOS=windows GOARCH=amd64 go build -o bin/devload.exe ./cmd/devload
	go test -c -tags wine -o bin/windows.test ./integration/windows
	bin/windows.test -fetch
	@cd integration/windows; \
	exec ../../bin/lab run -devload ../../bin/devload.exe ../../bin/windows.test -test.v -test.timeout 30m -test.run "$$RUN"

# Each round is a load with a fault. Another seed strikes at other moments.
SOAK_ROUNDS ?= 500
SOAK_SEED ?= 1

soak:
	@SOAK_ROUNDS=$(SOAK_ROUNDS) SOAK_SEED=$(SOAK_SEED) $(MAKE) --no-print-directory integration CI=true RUN=TestSoak TEST_FLAGS="-test.timeout 0"

# Each case is a random edit under a random Dockerfile, whose patch build is compared with BuildKit's.
PATCH_CASES ?= 1000
PATCH_SEED ?= 1

patches:
	@$(MAKE) --no-print-directory integration CI=true RUN=TestPatchBuildEqualsBuildKits \
		TEST_FLAGS="-test.timeout 0 -patch-cases $(PATCH_CASES) -patch-seed $(PATCH_SEED)"

# The detector needs cgo. The lab and the suites do without it, and so stay in Go's cache.
race:
	@GORACE=halt_on_error=1 $(MAKE) --no-print-directory test CI=true GO='CGO_ENABLED=1 go' GO_FLAGS=-race TEST_FLAGS='-test.timeout 90m'

FUZZ_TIME ?= 5m

# go test fuzzes one target at a time.
fuzz:
	@set -e; grep -r --include='*_test.go' -o '^func Fuzz[A-Za-z]*' . | while IFS=': ' read -r file _ target; do \
		go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZ_TIME) "$${file%/*}"; \
	done

lint:
	.ci/lint

docs:
	go test ./internal/cli -run '^TestCommandReference$$' -update

# PLATFORMS='linux/amd64 darwin/arm64' narrows the release.
dist:
	.ci/dist

# The demo compiles devload itself, while its cluster is being prepared.
demo: bin/lab bin/demo
	@bin/demo

bench: build bin/lab bin/bench
	@bin/bench -check $(BENCH_FLAGS)
	@bin/lab fetch -projects
	@bin/lab run -fresh -devload bin/devload bin/bench $(BENCH_FLAGS)
