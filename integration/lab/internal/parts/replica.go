//go:build linux

package parts

import (
	"context"
	"path/filepath"

	"golang.org/x/sync/errgroup"
)

// MachineImage is a Debian server with sshd and sudo, and nothing of Kubernetes.
const MachineImage = "devload-lab/machine:12"

// Replica is what the nodes of replicas are made of. All of it is below Root,
// which a node mounts at the same path.
type Replica struct {
	Root         string
	MachineImage string            // Archive of [MachineImage].
	Images       map[string]string // Archives of pause and of kubeadm's control-plane/NAME.
	Containerd   map[string]string // By release: the folder of containerd, its shim and ctr.
	Kubernetes   string            // Folder of its programs, and of runc.
	CNI          string            // Folder of the plugins.
	Libc         string            // Folder that holds lib and lib64.
	Etcd         string
	Crictl       string
	Podman       string
}

// Replica fetches what replicas need beyond the parts given. The caller adds the containerd that is compiled.
func (c Cache) Replica(ctx context.Context, from Packaged) (*Replica, error) {
	found := &Replica{
		Root: c.Dir, Images: map[string]string{}, Kubernetes: from.Conda, Libc: from.Debian12,
		Etcd: filepath.Join(from.Debian13, "usr/bin/etcd"), Crictl: from.Crictl,
		Containerd: map[string]string{
			"1.6": filepath.Join(from.Debian12, "usr/bin"),
			"1.7": filepath.Join(from.Debian13, "usr/bin"),
		},
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		system, err := c.debianSystem(ctx, debian12,
			"iptables", "iproute2", "mount", "procps", "openssh-server", "sudo")
		if err != nil {
			return err
		}
		found.MachineImage, err = c.imageArchive(ctx, image{
			Name: MachineImage, Base: system, Config: imageConfig{Env: []string{searchPath}},
		})
		return err
	})
	group.Go(func() error {
		dir, err := c.debianPackages(ctx, debian12, "containernetworking-plugins")
		found.CNI = filepath.Join(dir, "usr/lib/cni")
		return err
	})
	group.Go(func() error {
		dir, err := c.condaPackages(ctx, "podman", "podman=5", "libsqlite") // The package omits this dependency.
		found.Podman = filepath.Join(dir, "podman")
		return err
	})
	group.Go(func() (err error) {
		for name, img := range preloadedImages(from) {
			found.Images[name], err = c.imageArchive(ctx, img)
			if err != nil {
				return err
			}
		}
		return nil
	})
	return found, group.Wait()
}
