//go:build linux

package parts

import (
	"context"
	"path/filepath"

	"golang.org/x/sync/errgroup"
)

const (
	kubernetesVersion = "1.34.3"
	mobyVersion       = "v2.0.0-beta.24" // Docker 29's engine, as its Go module is numbered.
)

// Packaged is what every lab needs. All of it comes compiled, except crictl.
type Packaged struct {
	Conda        string // Folder of Kubernetes, kind, runc, skopeo and Docker's client.
	Debian12     string // Unpacked Docker 20.10, containerd 1.6, a registry, catatonit and libc.
	Debian13     string // Unpacked Docker 26.1, containerd 1.7, etcd and busybox.
	DebianSystem string // Tar file of the nodes' operating system.
	Crictl       string // The program itself.
}

// Compiled holds the folders of the current releases, which no package has.
type Compiled struct {
	Docker     string
	Containerd string
	Kind       string
}

// Packaged fetches whatever the cache lacks, side by side.
func (c Cache) Packaged(ctx context.Context) (Packaged, error) {
	var found Packaged
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		found.Conda, err = c.condaPackages(ctx, "conda-packages",
			"kubernetes-server="+kubernetesVersion, "kubernetes-client="+kubernetesVersion, "kubernetes-kind=0.31.0",
			"docker-cli=29.5.2", "docker-buildx=0.34.1", "runc=1.4.1", "skopeo=1.22.0")
		return err
	})
	group.Go(func() (err error) {
		found.Debian12, err = c.debianPackages(ctx, debian12,
			"docker.io", "containerd", "docker-registry", "catatonit", "libc6")
		return err
	})
	group.Go(func() (err error) {
		found.Debian13, err = c.debianPackages(ctx, debian13,
			"docker.io", "containerd", "etcd-server", "busybox-static")
		return err
	})
	group.Go(func() (err error) {
		found.DebianSystem, err = c.debianSystem(ctx, debian12,
			"iptables", "iproute2", "mount", "procps", "runc", "containernetworking-plugins")
		return err
	})
	group.Go(func() error {
		dir, err := c.goPrograms(ctx, goModule{
			name: "crictl", path: "sigs.k8s.io/cri-tools", version: "v1.34.0", commands: []string{"cmd/crictl"},
		})
		found.Crictl = filepath.Join(dir, "crictl")
		return err
	})
	err := group.Wait()
	return found, err
}

// Tilt returns the program that runs the example of its custom_build.
func (c Cache) Tilt(ctx context.Context) (string, error) {
	dir, err := c.condaPackages(ctx, "tilt", "tilt=0.36.3")
	return filepath.Join(dir, "tilt"), err
}

// Ko returns the peer of the Go builders, in the benchmark and the tests.
func (c Cache) Ko(ctx context.Context) (string, error) {
	dir, err := c.condaPackages(ctx, "ko", "ko=0.18.1")
	return filepath.Join(dir, "ko"), err
}

// Compose returns Docker Compose, whose images the tests compare with devload's.
func (c Cache) Compose(ctx context.Context) (string, error) {
	dir, err := c.condaPackages(ctx, "compose", "docker-compose=5.5.1")
	return filepath.Join(dir, "docker-compose"), err
}

// Crane returns a program whose archives the tests load.
func (c Cache) Crane(ctx context.Context) (string, error) {
	dir, err := c.condaPackages(ctx, "crane", "crane=0.21.6")
	return filepath.Join(dir, "crane"), err
}

// Deployers returns the folder of helm and kustomize, which own the workloads in the tests of rollouts.
func (c Cache) Deployers(ctx context.Context) (string, error) {
	return c.condaPackages(ctx, "deployers", "kubernetes-helm=4.2.0", "kustomize=5.8.1")
}

// Node returns the program that the example of live sync runs on.
func (c Cache) Node(ctx context.Context) (string, error) {
	dir, err := c.condaPackages(ctx, "node", "nodejs=24.16.0")
	return filepath.Join(dir, "node"), err
}

// Compiled builds whatever the cache lacks. It goes one module at a time, so
// that each finds the packages they share already compiled.
func (c Cache) Compiled(ctx context.Context) (found Compiled, err error) {
	found.Kind, err = c.goPrograms(ctx, goModule{
		name: "kind", path: "sigs.k8s.io/kind", version: "v0.33.0", commands: []string{"."},
	})
	if err != nil {
		return found, err
	}
	found.Containerd, err = c.goPrograms(ctx, goModule{
		name: "containerd", path: "github.com/containerd/containerd/v2", version: "v2.4.2",
		commands: []string{"cmd/containerd", "cmd/containerd-shim-runc-v2", "cmd/ctr"},
	})
	if err != nil {
		return found, err
	}
	found.Docker, err = c.goPrograms(ctx, goModule{
		name: "docker", path: "github.com/moby/moby/v2", version: mobyVersion,
		commands: []string{"cmd/dockerd", "cmd/docker-proxy"},
		ldflags:  "-X github.com/moby/moby/v2/dockerversion.Version=29.0.0+moby." + mobyVersion,
		// Swarm, the cloud log drivers and cache stores, and signature checks.
		idle: []string{
			"github.com/moby/swarmkit/...", "go.etcd.io/etcd/...", "go.etcd.io/raft/...", "github.com/zmap/...",
			"github.com/cloudflare/cfssl/...", "github.com/container-storage-interface/...", "github.com/aws/...",
			"github.com/Azure/...", "cloud.google.com/...", "google.golang.org/api/...", "github.com/sigstore/...",
			"github.com/go-openapi/...", "github.com/google/certificate-transparency-go/...",
		},
	})
	return found, err
}
