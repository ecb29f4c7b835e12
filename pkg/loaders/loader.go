// Package loaders puts images on a cluster's nodes.
//
// A node gets only the layers that it lacks, and an image's name moves last, so a failure leaves the
// name on the image that it had. To build and load a project as the commands do, see package devload.
package loaders

import (
	"context"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/pkg/clients"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders/access"
	"github.com/devload/devload/pkg/loaders/internal/load"
	"github.com/devload/devload/pkg/loaders/publish"
	"github.com/devload/devload/pkg/loaders/target"
)

// Options are the settings of a load. The zero value loads every node by its best route.
type Options struct {
	Nodes []string   // Empty means all.
	Via   detect.Via // Empty means the first route that works.
	// Platforms replace each node's own. An image is loaded for the first of them that it has.
	Platforms []ocispec.Platform
	Pin       bool // Shields the names from the kubelet's collector. A pin stays with its name.
	DryRun    bool // Probe and plan, but write nothing.
	// NoDelta gives each node every blob that it lacks, so that it can export the image. By default a node gets
	// only the layers that it has not unpacked, or only their changed files.
	NoDelta bool
	// Allowed is asked before a cluster that is not on this machine is written to, and again
	// only if it was cancelled. Nil means no.
	Allowed   func(context.Context, *detect.Cluster) bool
	SSH       SSH
	Registry  Registry
	Wasm      Wasm
	Namespace string // For short-lived pods; empty means the context's.
	MayPrompt bool   // Lets sudo and ssh ask on the terminal.
	// StallTimeout is how long a node may make no progress; zero means a minute.
	StallTimeout time.Duration
	// Clients are the connections that a session of devload shares. Other callers leave it nil.
	Clients *clients.Clients
}

// SSH says how to log in to nodes. The zero value leaves it to the user's ssh configuration.
type SSH struct {
	User    string
	Targets map[string]string // Destinations, as ssh takes them, by node name.
}

// Registry has the settings of the registry route.
type Registry struct {
	// Push and Pull are HOST[:PORT][/PREFIX], for this machine and for pods. With no
	// Push, the cluster's registry is found. With no Pull, it is the cluster's name for Push.
	Push, Pull string
	CA         []byte // As PEM.
	PlainHTTP  bool   // Allows it beyond loopback.
	// Fallback lets a load use the registry when a node is out of reach, though that changes the image's name.
	Fallback bool
}

// Wasm has the settings for WebAssembly images.
type Wasm struct {
	RuntimeClass string // Picks among a node's wasm runtimes.
	// Format replaces the packaging that suits the node, and loads nodes that have no wasm runtime too.
	Format          image.WasmFormat
	KrustletDataDir string // Empty means where krustlet's variable or file says, or its default.
}

func (o Options) internal() load.Options {
	return load.Options{
		Access: access.Options{
			Nodes:           o.Nodes,
			Via:             o.Via,
			Allowed:         o.Allowed,
			SSH:             access.SSH(o.SSH),
			KrustletDataDir: o.Wasm.KrustletDataDir,
			Namespace:       o.Namespace,
			MayPrompt:       o.MayPrompt,
			StallTimeout:    o.StallTimeout,
		},
		Platforms: o.Platforms,
		Pin:       o.Pin,
		DryRun:    o.DryRun,
		Delta:     !o.NoDelta,
		Registry:  publish.Registry(o.Registry),
		Wasm:      target.WasmOptions{RuntimeClass: o.Wasm.RuntimeClass, Format: o.Wasm.Format},
	}
}

// Loader keeps the connections to a cluster's nodes.
type Loader struct {
	loader *load.Loader
}

// Load puts images on the cluster's nodes. With a nil error, a pod can start from
// each image on every node that the report calls loaded or present.
func Load(ctx context.Context, cluster *detect.Cluster, images []*image.Image, options Options) (*Report, error) {
	loader, err := Connect(ctx, cluster, options)
	if err != nil {
		return nil, err
	}
	defer loader.Close()
	return loader.Load(ctx, images)
}

// Connect checks the options and starts to reach the nodes, without waiting for
// them. A node that cannot be reached shows as a failure in Load.
func Connect(ctx context.Context, cluster *detect.Cluster, options Options) (*Loader, error) {
	loader, err := load.Connect(ctx, cluster, options.Clients, options.internal())
	if err != nil {
		return nil, err
	}
	return &Loader{loader: loader}, nil
}

// Load is like the function Load. It may be called again, and from several goroutines. Up to four calls
// work on a node at once, and they take turns where they have the same name or would write the same layer.
// The report is never nil; one node's failure does not stop the others.
func (l *Loader) Load(ctx context.Context, images []*image.Image) (*Report, error) {
	entries, err := l.loader.Load(ctx, images)
	return reportOf(l.loader.Cluster.Detected, entries), err
}

// Connections are for devload's own commands, which also list and examine the nodes. They are no part of the API.
func (l *Loader) Connections() *access.Cluster { return l.loader.Cluster }

// MayWrite fails if the cluster is not on this machine and has not been allowed.
// Load checks that by itself; this is for what the caller writes through the API server.
func (l *Loader) MayWrite(ctx context.Context) error { return l.loader.Cluster.MayWrite(ctx) }

// Close ends the connections.
func (l *Loader) Close() { l.loader.Cluster.Close() }
