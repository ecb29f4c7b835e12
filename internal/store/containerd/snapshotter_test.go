package containerd

import "testing"

// pluginListing has the form that ctr 2.4 prints.
const pluginListing = `Type:          io.containerd.snapshotter.v1
ID:            native
Platforms:     linux/amd64
Exports:       
               root      /data/io.containerd.snapshotter.v1.overlayfs
                         
Type:          io.containerd.snapshotter.v1
ID:            overlayfs
Exports:       
               root      /data/my snapshots
                         
Type:          io.containerd.snapshotter.v1
ID:            stargz
Exports:       
               address     /run/containerd-stargz-grpc/containerd-stargz-grpc.sock
               root        /var/lib/containerd-stargz-grpc/
                         
Type:          io.containerd.snapshotter.v1
ID:            fuse-overlayfs
                         
Type:          io.containerd.snapshotter.v1
ID:            zfs
Error:         
               Code:        Unknown
               Message:     skip plugin
                         
Type:          io.containerd.grpc.v1
ID:            cri
`

func TestSnapshotterOfCRIsFolder(t *testing.T) {
	plugins := parsePlugins(pluginListing)
	for folder, want := range map[string]string{
		"/data/io.containerd.snapshotter.v1.overlayfs":                    "native",
		"/data/my snapshots":                                              "overlayfs",
		"/var/lib/containerd-stargz-grpc/":                                "stargz",
		"/var/lib/containerd/io.containerd.snapshotter.v1.fuse-overlayfs": "fuse-overlayfs",
		"/var/lib/containerd/io.containerd.snapshotter.v1.zfs":            "",
		"": "",
	} {
		if got := snapshotterAt(folder, plugins); got != want {
			t.Errorf("the snapshotter of %q is %q, want %q", folder, got, want)
		}
	}
	if !servesCRI(plugins) || servesCRI(plugins[:4]) {
		t.Errorf("CRI is the last of %v", plugins)
	}
}
