#!/bin/sh
# Debian 13's crun and WasmEdge need a newer C library than the node has, so they bring their own.
libraries=/opt/crun/usr/lib/x86_64-linux-gnu
exec "$libraries/ld-linux-x86-64.so.2" --library-path "$libraries" /opt/crun/usr/bin/crun "$@"
