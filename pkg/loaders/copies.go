package loaders

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/internal/store"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders/internal/copier"
)

// copying is the copies of some jobs that are delivered together, and the helper containers that make them.
type copying struct {
	loader *Loader
	jobs   []*job // Those whose nodes can take copies.

	mu         sync.Mutex
	fromEngine map[*image.Variant]*engineSource
	started    []func() (*copier.Helper, error)
}

// engineSource is an image in the engine that has the lowest layers of a variant unpacked.
type engineSource struct {
	engine.Image
	// helper waits for the helper's start.
	helper func() (*copier.Helper, error)
}

func (l *Loader) newCopying(jobs []*job) *copying {
	c := &copying{loader: l, fromEngine: map[*image.Variant]*engineSource{}}
	for _, j := range jobs {
		j.copies = nil
		if !l.options.DryRun && j.whyNoCopies() == nil {
			c.jobs = append(c.jobs, j)
		}
	}
	// The first is the lead. It should not depend on which node has answered first.
	slices.SortFunc(c.jobs, func(a, b *job) int { return strings.Compare(a.node.Name, b.node.Name) })
	return c
}

// close waits until the helpers are gone.
func (c *copying) close() {
	var closing sync.WaitGroup
	defer closing.Wait()
	for _, await := range c.started {
		closing.Go(func() {
			if helper, err := await(); err == nil {
				helper.Close()
			}
		})
	}
}

// keepOnly forgets the jobs that have finished, whose connections may be in other hands by now.
func (c *copying) keepOnly(jobs []*job) {
	c.jobs = slices.DeleteFunc(c.jobs, func(j *job) bool { return !slices.Contains(jobs, j) })
}

// able returns the targets whose nodes can take copies.
func (c *copying) able(targets []*target) []*target {
	return slices.DeleteFunc(slices.Clone(targets), func(t *target) bool { return !slices.Contains(c.jobs, t.job) })
}

func (c *copying) engine(ctx context.Context) (*engine.Engine, error) {
	docker, err := c.loader.cluster.Clients.NodeEngine(ctx)
	if err == nil && !docker.OnThisMachine() {
		return nil, errors.New("the engine is on another machine")
	}
	return docker, err
}

// start begins to start a helper, and returns the function that waits for it. The image may be nil.
func (c *copying) start(ctx context.Context, held *engine.Image) func() (*copier.Helper, error) {
	options := copier.Options{Image: held}
	for _, j := range c.jobs {
		container, _ := j.conn.Container() // whyNoCopies has checked it.
		options.Nodes, options.RootMount = append(options.Nodes, container.Name), container.RootMount
	}
	await := sync.OnceValues(func() (*copier.Helper, error) {
		defer event.StartStep(ctx, "", "helper")()
		ctx, watch := c.loader.cluster.Watchdogs().Watch(ctx)
		defer watch.Stop()
		docker, err := c.engine(ctx)
		if err != nil {
			return nil, err
		}
		return copier.Start(ctx, docker, options)
	})
	go func() { _, _ = await() }() // close waits for it.
	c.mu.Lock()
	defer c.mu.Unlock()
	c.started = append(c.started, await)
	return await
}

// findInEngine returns the image in the nodes' engine that has the variant's layers. It is nil for another source.
func (c *copying) findInEngine(ctx context.Context, variant *image.Variant) (*engine.Image, error) {
	if variant.Holder == "" {
		return nil, nil
	}
	docker, err := c.engine(ctx)
	if err != nil {
		return nil, err
	}
	held, err := docker.Image(ctx, variant.Holder.String())
	if err != nil {
		return nil, errors.New("the nodes' engine does not have the image")
	}
	count := len(held.DiffIDs)
	if count == 0 || count > len(variant.DiffIDs) || !slices.Equal(held.DiffIDs, variant.DiffIDs[:count]) {
		return nil, errors.New("the engine has unpacked the image for another platform")
	}
	return &held, nil
}

