# shellcheck shell=sh
# What the first process of every lab node does in place of systemd.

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

await() {
	until [ -e "$1" ]; do
		sleep 0.1
	done
}

supervise() {
	name=$1
	shift
	while :; do
		"$@" >>"/var/log/$name.log" 2>&1 || sleep 0.5
	done
}

# kubeadm writes the kubelet's files and expects an init system to notice.
run_kubeadm_kubelet() {
	await /var/lib/kubelet/config.yaml
	await /var/lib/kubelet/kubeadm-flags.env
	flags=$(sed -n 's/^KUBELET_KUBEADM_ARGS="\(.*\)"$/\1/p' /var/lib/kubelet/kubeadm-flags.env)
	# shellcheck disable=SC2086 # kubeadm writes several flags as one string.
	kubelet --config=/var/lib/kubelet/config.yaml --kubeconfig=/etc/kubernetes/kubelet.conf \
		--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf $flags
}

prepare_node() {
	trap 'exit 0' TERM INT
	mount --make-rshared /
	if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
		prepare_cgroups_v2
	else
		prepare_cgroups_v1
	fi
}
