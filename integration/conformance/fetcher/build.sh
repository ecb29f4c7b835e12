#!/usr/bin/env bash
# Builds krustlet-fetch outside the checkout, and prints the program's path.
set -euo pipefail
cd "$(dirname "$0")"

cache=${XDG_CACHE_HOME:-$HOME/.cache}/devload-conformance
export CARGO_TARGET_DIR=$cache

# The crate kubelet formats the code that it generates, and links with OpenSSL.
have_toolchain() {
	{ cargo --version && rustfmt --version && cc --version && pkg-config --exists openssl; } >/dev/null 2>&1
}

cargo=(cargo)
if ! have_toolchain; then
	if ! command -v micromamba >/dev/null; then
		echo "Install cargo, rustfmt, a C compiler, pkg-config and OpenSSL's headers; or micromamba, to have them fetched." >&2
		exit 1
	fi
	if [ ! -x "$cache/toolchain/bin/cargo" ]; then
		micromamba create --yes --quiet --prefix "$cache/toolchain" --override-channels --channel conda-forge \
			rust=1.95 c-compiler pkg-config openssl=3 >&2
	fi
	cargo=(micromamba run --prefix "$cache/toolchain" env "RUSTFLAGS=-Clink-arg=-Wl,-rpath,$cache/toolchain/lib" cargo)
fi

"${cargo[@]}" build --locked >&2
echo "$cache/debug/krustlet-fetch"
