#!/bin/sh
# The first process of a lab node. It does the part of systemd: it prepares the
# cgroups, keeps containerd and the kubelet running, and reaps orphans.
set -eu

prepare_cgroups_v1() {
	for hierarchy in /sys/fs/cgroup/*/; do
		mkdir -p "${hierarchy}kubelet"
	done
	# A new cpuset takes no process until it has processors and memory.
	for setting in cpuset.cpus cpuset.mems; do
		cat "/sys/fs/cgroup/cpuset/$setting" >"/sys/fs/cgroup/cpuset/kubelet/$setting"
	done
}

prepare_cgroups_v2() {
	# A cgroup can hand controllers down only while it holds no process itself.
	mkdir -p /sys/fs/cgroup/init.scope /sys/fs/cgroup/kubelet
	echo $$ >/sys/fs/cgroup/init.scope/cgroup.procs
	controllers=$(sed 's/[^ ][^ ]*/+&/g' /sys/fs/cgroup/cgroup.controllers)
	echo "$controllers" >/sys/fs/cgroup/cgroup.subtree_control
	echo "$controllers" >/sys/fs/cgroup/kubelet/cgroup.subtree_control
}

supervise() {
	name=$1
	shift
	while :; do
		"$@" >>"/var/log/$name.log" 2>&1 || sleep 0.5
	done
}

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

# kubeadm writes the kubelet's files and expects an init system to notice.
run_kubelet() {
	until [ -e /var/lib/kubelet/config.yaml ] && [ -e /var/lib/kubelet/kubeadm-flags.env ]; do
		sleep 0.2
	done
	flags=$(sed -n 's/^KUBELET_KUBEADM_ARGS="\(.*\)"$/\1/p' /var/lib/kubelet/kubeadm-flags.env)
	# shellcheck disable=SC2086 # kubeadm writes several flags as one string.
	kubelet --config=/var/lib/kubelet/config.yaml --kubeconfig=/etc/kubernetes/kubelet.conf \
		--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf $flags
}

trap 'exit 0' TERM INT
mount --make-rshared /
if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
	prepare_cgroups_v2
else
	prepare_cgroups_v1
fi

supervise containerd containerd &
until [ -S /run/containerd/containerd.sock ]; do
	sleep 0.1
done
echo 'Reached target Multi-User System.' # kind waits for this line of systemd's.
import_images
supervise kubelet run_kubelet &
wait
