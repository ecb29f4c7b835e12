//go:build linux

package lab

import (
	"context"
	"fmt"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/devload/devload/integration/lab/internal/parts"
)

// Flavour chooses the releases that a lab is made of.
type Flavour string

const (
	// FlavourCurrent is Docker 29, kind 0.33 and containerd 2.4, all compiled.
	FlavourCurrent Flavour = "current"
	// FlavourPrebuilt is Docker 26.1, kind 0.31 and containerd 1.7, from packages.
	FlavourPrebuilt Flavour = "prebuilt"
)

// Parts are the paths of the cached files that a lab runs on.
type Parts struct {
	Programs      []string                   // What the lab puts on PATH.
	Engines       map[EngineVersion][]string // The folders of each engine's dockerd and containerd.
	MainEngine    EngineVersion
	BaseImage     string         // Archive of [BaseImage].
	NodeImage     string         // Archive of [NodeImage].
	RegistryImage string         // Archive of [RegistryImage].
	DebianSystem  string         // Tar file of a minimal Debian.
	Crun          string         // Folder of crun and WasmEdge. Only [FlavourCurrent] has it.
	Replica       *parts.Replica // Only [FlavourCurrent] has these.
}

// gatherParts makes whatever the flavour needs and the cache lacks. It has to
// happen beforehand: inside the lab no registry is in reach.
func gatherParts(ctx context.Context, cache parts.Cache, flavour Flavour) (Parts, error) {
	if flavour != FlavourCurrent && flavour != FlavourPrebuilt {
		return Parts{}, fmt.Errorf("unknown flavour %q; use %s or %s", flavour, FlavourCurrent, FlavourPrebuilt)
	}
	if err := cache.InstallHostPackages(ctx); err != nil {
		return Parts{}, err
	}
	var (
		packaged  parts.Packaged
		compiled  parts.Compiled
		replica   *parts.Replica
		crun      string
		tilt, ko  string
		crane     string
		compose   string
		deployers string
		node      string
	)
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		packaged, err = cache.Packaged(groupCtx)
		if err == nil && flavour == FlavourCurrent {
			replica, err = cache.Replica(groupCtx, packaged)
		}
		return err
	})
	if flavour == FlavourCurrent {
		group.Go(func() (err error) { compiled, err = cache.Compiled(groupCtx); return err })
		group.Go(func() (err error) { crun, err = cache.Crun(groupCtx); return err })
		group.Go(func() (err error) { tilt, err = cache.Tilt(groupCtx); return err })
		group.Go(func() (err error) { ko, err = cache.Ko(groupCtx); return err })
		group.Go(func() (err error) { compose, err = cache.Compose(groupCtx); return err })
		group.Go(func() (err error) { crane, err = cache.Crane(groupCtx); return err })
		group.Go(func() (err error) { deployers, err = cache.Deployers(groupCtx); return err })
		group.Go(func() (err error) { node, err = cache.Node(groupCtx); return err })
	}
	err := group.Wait()
	if err != nil {
		return Parts{}, err
	}

	found := Parts{
		Engines: map[EngineVersion][]string{
			Docker20: {filepath.Join(packaged.Debian12, "usr/sbin"), filepath.Join(packaged.Debian12, "usr/bin")},
			Docker26: {filepath.Join(packaged.Debian13, "usr/sbin"), filepath.Join(packaged.Debian13, "usr/bin")},
		},
		MainEngine:   Docker26,
		DebianSystem: packaged.DebianSystem,
		Crun:         crun,
	}
	containerd, kind := filepath.Join(packaged.Debian13, "usr/bin"), packaged.Conda
	if flavour == FlavourCurrent {
		found.Engines[Docker29] = []string{compiled.Docker, compiled.Containerd}
		found.MainEngine, containerd, kind = Docker29, compiled.Containerd, compiled.Kind
		found.Replica, replica.Containerd["2.4"] = replica, compiled.Containerd
	}
	found.Programs = []string{
		packaged.Crictl, filepath.Join(containerd, "ctr"), filepath.Join(kind, "kind"),
		filepath.Join(packaged.Debian12, "usr/bin/docker-registry"),
	}
	for _, name := range []string{"docker", "docker-buildx", "kubectl", "runc", "skopeo"} {
		found.Programs = append(found.Programs, filepath.Join(packaged.Conda, name))
	}
	if tilt != "" {
		found.Programs = append(found.Programs, tilt, ko, crane, compose, node,
			filepath.Join(deployers, "helm"), filepath.Join(deployers, "kustomize"))
	}
	found.BaseImage, err = cache.BaseImageArchive(ctx, packaged)
	if err != nil {
		return Parts{}, err
	}
	found.RegistryImage, err = cache.RegistryImageArchive(ctx, packaged)
	if err != nil {
		return Parts{}, err
	}
	found.NodeImage, err = cache.NodeImageArchive(ctx, packaged, containerd)
	return found, err
}
