#!/bin/sh
# The two commands of k3s that reach its containerd, with their built-in defaults.
export CONTAINERD_ADDRESS=/run/k3s/containerd/containerd.sock CONTAINERD_NAMESPACE=k8s.io
export CONTAINER_RUNTIME_ENDPOINT="unix://$CONTAINERD_ADDRESS"
case ${1-} in
ctr | crictl)
	program=/var/lib/rancher/k3s/data/current/bin/$1
	shift
	exec "$program" "$@"
	;;
esac
echo "No help topic for '${1-}'" >&2
exit 3
