# shellcheck shell=sh disable=SC2154 # The lab writes the settings.
# containerd's configuration, in the form that each product gives it.

configure_containerd() {
	case $product-$runtime in
	k0s-2.*)
		# k0s's pkg/component/worker/containerd/configurer.go leaves all else to drop-in files.
		mkdir -p /etc/k0s/containerd.d
		printf '%s\n' 'version = 3' "imports = ['/etc/k0s/containerd.d/*.toml']" >"$config"
		settings_of_version_3 >/etc/k0s/containerd.d/lab.toml
		;;
	k3s-2.* | k3d-2.*) settings_of_version_3 >"$config" ;;
	*) settings_of_version_2 >"$config" ;;
	esac
	case $product in
	k3s | k3d | rancher-desktop) printf '%s\n' '[grpc]' "  address = '$socket'" >>"$config" ;;
	esac
	if [ -n "$snapshot_root" ]; then
		printf '%s\n' "[plugins.'io.containerd.snapshotter.v1.overlayfs']" "  root_path = '$snapshot_root'" >>"$config"
	fi
}

settings_of_version_2() {
	cat <<END
version = 2

[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "$pause"
  tolerate_missing_hugepages_controller = true
  restrict_oom_score_adj = true

  [plugins."io.containerd.grpc.v1.cri".containerd]
    snapshotter = "$snapshotter"

  # Without this table, containerd 2 drops the snapshotter when it migrates these settings.
  [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
    runtime_type = "io.containerd.runc.v2"

  [plugins."io.containerd.grpc.v1.cri".cni]
    bin_dir = "$cni"
END
	hosts_setting io.containerd.grpc.v1.cri
}

settings_of_version_3() {
	cat <<END
version = 3

[plugins.'io.containerd.cri.v1.images']
  snapshotter = '$snapshotter'
  pinned_images.sandbox = '$pause'

[plugins.'io.containerd.cri.v1.runtime']
  tolerate_missing_hugepages_controller = true
  restrict_oom_score_adj = true
  cni.bin_dirs = ['$cni']
END
	hosts_setting io.containerd.cri.v1.images
}

hosts_setting() {
	if [ -n "$hosts_folder" ]; then
		printf '%s\n' "[plugins.'$1'.registry]" "  config_path = '$hosts_folder'"
	fi
}
