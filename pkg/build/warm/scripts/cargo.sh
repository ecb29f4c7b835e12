#!/bin/sh
# This stands in for cargo, and keeps the compiled dependencies of `cargo build` and `cargo install`.
# Cargo still puts the programs in a new target folder. A release before 1.91 ignores the setting.

PATH=$(printf %s "$PATH" | sed 's|/dev/devload/cargo-build:||')
case $1 in
build | install) ;;
*) exec cargo "$@" ;;
esac
if [ -n "$CARGO_BUILD_BUILD_DIR" ] || ! command -v flock >/dev/null; then
	exec cargo "$@"
fi

CARGO_BUILD_BUILD_DIR=/dev/devload/cache/$(id -u)/cargo-build
export CARGO_BUILD_BUILD_DIR
kept=$CARGO_BUILD_BUILD_DIR
# rustc checks its own incremental state against the content of the sources. A wrapper such as sccache refuses it.
[ -n "$RUSTC_WRAPPER" ] || export CARGO_INCREMENTAL="${CARGO_INCREMENTAL:-1}"
exec 9>"$kept.lock"
flock 9 || exit

# Cargo does not run a dependency's build script again for a new system library.
# shellcheck disable=SC2012 # Only a change in the listing matters.
system=$(ls -lRn /usr/include /usr/local/include 2>/dev/null | cksum)
if [ "$system" != "$(cat "$kept.system" 2>/dev/null)" ]; then
	rm -rf "$kept" || exit
	echo "$system" >"$kept.system"
fi

# is_published takes the first source file of a crate.
is_published() {
	case $1 in
	*/registry/src/* | */git/checkouts/*) return 0 ;;
	/*/*) [ -f "${1%/*}/.cargo-checksum.json" ] || is_published "${1%/*}" ;;
	*) return 1 ;;
	esac
}

# Cargo compares only the times of the project's own files, and a cached COPY brings back old times. So it forgets the
# project's packages, with all that their build scripts have made. Each .d file lists the sources of one crate.
mkdir -p "$kept" && find "$kept" -name incremental -prune -o -name '*-????????????????.d' -print |
	while read -r sources; do
		read -r _ first _ <"$sources"
		! is_published "$first" || continue
		crate=${sources##*-}
		find "$kept" -maxdepth 4 -type d -path "*/.fingerprint/*-${crate%.d}" | grep . || echo unknown
	done | sort -u | while read -r fingerprint; do
	case $fingerprint in
	unknown) rm -rf "$kept" ;; # This Cargo lays its files out in another way.
	*)
		package=${fingerprint##*/} profile=${fingerprint%/.fingerprint/*}
		rm -rf "$profile"/.fingerprint/"${package%-*}"-???????????????? "$profile"/build/"${package%-*}"-????????????????
		rm -f "$profile"/deps/*-"${package##*-}".d
		;;
	esac
done
exec cargo "$@"
