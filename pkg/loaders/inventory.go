package loaders

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/noderuntime"
	"github.com/devload/devload/internal/problem"
	"github.com/devload/devload/internal/reach"
	"github.com/devload/devload/pkg/detect"
)

// Stored is one name on a node.
type Stored struct {
	Name      string
	ID        digest.Digest // Empty if the name stands for several platforms.
	Platforms string
	Size      int64     // Of its layers as they were packed.
	Loaded    time.Time // Known for content references.
	Ours      bool      // devload wrote it, and nobody has moved it since.
	Pinned    bool
}

// Inventory is the names on one node, or why they cannot be listed.
type Inventory struct {
	Node   string
	Images []Stored
	Err    error
}

// Inventories lists what each node holds.
func (l *Loader) Inventories(ctx context.Context) []Inventory {
	l.loading.Lock()
	defer l.loading.Unlock()
	all := make([]Inventory, len(l.nodes))
	l.eachNode(func(i int, n *node) {
		if all[i] = (Inventory{Node: n.Name, Err: n.connect(ctx)}); all[i].Err == nil {
			all[i].Images, all[i].Err = n.inventory(ctx)
		} else if n.Runtime == detect.KrustletRuntime {
			all[i].Err = nil // It gets its modules by registry, so none of them is devload's to remove.
		}
	})
	return all
}

func (n *node) inventory(ctx context.Context) (images []Stored, err error) {
	ctx, watch := n.loader.watch(ctx)
	defer watch.stop()
	var listed []noderuntime.Stored
	if lister, ok := n.runtime.(interface {
		Inventory(context.Context) ([]noderuntime.Stored, error)
	}); ok {
		listed, err = lister.Inventory(ctx)
	} else if _, err = n.withCtr(ctx); err == nil {
		listed, err = n.ctr.Inventory(ctx)
	}
	for _, each := range listed {
		images = append(images, Stored(each))
	}
	return images, err
}

// withCtr returns the node's ctr. A load through the local socket does without one, so then it starts a shell.
func (n *node) withCtr(ctx context.Context) (*noderuntime.Ctr, error) {
	if n.ctr != nil {
		return n.ctr, nil
	}
	if _, ok := n.runtime.(*noderuntime.Socket); !ok {
		return nil, fmt.Errorf("its runtime is %s, not containerd", n.Runtime)
	}
	opened, err := n.startShell(ctx, reach.Program("sh"), true)
	if err != nil {
		return nil, err
	}
	tools, err := opened.site.Tools()
	if err != nil {
		opened.Close()
		return nil, err
	}
	n.shell, n.ctr = opened, noderuntime.NewCtr(opened, tools)
	return n.ctr, nil
}

// Remove deletes names, by node. An image goes with its last name.
func (l *Loader) Remove(ctx context.Context, names map[string][]string) error {
	l.loading.Lock()
	defer l.loading.Unlock()
	failures := make([]error, len(l.nodes))
	l.eachNode(func(i int, n *node) {
		if len(names[n.Name]) == 0 {
			return
		}
		err := n.connect(ctx)
		if err == nil {
			ctx, watch := l.watch(ctx)
			defer watch.stop()
			watch.allow(time.Duration(len(names[n.Name])) * time.Second)
			err = n.runtime.Remove(ctx, names[n.Name])
		}
		if err != nil {
			failures[i] = fmt.Errorf("on %s: %w", n.Name, err)
		}
	})
	return problem.NodeFailed.Default(errors.Join(failures...))
}

// renew makes a build that is wanted again the newest, which a prune goes by.
func (j *job) renew(ctx context.Context, items []*item) {
	var refs []string
	for _, it := range items {
		if it.report.Status == Loaded && !it.writeRef || it.report.Status == Present && noderuntime.IsOneOff(it.name) {
			refs = append(refs, it.ref)
		}
	}
	if len(refs) == 0 || j.loader.options.DryRun {
		return
	}
	if stamper, ok := j.runtime.(noderuntime.Stamper); ok {
		ctx, watch := j.loader.watch(ctx)
		defer watch.stop()
		if err := stamper.Stamp(ctx, refs); err != nil {
			j.loader.emit(Event{Kind: Warning, Text: fmt.Sprintf("on %s, a prune may take this build for an older one: %s", j.Name, err)})
		}
	}
}

// pin shields the names that a load has settled on this node.
func (j *job) pin(ctx context.Context, items []*item) {
	items = slices.DeleteFunc(items, func(it *item) bool { return it.report.Status != Loaded && it.report.Status != Present })
	if !j.loader.options.Pin || j.loader.options.DryRun || len(items) == 0 || j.Runtime == detect.KrustletRuntime {
		return // Krustlet collects nothing.
	}
	ctx, watch := j.loader.watch(ctx)
	defer watch.stop()
	var names []string
	for _, it := range items {
		names = append(names, it.name)
	}
	ctr, err := j.withCtr(ctx)
	if err == nil {
		err = ctr.Pin(ctx, names)
	}
	for _, it := range items {
		if err != nil {
			it.report.fail(fmt.Errorf("the image is loaded, but cannot be pinned: %w; leave --pin out", err))
		}
	}
}
