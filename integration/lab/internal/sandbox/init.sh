#!/bin/sh
# The first process of a sandbox. When it ends, the kernel ends all the others
# and drops their mounts and networks.
set -eu

# Cut the ties to the machine's mounts, then share anew as container runtimes expect.
mount --make-rprivate /
mount --make-rshared /
mount -t proc proc /proc
# Hides the machine's own Docker and containerd sockets, and keeps ours private.
mount -t tmpfs -o mode=755 run /run
ip link set lo up

echo ready
exec >/dev/null 2>&1
while :; do
	sleep 86400 & # A waiting shell reaps orphans.
	wait
done
