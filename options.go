package devload

import (
	"io"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/session"
	"github.com/devload/devload/internal/workload/rollout"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/loaders"
	"github.com/devload/devload/pkg/loaders/access"
)

// Options are the settings of a call. The zero value means the project in the current folder,
// and every node of its context.
type Options struct {
	Kubeconfig string // Empty means KUBECONFIG, or ~/.kube/config.
	Context    string // Empty means the one that the project's file names, or else the current one.
	// Cluster, such as "kind/dev" or "k3d/dev", finds the nodes through the engine. It excludes the two above.
	Cluster string
	// NodeEngine is the address or Docker context of the engine that runs the nodes. Empty means the images' engine.
	NodeEngine string
	// Wait is how long to wait for a cluster that is still starting.
	Wait time.Duration
	// AllowedContexts may be written to in this call, though their clusters are not on this machine.
	AllowedContexts []string

	// File is devload's, skaffold's, compose's or bake's, or a Dockerfile.
	// Empty means whatever describes the current folder, or else the nearest one above it.
	File      string
	Profiles  []string // The profiles to turn on in skaffold's or compose's file.
	BuildArgs map[string]string
	Jobs      int // The most builds at once. Zero means one for each processor, but at least four.
	// Platforms replace the nodes' own.
	Platforms []ocispec.Platform

	// Offline takes registry:// sources and preloads from what is on this machine, and asks no registry.
	Offline bool
	// CacheSize is the most bytes of fetched images to keep, and zero turns that cache off.
	// Nil leaves it to the user's configuration.
	CacheSize *int64

	Nodes    []string   // Empty means all.
	Via      detect.Via // Empty means the first route that works.
	Pin      bool       // Shields the images from the kubelet's collector.
	DryRun   bool       // Reports what would be sent, and writes nothing to the nodes.
	NoDelta  bool       // Gives each node every blob, so that it can export the image.
	NoCopy   bool       // Sends the layers that would be copied, and starts no helper container.
	SSH      SSH
	Registry loaders.Registry
	Wasm     access.Wasm
	// StallTimeout is how long a node may make no progress. Zero means a minute.
	StallTimeout time.Duration

	// Rollout moves the workloads to the loaded images and waits for their pods. Empty leaves them alone.
	Rollout       Rollout
	Namespace     string // For workloads and short-lived pods. Empty means the project's or the context's.
	AllNamespaces bool   // Takes the workloads from every namespace.

	// Log gets the builders' output and the warnings. Writes never overlap. Nil drops them.
	Log io.Writer
	// OnEvent, if set, gets progress, messages and results as they happen. Calls never overlap,
	// and the work waits for each to return.
	OnEvent func(event.Event)
}

// SSH says how to log in to nodes. The zero value leaves it to the user's configuration.
type SSH struct{ User string }

// Rollout is how workloads get a new image.
type Rollout string

// The kinds of rollout.
const (
	RolloutSetImage = Rollout(rollout.SetImage) // They are changed to name the image's content reference.
	RolloutRestart  = Rollout(rollout.Restart)  // They keep their tag, and their pods are replaced.
)

func (o Options) check() error {
	if o.Rollout != "" && o.Rollout != RolloutSetImage && o.Rollout != RolloutRestart {
		return problem.Usage.Errorf("Options.Rollout is %q, and must be RolloutSetImage or RolloutRestart", o.Rollout)
	}
	return nil
}

func (o Options) forSession() session.Options {
	return session.Options{
		Target: detect.Options{
			Kubeconfig: o.Kubeconfig, Context: o.Context, Cluster: o.Cluster, NodeEngine: o.NodeEngine,
		},
		Wait:            o.Wait,
		AllowedContexts: o.AllowedContexts,
		Namespace:       o.Namespace,
		AllNamespaces:   o.AllNamespaces,
		File:            o.File,
		Profiles:        o.Profiles,
		Offline:         o.Offline,
		CacheSize:       o.CacheSize,
		Load: loaders.Options{
			Options: access.Options{
				Nodes:        o.Nodes,
				Via:          o.Via,
				SSH:          access.SSH{User: o.SSH.User},
				Wasm:         o.Wasm,
				StallTimeout: o.StallTimeout,
			},
			Platforms: o.Platforms,
			Pin:       o.Pin,
			DryRun:    o.DryRun,
			NoDelta:   o.NoDelta,
			NoCopy:    o.NoCopy,
			Registry:  o.Registry,
		},
		Rollout: rollout.Mode(o.Rollout),
	}
}
