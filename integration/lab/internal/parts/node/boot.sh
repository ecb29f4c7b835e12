#!/bin/sh
# The first process of a lab node. It does the part of systemd: it prepares the
# cgroups, keeps containerd and the kubelet running, and reaps orphans.
set -eu

# shellcheck source=/dev/null
. /usr/local/lib/init.sh

import_images() {
	[ ! -e /var/lib/images-imported ] || return 0
	set -- /kind/images/*.tar
	case $(hostname) in
	*-control-plane*) set -- "$@" /kind/images/control-plane/*.tar ;;
	esac
	for archive; do
		ctr --namespace k8s.io images import --local "$archive"
	done
	touch /var/lib/images-imported
}

prepare_node
supervise containerd containerd &
await /run/containerd/containerd.sock
echo 'Reached target Multi-User System.' # kind waits for this line of systemd's.
import_images
supervise kubelet run_kubeadm_kubelet &
supervise kube-proxy run_kube_proxy kube-proxy /etc/kubernetes/kubelet.conf &
wait
