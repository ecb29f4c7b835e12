//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/devload/devload/integration/lab/process"
)

// checkNodes fails unless CRI on every node resolves the side's name to its newest image.
func (r *rig) checkNodes(ctx context.Context, s *side) error {
	return r.onEachNode(func(node string) error {
		check := func() error {
			id, err := process.Output(r.lab.Engine.Docker(ctx, "exec", node,
				"crictl", "inspecti", "--output", "go-template", "--template", "{{.status.id}}", s.image))
			if err == nil && s.editsGo {
				id, err = r.printedBy(ctx, node, s.image)
			}
			if err == nil && id != s.id {
				return fmt.Errorf("%s is %s, want %s", s.image, id, s.id)
			}
			return err
		}
		if s.settle == 0 {
			return check()
		}
		return process.Retry(ctx, s.settle, check)
	})
}

// emptyNodes removes every image that the nodes did not start with, and waits
// until the workload's layers are gone. `crictl rmi` would not do: it misses the
// import-DATE record that `kind load` leaves, which keeps the layers.
func (r *rig) emptyNodes(ctx context.Context) error {
	return r.onEachNode(func(node string) error {
		return process.Retry(ctx, time.Minute, func() error {
			names, err := r.ctr(ctx, node, "images", "ls", "--quiet")
			if err != nil {
				return err
			}
			names = slices.DeleteFunc(names, func(name string) bool { return slices.Contains(r.ownImages, name) })
			if len(names) > 0 {
				if _, err := r.ctr(ctx, node, append([]string{"images", "rm", "--sync"}, names...)...); err != nil {
					return err
				}
			}
			// Every other layer of the workload is a child of this one, and so goes first.
			snapshots, err := r.ctr(ctx, node, "snapshots", "ls")
			if slices.Contains(snapshots, r.workload.lowestLayer) {
				return errors.New("the workload's lowest layer is still unpacked")
			}
			return err
		})
	})
}

// listImages returns the names of the images on any node.
func (r *rig) listImages(ctx context.Context) ([]string, error) {
	var all []string
	for _, node := range r.containers {
		names, err := r.ctr(ctx, node, "images", "ls", "--quiet")
		if err != nil {
			return nil, err
		}
		all = append(all, names...)
	}
	return all, nil
}

// ctr returns the words that ctr prints on a node.
func (r *rig) ctr(ctx context.Context, node string, args ...string) ([]string, error) {
	output, err := process.Output(r.lab.Engine.Docker(ctx, append([]string{"exec", node, "ctr", "--namespace=k8s.io"}, args...)...))
	return strings.Fields(output), err
}

func (r *rig) onEachNode(do func(node string) error) error {
	var group errgroup.Group
	for _, node := range r.containers {
		group.Go(func() error {
			if err := do(node); err != nil {
				return fmt.Errorf("node %s: %w", node, err)
			}
			return nil
		})
	}
	return group.Wait()
}
