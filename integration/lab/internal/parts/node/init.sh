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

# The node with the address A.B.C.N has the pods 10.244.N.0/24, so routes need no API server.
prepare_network() {
	address=$(ip -4 -o address show eth0 | awk '{ sub("/.*", "", $4); print $4 }')
	mkdir -p /etc/cni/net.d
	cat >/etc/cni/net.d/10-lab.conflist <<EOF
{"cniVersion": "1.0.0", "name": "lab", "plugins": [{"type": "ptp", "ipam": {
  "type": "host-local", "dataDir": "/run/cni-ipam-state",
  "subnet": "10.244.${address##*.}.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}]}
EOF
	has_iptables || return 0
	for other in $(seq 2 254); do
		[ "$other" = "${address##*.}" ] || echo "route add 10.244.$other.0/24 via ${address%.*}.$other"
	done | ip -batch -
	iptables -t nat -A POSTROUTING -s 10.244.0.0/16 ! -d 10.244.0.0/16 -j MASQUERADE
}

has_iptables() {
	command -v iptables >/dev/null
}

# The arguments are the program and its kubeconfig. The zeros leave the host's kernel settings alone.
run_kube_proxy() {
	await "$2"
	"$1" --kubeconfig "$2" --cluster-cidr 10.244.0.0/16 --oom-score-adj 0 \
		--conntrack-max-per-core 0 --conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0
}

prepare_node() {
	trap 'exit 0' TERM INT
	mount --make-rshared /
	if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
		prepare_cgroups_v2
	else
		prepare_cgroups_v1
	fi
	prepare_network
}
