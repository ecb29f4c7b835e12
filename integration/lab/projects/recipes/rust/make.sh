#!/usr/bin/env bash
set -euo pipefail
mirror=$1
export CARGO_HOME=$TMPDIR/cargo

(cd project && cargo fetch)
cp -r project "$TMPDIR/added"
(cd "$TMPDIR/added" && cargo add hex@0.4.3 && cargo fetch)
mkdir -p added mirror/crates
cp "$TMPDIR"/added/Cargo.{toml,lock} added

cp "$CARGO_HOME"/registry/cache/*/*.crate mirror/crates
echo "{\"dl\": \"http://$mirror/crates/{crate}-{version}.crate\"}" >mirror/config.json
# Cargo caches each file of the sparse index as its lines, between other fields that end in NUL.
cache=$(echo "$CARGO_HOME"/registry/index/*/.cache)
find "$cache" -type f -printf '%P\n' | while read -r name; do
	mkdir -p "mirror/${name%/*}"
	tr '\0' '\n' <"$cache/$name" | grep -a '^{' >"mirror/$name"
done
