// Package publish is the registry route: one push for many nodes, and then a proof that each can pull.
// It needs no access to a node, but it gives the image another name.
package publish

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/registry"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders/access"
	"github.com/devload/devload/pkg/loaders/target"
)

// Registry says which registry to use, and how to speak to it.
type Registry struct {
	// Push and Pull are HOST[:PORT][/PREFIX], for this machine and for pods. With no
	// Push, the cluster's registry is found. With no Pull, it is the cluster's name for Push.
	Push, Pull string
	CA         []byte // As PEM.
	PlainHTTP  bool   // Allows it beyond loopback.
	// Fallback lets a load use the registry when a node is out of reach, though that changes the image's name.
	Fallback bool
}

func (r Registry) clientOptions() registry.Options {
	return registry.Options{CA: r.CA, PlainHTTP: r.PlainHTTP}
}

// Options are the settings of the registry route.
type Options struct {
	Registry Registry
	DryRun   bool
	Wasm     target.WasmOptions
	// OnlyTargets leaves out the platforms of the cluster's other nodes, though those pull the same tags.
	OnlyTargets bool
}

// Publisher takes images to one cluster through its registry. Its calls may overlap.
type Publisher struct {
	cluster *access.Cluster
	options Options
	mounts  mounts
}

// NewPublisher returns a Publisher for the cluster's nodes.
func NewPublisher(cluster *access.Cluster, options Options) *Publisher {
	return &Publisher{cluster: cluster, options: options}
}

// Group is the nodes on which pods must be able to use one name for one image:
// its krustlet nodes, or all its others. No one manifest serves both.
type Group struct {
	order    int
	krustlet bool
}

// GroupOf returns the group that a target is in.
func GroupOf(t *target.Target) Group { return Group{order: t.Order, krustlet: t.IsOnKrustlet()} }

// Publication is one image in the registry, for one group.
type Publication struct {
	Targets []*target.Target
	// Name and Ref are what pods call it. They are empty if the registry was not reached.
	Name, Ref   image.Name
	BytesPushed int64

	suffix   string // For its repository.
	uploaded uploaded
}

// Publish gives each pending target its outcome, and tells what the images are called in the registry.
func (p *Publisher) Publish(ctx context.Context, targets []*target.Target) []*Publication {
	for _, each := range targets {
		p.packageWasm(ctx, each)
	}
	publications := groupTargets(target.Pending(targets))
	if len(publications) == 0 {
		return nil
	}
	found, stop, err := p.reachRegistry(ctx)
	if err != nil {
		failAll(target.Pending(targets), err)
		return publications
	}
	defer stop()
	known := &p.mounts
	if p.options.DryRun {
		known = &mounts{} // What it only pretends to push must not count for a later load.
	}
	var pulling sync.WaitGroup
	for _, publication := range publications {
		if err := p.push(ctx, found, publication, known); err != nil {
			failAll(publication.Targets, err)
			continue
		}
		for _, each := range publication.Targets {
			pulling.Go(func() { p.conclude(ctx, publication, each) })
		}
	}
	pulling.Wait()
	return publications
}

func failAll(targets []*target.Target, err error) {
	for _, each := range targets {
		each.Fail(err)
	}
}

// packageWasm asks the node's store for its handlers if that has been reached anyway.
func (p *Publisher) packageWasm(ctx context.Context, t *target.Target) {
	if !t.NeedsPackaging() {
		return
	}
	if !t.Node.IsConnected() {
		t.Package(ctx, p.options.Wasm, nil)
		return
	}
	conn, err := t.Node.Acquire(ctx)
	if err != nil {
		t.Fail(err)
		return
	}
	defer conn.Release()
	t.Package(ctx, p.options.Wasm, conn.Store)
}

// groupTargets returns a publication for each group, in the images' order, and an image's krustlet group last.
func groupTargets(targets []*target.Target) []*Publication {
	byGroup := map[Group][]*target.Target{}
	var orders []int
	for _, each := range targets {
		byGroup[GroupOf(each)] = append(byGroup[GroupOf(each)], each)
		orders = append(orders, each.Order)
	}
	slices.Sort(orders)
	var publications []*Publication
	for _, order := range slices.Compact(orders) {
		others := byGroup[Group{order: order}]
		krustlets := byGroup[Group{order: order, krustlet: true}]
		var suffix string
		if len(others) > 0 {
			publications = append(publications, &Publication{Targets: others})
			suffix = "-krustlet"
		}
		if len(krustlets) > 0 {
			publications = append(publications, &Publication{Targets: krustlets, suffix: suffix})
		}
	}
	return publications
}

