# shellcheck shell=sh disable=SC2154 # The lab writes the settings.
# Kubernetes as plain processes, on the nodes that kubeadm does not set up.

start_kubernetes() {
	await /lab/kubeconfig
	cp /lab/ca.crt "$ca"
	if $has_control_plane; then
		supervise etcd "$etcd" --data-dir /var/lib/etcd --unsafe-no-fsync --heartbeat-interval 10 --election-timeout 100 &
		supervise kube-apiserver "$kubernetes/kube-apiserver" --etcd-servers http://127.0.0.1:2379 \
			--service-cluster-ip-range 10.96.0.0/16 --authorization-mode RBAC --allow-privileged \
			--client-ca-file /lab/ca.crt --tls-cert-file /lab/admin.crt --tls-private-key-file /lab/admin.key \
			--kubelet-client-certificate /lab/admin.crt --kubelet-client-key /lab/admin.key \
			--kubelet-preferred-address-types InternalIP --service-account-issuer https://kubernetes.default.svc \
			--service-account-key-file /lab/admin.key --service-account-signing-key-file /lab/admin.key &
	fi
	await /lab/registered # Clients that start before the API server back off for seconds.
	if $has_control_plane; then
		set -- --kubeconfig /lab/kubeconfig --leader-elect=false --secure-port 0
		supervise kube-controller-manager "$kubernetes/kube-controller-manager" "$@" --root-ca-file /lab/ca.crt &
		supervise kube-scheduler "$kubernetes/kube-scheduler" "$@" &
	fi
	if $has_kubelet; then
		cat /lab/kubelet.yaml - >/run/kubelet.yaml <<EOF
containerRuntimeEndpoint: unix://$socket
authentication: {x509: {clientCAFile: /lab/ca.crt}}
EOF
		version=$("$kubernetes/kubelet" --version)
		supervise kubelet "$kubernetes/kubelet" --config /run/kubelet.yaml --kubeconfig /lab/kubeconfig \
			--root-dir "$kubelet_root" "--version=${version#Kubernetes }$version_suffix" &
		if has_iptables; then
			supervise kube-proxy run_kube_proxy "$kubernetes/kube-proxy" /lab/kubeconfig &
		fi
	fi
}
