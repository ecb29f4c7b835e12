#!/usr/bin/env bash
# Compiles nerdctl and BuildKit from their Go modules, outside the checkout, and prints the programs' folder.
set -euo pipefail

nerdctl=github.com/containerd/nerdctl/v2@v2.4.2
buildkit=github.com/moby/buildkit@v0.35.1

programs=${XDG_CACHE_HOME:-$HOME/.cache}/devload-nerdctl
mkdir -p "$programs"
cd "$programs"

# `go install` takes neither module, since their go.mod files replace and exclude others.
compile() {
	local module=$1 source
	shift
	go mod download "$module"
	source=$(go list -m -f '{{.Dir}}' "$module")
	# The tags leave out the drivers that need cgo.
	CGO_ENABLED=0 go build -C "$source" -mod=readonly -ldflags='-s -w' \
		-tags=no_btrfs,no_devmapper,no_zfs,exclude_graphdriver_btrfs -o "$programs/" "$@"
}

compile "$nerdctl" ./cmd/nerdctl
compile "$buildkit" ./cmd/buildctl ./cmd/buildkitd
echo "$programs"