func (p *Publisher) push(ctx context.Context, to *detect.Registry, publication *Publication, known *mounts) error {
	defer event.StartStep(ctx, "", "push")()
	source := publication.Targets[0].Image
	path := pathIn(to, source.Name) + publication.suffix
	tags := tagsOf(source)
	name, err := pulledName(to.Pull, path, tags[len(tags)-1])
	if err != nil {
		return err
	}
	publication.uploaded, err = upload{
		repository: to.Push + "/" + path,
		tags:       tags,
		variants:   p.variantsFor(publication.Targets),
		options:    p.options.Registry.clientOptions(),
		dryRun:     p.options.DryRun,
		mounts:     known,
		onProgress: func(sent, total int64) {
			event.Emit(ctx, event.Event{Kind: event.Progress, Node: "registry", Sent: sent, Total: total})
		},
	}.run(ctx)
	if publication.uploaded.reached {
		publication.Name = name
		publication.Ref = image.Name(name.Repository() + ":" + source.Ref().Tag())
	}
	publication.BytesPushed = publication.uploaded.bytesPushed
	return err
}

// tagsOf has the image's own tag last, so that a failure leaves it where it was.
func tagsOf(source *image.Image) []string {
	ref, tag := source.Ref().Tag(), source.Name.Tag()
	if tag == "" || tag == ref {
		return []string{ref}
	}
	return []string{ref, tag}
}

// pulledName refuses a host that a runtime would take for the start of a Docker Hub repository.
func pulledName(host, path, tag string) (image.Name, error) {
	written := host + "/" + path + ":" + tag
	name, err := image.ParseName(written)
	if err != nil || string(name) != written {
		return "", problem.Usage.Errorf(
			"pods would not take %q for a registry; name it as HOST:PORT, or with a dot in it", host)
	}
	return name, nil
}

func (p *Publisher) variantsFor(targets []*target.Target) []*image.Variant {
	var variants []*image.Variant
	for _, each := range targets {
		variants = append(variants, each.Variant)
	}
	source := targets[0].Image
	if p.options.OnlyTargets || source.Wasm() != nil {
		return distinctVariants(variants)
	}
	for _, platform := range p.cluster.Detected.Platforms() {
		if variant, err := source.For(platform); err == nil {
			variants = append(variants, variant)
		}
	}
	return distinctVariants(variants)
}

func distinctVariants(variants []*image.Variant) []*image.Variant {
	slices.SortFunc(variants, func(a, b *image.Variant) int { return cmp.Compare(a.ID, b.ID) })
	return slices.CompactFunc(variants, func(a, b *image.Variant) bool { return a.ID == b.ID })
}

// conclude gives a target its outcome, which only a pull by its node can tell.
func (p *Publisher) conclude(ctx context.Context, publication *Publication, t *target.Target) {
	pushed := publication.uploaded
	t.Outcome.LayersPresent = pushed.layers - pushed.layersPushed
	if p.options.DryRun {
		t.Outcome.BytesToSend = pushed.bytesToPush
		t.Skip(target.DryRunReason)
		return
	}
	t.Outcome.BytesSent = pushed.bytesPushed
	t.Outcome.LayersSent = pushed.layersPushed
	err := pull{Publication: publication, node: t.Node, outcome: &t.Outcome, ca: p.options.Registry.CA}.prove(ctx)
	switch {
	case err != nil:
		t.Fail(err)
	case pushed.changed:
		t.Succeed(target.Loaded)
	default:
		t.Succeed(target.Present)
	}
}

func hostOf(name image.Name) string {
	host, _, _ := strings.Cut(string(name), "/")
	return host
}

// pathIn is the repository's path in a registry: its name without the host that it had.
func pathIn(to *detect.Registry, name image.Name) string {
	repository := name.Repository()
	for _, own := range []string{to.Pull, to.Push, "docker.io/library"} {
		if path, isInside := strings.CutPrefix(repository, own+"/"); isInside {
			return path
		}
	}
	_, path, _ := strings.Cut(repository, "/")
	return path
}
