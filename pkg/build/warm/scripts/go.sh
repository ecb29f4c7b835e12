#!/bin/sh
# This stands in for go, and gives `go build` and `go install` a build cache that lasts.

PATH=$(printf %s "$PATH" | sed 's|/dev/devload/go-build:||')
case $1 in
build | install) ;;
*) exec go "$@" ;;
esac

{ read -r cgo && read -r own && read -r toolchain; } <<END
$(go env CGO_ENABLED GOCACHE GOTOOLCHAIN 2>/dev/null)
END
# The user's own GOCACHE wins. A Go too old to know GOTOOLCHAIN has compiled packages that only -a replaces.
if [ "$own" != "$HOME/.cache/go-build" ] || [ -z "$toolchain" ]; then
	exec go "$@"
fi
case "$cgo $*" in
1*@* | 1*' -C '*) exec go "$@" ;; # go list cannot say what these compile.
1*) command -v flock >/dev/null || exec go "$@" ;;
esac

for word; do
	shift
	case $word in
	-a | --a | -a=true) echo "devload: go build runs without -a" >&2 ;;
	*) set -- "$@" "$word" ;;
	esac
done
GOCACHE=/dev/devload/cache/$(id -u)/go-build.$cgo
export GOCACHE

# What an earlier step or the base image has compiled is not compiled again.
start_from_own() {
	[ -d "$GOCACHE" ] || [ ! -d "$own" ] || { cp -R "$own" "$GOCACHE.new" && mv "$GOCACHE.new" "$GOCACHE"; }
}

if [ "$cgo" != 1 ]; then
	start_from_own
	exec go "$@"
fi

# Go's cache does not notice a change to the C headers that a package includes. Those of the standard library are
# the system's. Every other package with C code is compiled anew, while no other build uses the cache.
exec 9>"$GOCACHE.lock"
flock 9 || exit
# shellcheck disable=SC2012 # Only a change in the listing matters.
system=$(ls -lRn /usr/include /usr/local/include 2>/dev/null | cksum)
if [ "$system" != "$(cat "$GOCACHE.system" 2>/dev/null)" ]; then
	rm -rf "$GOCACHE" || exit
	echo "$system" >"$GOCACHE.system"
	start_from_own
fi

# compiled_c compiles the build's packages, and lists the cache's files for those that have C code.
compiled_c() {
	is_skipped=1
	for word; do
		shift
		case $is_skipped$word in
		-o) is_skipped=1 ;;
		1* | -o=*) is_skipped= ;;
		*) set -- "$@" "$word" ;;
		esac
	done
	go list -e -deps -export \
		-f '{{if and (or .CgoFiles .SwigFiles .SwigCXXFiles) (not .Standard)}}{{.Export}}{{end}}' "$@"
}

earlier=$(printf '%s\n' "$GOCACHE"/*/*-d)
while compiled=$(compiled_c "$@" 2>/dev/null); do
	stale=$(printf '%s\n' "$earlier" | grep -Fx -e "$compiled") || exec go "$@"
	printf '%s\n' "$stale" | xargs rm -f || exit
	earlier=$(printf '%s\n' "$earlier" | grep -vFx -e "$stale")
done
GOCACHE=$own exec go "$@"
