package loaders

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders/internal/upload"
)

// The registry route is one push for many nodes, and then a proof that each node can pull.
// It needs no access to a node, but it gives the image another name.

// audience is the nodes on which pods must be able to use one name for one image:
// its krustlet nodes, or all its other nodes. No one manifest serves both.
type audience struct {
	order    int
	krustlet bool
}

func (t *target) audience() audience { return audience{order: t.order, krustlet: t.isOnKrustlet()} }

// publish gives each pending target its status. It returns a group for each audience,
// which has the image's name in the registry if the registry was reached.
func (l *Loader) publish(ctx context.Context, targets []*target) []*group {
	for _, each := range targets {
		l.packageForRegistry(ctx, each)
	}
	groups := groupByAudience(pending(targets))
	if len(groups) == 0 {
		return nil
	}
	found, stop, err := l.reachRegistry(ctx)
	if err != nil {
		failAll(pending(targets), err)
		return groups
	}
	defer stop()
	known := &l.mounts
	if l.options.DryRun {
		known = &upload.Mounts{} // What a dry run only pretends to push must not count for a later load.
	}
	var pulling sync.WaitGroup
	for i, each := range groups {
		path := pathIn(found, each.report.Name)
		if i > 0 && groups[i-1].targets[0].order == each.targets[0].order {
			path += "-krustlet" // The image's other nodes have taken the plain path.
		}
		pushed, err := l.push(ctx, each, found, path, known)
		if err != nil {
			failAll(each.targets, err)
			continue
		}
		for _, t := range each.targets {
			proof := pull{loader: l, target: t, name: each.report.Name, ref: each.report.Ref, pushed: pushed}
			pulling.Go(func() { proof.conclude(ctx) })
		}
	}
	pulling.Wait()
	return groups
}

// packageForRegistry asks the node's store for its handlers only if the node has been reached anyway.
func (l *Loader) packageForRegistry(ctx context.Context, t *target) {
	if !t.needsPackaging() || !t.node.IsConnected() {
		l.packageWasm(ctx, t, nil)
		return
	}
	conn, err := t.node.Acquire(ctx)
	if err != nil {
		t.fail(err)
		return
	}
	defer conn.Release()
	l.packageWasm(ctx, t, conn.Store())
}

// groupByAudience returns the groups in the images' order, with an image's krustlet group last.
func groupByAudience(targets []*target) []*group {
	byAudience := map[audience][]*target{}
	var orders []int
	for _, each := range targets {
		byAudience[each.audience()] = append(byAudience[each.audience()], each)
		orders = append(orders, each.order)
	}
	slices.Sort(orders)
	var groups []*group
	for _, order := range slices.Compact(orders) {
		for _, krustlet := range []bool{false, true} {
			members := byAudience[audience{order, krustlet}]
			if len(members) > 0 {
				groups = append(groups, newGroup(members[0].image, members))
			}
		}
	}
	return groups
}

// push uploads a group's image to a path in the registry, and gives the group the name that the image has there.
func (l *Loader) push(
	ctx context.Context, g *group, to *detect.Registry, path string, known *upload.Mounts,
) (upload.Result, error) {
	defer event.StartStep(ctx, "", "push")()
	source := g.targets[0].image
	tags := tagsOf(source)
	name, err := pulledName(to.Pull, path, tags[len(tags)-1])
	if err != nil {
		return upload.Result{}, err
	}
	pushed, err := upload.Request{
		Repository: to.Push + "/" + path,
		Tags:       tags,
		Variants:   l.variantsFor(g.targets),
		Options:    l.options.Registry.clientOptions(),
		DryRun:     l.options.DryRun,
		Mounts:     known,
		OnProgress: reportProgress(ctx, "registry", g.targets[:1]),
	}.Run(ctx)
	if pushed.Reached {
		g.report.Source = source.Name
		g.report.Name = name
		g.report.Ref = image.Name(name.Repository() + ":" + source.Ref().Tag())
		g.report.BytesPushed = pushed.BytesPushed
	}
	return pushed, err
}

// tagsOf puts the image's own tag last, so that a failure leaves it where it was.
func tagsOf(source *image.Image) []string {
	ref, tag := source.Ref().Tag(), source.Name.Tag()
	if tag == "" || tag == ref {
		return []string{ref}
	}
	return []string{ref, tag}
}

// pulledName refuses a host that a runtime would mistake for the start of a Docker Hub repository.
func pulledName(host, path, tag string) (image.Name, error) {
	written := host + "/" + path + ":" + tag
	name, err := image.ParseName(written)
	if err != nil || string(name) != written {
		return "", problem.Usage.Errorf(
			"pods would not take %q for a registry; name it as HOST:PORT, or with a dot in it", host)
	}
	return name, nil
}

// variantsFor adds the platforms of the cluster's other nodes, which pull the same tags,
// unless the options name the platforms.
func (l *Loader) variantsFor(targets []*target) []*image.Variant {
	var variants []*image.Variant
	for _, each := range targets {
		variants = append(variants, each.variant)
	}
	source := targets[0].image
	if len(l.options.Platforms) > 0 || source.Wasm() != nil {
		return distinctVariants(variants)
	}
	for _, platform := range l.cluster.Detected.Platforms() {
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
