#!/bin/sh
# k3s as it is installed on a host: the launcher of its cmd/k3s. That starts ctr or crictl by the
# name of a link, or by its first argument, which it then leaves out.
export CONTAINERD_ADDRESS=/run/k3s/containerd/containerd.sock CONTAINERD_NAMESPACE=k8s.io
export CONTAINER_RUNTIME_ENDPOINT="unix://$CONTAINERD_ADDRESS"
program=${0##*/}
if [ "$program" = k3s ] && [ $# -gt 0 ]; then
	program=$1
	shift
fi
case $program in
ctr | crictl) exec "/var/lib/rancher/k3s/data/current/bin/$program" "$@" ;;
esac
echo "No help topic for '$program'" >&2
exit 3
