# shellcheck shell=sh disable=SC2154 # The lab writes the settings.
# The users, sshd and programs of a replica's node.

add_users() {
	groupadd --gid "$engine_group" docker
	groupadd microk8s
	for user in admin careful guest member newcomer; do
		case $user in
		member | newcomer) groups=docker,microk8s ;;
		*) groups=docker ;;
		esac
		useradd --create-home --shell /bin/bash --password '*' --groups "$groups" "$user"
	done
	echo "careful:$password" | chpasswd
	printf '%s\n' 'admin ALL=(ALL) NOPASSWD: ALL' 'careful ALL=(ALL) ALL' >/etc/sudoers.d/lab
}

start_sshd() {
	mkdir /run/sshd
	cp "$keys/user.pub" /etc/ssh/authorized_keys
	cat >/etc/ssh/sshd_config <<EOF
HostKey $keys/host
AuthorizedKeysFile /etc/ssh/authorized_keys
AuthenticationMethods publickey
PermitRootLogin no
EOF
	supervise sshd /usr/sbin/sshd -D -e &
}

install_podman() {
	mkdir -p /etc/containers
	echo '{"default": [{"type": "insecureAcceptAnything"}]}' >/etc/containers/policy.json
	printf '%s\n' '[engine]' 'cgroup_manager = "cgroupfs"' 'events_logger = "none"' >/etc/containers/containers.conf
	printf '%s\n' '#!/bin/sh' "PATH=${podman%/*}:$kubernetes:\$PATH exec podman \"\$@\"" >/usr/bin/podman
	chmod 755 /usr/bin/podman
}

install_k3s() {
	install /lab/k3s.sh /usr/local/bin/k3s
	chmod 700 "${ca%/*}"
}

install_product() {
	case $product in
	kubeadm)
		ln -s "$kubernetes/kubeadm" "$kubernetes/kubelet" "$kubernetes/kubectl" /usr/bin
		echo "runtime-endpoint: unix://$socket" >/etc/crictl.yaml
		;;
	k3s | colima)
		install_k3s
		# k3s's install.sh links each of these programs unless it is on PATH.
		for program in ctr crictl; do
			command -v "$program" >/dev/null || ln -s k3s "/usr/local/bin/$program"
		done
		;;
	rancher-desktop)
		install_k3s # Its assets/scripts/install-k3s links neither ctr nor crictl.
		;;
	k3d)
		# k3s's scripts/build makes these links, and its package/Dockerfile puts them in /bin.
		install /lab/k3s-image.sh /bin/k3s
		ln -s k3s /bin/ctr
		ln -s k3s /bin/crictl
		echo "runtime-endpoint: unix://$socket" >"$CRI_CONFIG_FILE"
		;;
	k0s)
		install /lab/k0s.sh /usr/local/bin/k0s
		;;
	microk8s)
		cp "$config" "${config%.toml}-template.toml"
		install -D /lab/microk8s.sh /snap/bin/microk8s
		chgrp -R microk8s "$socket" "${ca%/*}" "${config%/*}"
		chmod -R o-rwx "${ca%/*}" "${config%/*}"
		;;
	esac
}
