# kind's configuration for a lab cluster. The nodes are appended.
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
featureGates:
  ImageVolume: true # It is on by default from Kubernetes 1.35.
networking:
  disableDefaultCNI: true
  kubeProxyMode: none
kubeadmConfigPatches:
  - |
    kind: ClusterConfiguration
    dns:
      disabled: true
    etcd:
      local:
        # kubeadm chooses etcd's flags by this tag.
        imageTag: 3.5.16-0
        extraArgs:
          unsafe-no-fsync: "true"
    # Without elections, a paused or starved control plane just carries on.
    controllerManager:
      extraArgs:
        leader-elect: "false"
    scheduler:
      extraArgs:
        leader-elect: "false"
  - |
    kind: KubeletConfiguration
    cgroupDriver: cgroupfs
nodes:
