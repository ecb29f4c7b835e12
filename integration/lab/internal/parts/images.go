//go:build linux

package parts

import (
	"context"
	_ "embed"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/devload/devload/integration/lab/process"
)

// Names of the images that the lab provides.
const (
	BaseImage = "busybox:1.37"
	NodeImage = "devload-lab/node:v" + kubernetesVersion

	pauseImage = "registry.k8s.io/pause:3.10.1"  // As in node/containerd.toml.
	etcdImage  = "registry.k8s.io/etcd:3.5.16-0" // As in the cluster's configuration.

	searchPath = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
)

// InitLibrary holds the shell functions of a node's first process.
//
//go:embed node/init.sh
var InitLibrary string

var (
	//go:embed node/boot.sh
	bootScript string
	//go:embed node/containerd.toml
	containerdConfig string
	//go:embed node/crun.sh
	crunScript string
	//go:embed node/crictl.yaml
	crictlConfig string
	//go:embed node/storage.yaml
	storageManifest string
)

// BaseImageArchive returns the archive of [BaseImage].
func (c Cache) BaseImageArchive(ctx context.Context, from Packaged) (string, error) {
	files, err := busyboxFiles(ctx, from)
	if err != nil {
		return "", err
	}
	return c.imageArchive(ctx, image{
		Name: BaseImage, Files: files, Config: imageConfig{Env: []string{searchPath}, Cmd: []string{"sh"}},
	})
}

func busyboxFiles(ctx context.Context, from Packaged) ([]file, error) {
	busybox := filepath.Join(from.Debian13, "usr/bin/busybox")
	applets, err := process.Output(exec.CommandContext(ctx, busybox, "--list"))
	if err != nil {
		return nil, err
	}
	files := []file{
		{Path: "bin/busybox", Mode: 0o755, From: busybox},
		{
			Path: "etc/passwd", Mode: 0o644,
			Text: "root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/:/bin/false\n",
		},
		{Path: "etc/group", Mode: 0o644, Text: "root:x:0:\nnobody:x:65534:\n"},
		{Path: "root/", Mode: 0o700},
		{Path: "tmp/", Mode: 0o1777},
	}
	for applet := range strings.FieldsSeq(applets) {
		if applet != "busybox" {
			files = append(files, file{Path: "bin/" + applet, Mode: 0o777, Link: "busybox"})
		}
	}
	return files, nil
}

// NodeImageArchive returns the archive of [NodeImage], with the containerd, shim
// and ctr of the folder containerd.
func (c Cache) NodeImageArchive(ctx context.Context, from Packaged, containerd string) (string, error) {
	files := []file{
		{Path: "usr/local/bin/boot", Mode: 0o755, Text: bootScript},
		{Path: "usr/local/lib/init.sh", Mode: 0o644, Text: InitLibrary},
		{Path: "etc/containerd/config.toml", Mode: 0o644, Text: containerdConfig},
		{Path: "usr/local/bin/crun", Mode: 0o755, Text: crunScript},
		{Path: "etc/crictl.yaml", Mode: 0o644, Text: crictlConfig},
		{Path: "etc/kubernetes/manifests/", Mode: 0o755},
		{Path: "kind/manifests/default-storage.yaml", Mode: 0o644, Text: storageManifest},
		{Path: "kind/version", Mode: 0o644, Text: "v" + kubernetesVersion},
		program(from.Crictl),
	}
	for _, name := range []string{"kubeadm", "kubelet", "kube-proxy", "kubectl"} {
		files = append(files, program(filepath.Join(from.Conda, name)))
	}
	for _, name := range []string{"containerd", "containerd-shim-runc-v2", "ctr"} {
		files = append(files, program(filepath.Join(containerd, name)))
	}
	for path, img := range preloadedImages(from) {
		archive, err := c.imageArchive(ctx, img)
		if err != nil {
			return "", err
		}
		files = append(files, file{Path: "kind/images/" + path + ".tar", Mode: 0o644, From: archive})
	}
	slices.SortFunc(files, func(a, b file) int { return strings.Compare(a.Path, b.Path) }) // For a stable cache key.
	return c.imageArchive(ctx, image{
		Name: NodeImage, Base: from.DebianSystem, Files: files,
		Config: imageConfig{Env: []string{searchPath}, Entrypoint: []string{"/usr/local/bin/boot"}},
	})
}

// preloadedImages returns the images that kubeadm would pull, by where the boot
// script looks for them.
func preloadedImages(from Packaged) map[string]image {
	images := map[string]image{
		"pause": {
			Name:   pauseImage,
			Files:  []file{{Path: "pause", Mode: 0o755, From: filepath.Join(from.Debian12, "usr/bin/catatonit")}},
			Config: imageConfig{User: "65535:65535", Entrypoint: []string{"/pause", "-P"}},
		},
		"control-plane/etcd": serverImage(from, etcdImage, filepath.Join(from.Debian13, "usr/bin/etcd")),
	}
	for _, name := range []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler"} {
		reference := "registry.k8s.io/" + name + ":v" + kubernetesVersion
		images["control-plane/"+name] = serverImage(from, reference, filepath.Join(from.Conda, name))
	}
	return images
}

// serverImage holds one dynamically linked program and the C library.
func serverImage(from Packaged, name, server string) image {
	files := append([]file{program(server), {Path: "tmp/", Mode: 0o1777}}, libcFiles(from)...)
	return image{Name: name, Files: files, Config: imageConfig{Env: []string{searchPath}}}
}

func libcFiles(from Packaged) []file {
	const libraries = "lib/x86_64-linux-gnu/"
	files := []file{{Path: "lib64/ld-linux-x86-64.so.2", Mode: 0o777, Link: "/" + libraries + "ld-linux-x86-64.so.2"}}
	for _, library := range []string{
		"ld-linux-x86-64.so.2", "libc.so.6", "libdl.so.2", "libpthread.so.0", "libresolv.so.2",
	} {
		files = append(files, file{
			Path: libraries + library, Mode: 0o755, From: filepath.Join(from.Debian12, libraries, library),
		})
	}
	return files
}

func program(source string) file {
	return file{Path: "usr/local/bin/" + filepath.Base(source), Mode: 0o755, From: source}
}
