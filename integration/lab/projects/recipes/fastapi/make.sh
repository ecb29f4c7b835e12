#!/usr/bin/env bash
set -euo pipefail

mkdir added
{ cat project/requirements.txt && echo humanize==4.12.3; } >added/requirements.txt
python -m pip download --no-cache-dir --only-binary :all: --dest "$TMPDIR/wheels" --requirement added/requirements.txt

# A simple index has a folder for each package, under its normalized name.
for wheel in "$TMPDIR"/wheels/*.whl; do
	name=$(basename "$wheel" | cut -d- -f1 | tr '[:upper:]_.' '[:lower:]--')
	install -D -m 644 -t "mirror/$name" "$wheel"
done
