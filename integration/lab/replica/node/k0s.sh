#!/bin/sh
# The one command of k0s that reaches its containerd, as in its cmd/ctr/ctr.go.
if [ "${1-}" != ctr ]; then
	echo "Error: unknown command \"${1-}\" for \"k0s\"" >&2
	exit 1
fi
shift
CONTAINERD_ADDRESS=/run/k0s/containerd.sock CONTAINERD_NAMESPACE=k8s.io exec /var/lib/k0s/lab/ctr "$@"
