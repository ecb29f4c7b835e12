#!/bin/sh
# Like microk8s-resources/wrappers/microk8s-ctr.wrapper, this calls sudo even for a member of the group.
if [ "${1-}" != ctr ]; then
	echo "'${1-}' is not a valid MicroK8s subcommand." >&2
	exit 1
fi
shift
exec sudo /snap/microk8s/current/bin/ctr --address /var/snap/microk8s/common/run/containerd.sock --namespace k8s.io "$@"
