#!/bin/sh
# The first process of a replica's node.
# shellcheck source=/dev/null disable=SC2154 # The lab writes the settings.
set -eu
. /lab/settings
. /lab/init.sh
. /lab/containerd.sh
. /lab/machine.sh
. /lab/kubernetes.sh

start_containerd() {
	mkdir -p "${config%/*}" "${socket%/*}"
	configure_containerd
	supervise containerd env "PATH=$containerd:$kubernetes:$PATH" \
		containerd --config "$config" --root "$root" --state "$state" --address "$socket" &
	await "$socket"
	for archive in $images; do
		own_ctr images import --snapshotter "$snapshotter" "$archive"
	done
	if [ "$pause" != "$usual_pause" ]; then
		own_ctr images tag "$usual_pause" "$pause"
		own_ctr images rm "$usual_pause"
	fi
}

usual_pause=registry.k8s.io/pause:3.10.1

own_ctr() {
	if [ "$runtime $2" = '2.4 import' ]; then
		shift 2
		set -- images import --local "$@" # The transfer service unpacks only for overlayfs.
	fi
	"$containerd/ctr" --address "$socket" --namespace k8s.io "$@"
}

prepare_node
mkdir -p /var/log "${ca%/*}"
if [ "$product" != k3d ]; then
	add_users
	start_sshd
fi
case $runtime in
cri-o) install_podman ;;
docker) ;;
*) start_containerd ;;
esac
install_product
if [ -n "$system" ]; then
	rm -f /etc/os-release
	echo "PRETTY_NAME=\"$system\"" >/etc/os-release
fi
if [ "$without_perl" = true ]; then
	rm -f /usr/bin/perl
fi
touch /run/booted

if [ "$product" = kubeadm ]; then
	supervise kubelet run_kubeadm_kubelet &
	supervise kube-proxy run_kube_proxy "$kubernetes/kube-proxy" /etc/kubernetes/kubelet.conf &
else
	start_kubernetes
fi
wait
