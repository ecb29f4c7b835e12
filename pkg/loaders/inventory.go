package loaders

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/driver/noderuntime"
	reach "github.com/devload/devload/internal/driver/shell"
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
	Node    string
	Runtime detect.Runtime
	Images  []Stored
	Err     error
}

// Inventories lists what each node holds.
func (l *Loader) Inventories(ctx context.Context) []Inventory {
	l.loading.Lock()
	defer l.loading.Unlock()
	all := make([]Inventory, len(l.nodes))
	l.eachNode(func(i int, n *node) {
		if all[i] = (Inventory{Node: n.Name, Runtime: n.Runtime, Err: n.connect(ctx)}); all[i].Err == nil {
			all[i].Images, all[i].Err = n.inventory(ctx)
			n.listed = slices.Clone(all[i].Images)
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

// withCtr returns the node's ctr. A load through containerd's API does without one, so it may have to be found first.
func (n *node) withCtr(ctx context.Context) (*noderuntime.Ctr, error) {
	if n.ctr == nil {
		if err := n.openLocalCtr(ctx); err != nil {
			return nil, err
		}
	}
	return n.ctr, n.ctr.Connect(ctx, n.note)
}

// openLocalCtr starts the shell that the local socket did without.
func (n *node) openLocalCtr(ctx context.Context) error {
	if _, ok := n.runtime.(*noderuntime.Socket); !ok {
		return fmt.Errorf("its runtime is %s, not containerd", n.Runtime)
	}
	opened, err := n.startShell(ctx, reach.Program("sh"), true)
	if err != nil {
		return err
	}
	tools, err := opened.site.Tools()
	if err != nil {
		opened.Close()
		return err
	}
	n.shell, n.ctr = opened, noderuntime.NewCtr(opened, tools)
	return nil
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