// openEngine starts the helper that copies a variant from the engine, unless that has been tried.
func (c *copying) openEngine(ctx context.Context, variant *image.Variant) {
	if c.sourceOf(variant) != nil {
		return
	}
	held, err := c.findInEngine(ctx, variant)
	source := &engineSource{helper: func() (*copier.Helper, error) { return nil, err }}
	switch {
	case held != nil:
		source = &engineSource{Image: *held, helper: c.start(ctx, held)}
	case err == nil:
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.fromEngine[variant] = source
}

func (c *copying) sourceOf(variant *image.Variant) *engineSource {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.fromEngine[variant]
}

// helperOf returns the helper that copies a variant from the engine, or nil.
func (c *copying) helperOf(variant *image.Variant) *copier.Helper {
	source := c.sourceOf(variant)
	if source == nil {
		return nil
	}
	helper, _ := source.helper() // explain has the failure.
	return helper
}

// classicContent returns the content of an image in the classic store whose missing layers will all be copied.
// That spares the engine's export. It returns nil for any other image.
func (c *copying) classicContent(ctx context.Context, variant *image.Variant, targets []*target) *image.Content {
	isClassic := variant.UnpackedSize > 0 && variant.Holder == variant.ID
	if !isClassic || len(c.able(targets)) < len(targets) || slices.ContainsFunc(targets, (*target).mayGetDelta) {
		return nil
	}
	missing, size := missingLayers(targets), variant.UnpackedSize
	docker, err := c.engine(ctx)
	if err == nil && len(missing) < len(variant.DiffIDs) && copiesPayUnfetched(targets, size) {
		size, err = docker.TopLayersSize(ctx, variant.Holder, len(missing))
	}
	if err != nil || !copiesPayUnfetched(targets, size) {
		return nil
	}
	c.openEngine(ctx, variant)
	helper := c.helperOf(variant)
	if helper == nil || !helper.IsClassic() {
		return nil
	}
	return variant.WithoutLayers(helper.Classic())
}

// openEngines starts a helper for each image for which copies from the engine pay.
func (c *copying) openEngines(ctx context.Context, jobs []*job) {
	for variant, targets := range pendingByVariant(jobs) {
		able := c.able(targets)
		if copiesPay(able) {
			c.openEngine(ctx, variant)
		}
		if !copiesPay(targets) {
			continue
		}
		for _, t := range targets {
			if err := t.job.whyNoCopies(); err != nil {
				t.job.node.Detailf(ctx, "%s is not copied: %s", t.image.Name.Short(), err)
			}
		}
	}
}

// explain waits for the helpers, and says why an image cannot come from the engine.
func (c *copying) explain(ctx context.Context) {
	for variant, targets := range pendingByVariant(c.jobs) {
		if source := c.sourceOf(variant); source != nil {
			if _, err := source.helper(); err != nil {
				event.Detailf(ctx, "%s is not copied from the engine: %s", targets[0].image.Name.Short(), err)
			}
		}
	}
}

// copyFromEngine gives the jobs a copy of each missing layer that has no other way yet, and that a helper reaches.
func (c *copying) copyFromEngine(jobs []*job) {
	for _, j := range jobs {
		for _, t := range c.able(j.pending()) {
			helper := c.helperOf(t.variant)
			if helper == nil {
				continue
			}
			j.addCopies(t, len(c.sourceOf(t.variant).DiffIDs), func(position int, to string) store.Copy {
				return helper.FromEngine(position, to)
			})
		}
	}
}

// addCopies copies the target's lowest layers, as far as they are missing. That includes a layer that another image
// of the load would have brought, since a copy must not wait for a layer that is being sent.
func (j *job) addCopies(t *target, count int, copyOf func(position int, to string) store.Copy) {
	container, _ := j.conn.Container() // whyNoCopies has checked it.
	for position, chain := range t.wanted.Chains[:count] {
		if !j.before.Chains[chain] && !j.isCopied(chain) && !j.hasDeltaFor(chain) {
			j.copies = append(j.copies, copyOf(position, container.Name))
		}
	}
}

func (j *job) isCopied(chain digest.Digest) bool {
	return slices.ContainsFunc(j.copies, func(each store.Copy) bool { return each.Chain == chain })
}

func (j *job) hasDeltaFor(chain digest.Digest) bool {
	return slices.ContainsFunc(j.pending(), func(t *target) bool {
		_, hasDelta := t.deltas[slices.Index(t.wanted.Chains, chain)]
		return hasDelta
	})
}

// countCopies adds the copies of the target's missing layers to its report.
func (t *target) countCopies() {
	for _, position := range t.action.layers {
		if t.job.isCopied(t.wanted.Chains[position]) {
			t.report.LayersCopied++
			t.report.LayersPresent--
		}
	}
}
