#!/bin/sh
# Runs `kubeadm init` or `kubeadm join`, as the first argument says.
set -eu

token=abcdef.0123456789abcdef

init() {
	cat - /lab/kubelet.yaml <<EOF
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
bootstrapTokens: [{token: $token}]
nodeRegistration: {taints: []}
skipPhases: [preflight, addon]
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: $(kubeadm version --output short)
encryptionAlgorithm: ECDSA-P256
etcd:
  local:
    imageTag: 3.5.16-0
    extraArgs: [{name: unsafe-no-fsync, value: "true"}]
controllerManager:
  extraArgs: [{name: leader-elect, value: "false"}]
scheduler:
  extraArgs: [{name: leader-elect, value: "false"}]
---
EOF
}

join() {
	cat <<EOF
apiVersion: kubeadm.k8s.io/v1beta4
kind: JoinConfiguration
discovery:
  file: {kubeConfigPath: $KUBECONFIG}
  tlsBootstrapToken: $token
skipPhases: [preflight]
EOF
}

"$1" >/run/kubeadm.yaml
exec kubeadm "$1" --config /run/kubeadm.yaml
