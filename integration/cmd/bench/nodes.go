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
		return process.Retry(ctx, s.settle, func() error {
			id, err := process.Output(r.lab.Cluster.OnNode(ctx, node,
				"crictl", "inspecti", "--output", "go-template", "--template", "{{.status.id}}", s.image))
			if err == nil && id != s.id {
				return fmt.Errorf("%s is %s, want %s", s.image, id, s.id)
			}
			return err
		})
	})
}

// emptyNodes removes every version of the workload, and waits until its layers are gone.
func (r *rig) emptyNodes(ctx context.Context) error {
	return r.onEachNode(func(node string) error {
		list := func(command ...string) ([]string, error) {
			output, err := process.Output(r.lab.Cluster.OnNode(ctx, node, command...))
			return strings.Fields(output), err
		}
		return process.Retry(ctx, 2*time.Minute, func() error {
			ids, err := list("crictl", "images", "--quiet")
			if err != nil {
				return err
			}
			ids = slices.DeleteFunc(ids, func(id string) bool { return !slices.Contains(r.workload.ids, id) })
			if len(ids) > 0 {
				if _, err := list(append([]string{"crictl", "--timeout=1m", "rmi"}, ids...)...); err != nil {
					return err
				}
			}
			// Every other layer of the workload is a child of this one, and so goes first.
			snapshots, err := list("ctr", "--namespace=k8s.io", "snapshots", "ls")
			if slices.Contains(snapshots, r.workload.lowestLayer) {
				return errors.New("the workload's lowest layer is still unpacked")
			}
			return err
		})
	})
}

func (r *rig) onEachNode(do func(node string) error) error {
	var group errgroup.Group
	for _, node := range r.lab.Cluster.Nodes {
		group.Go(func() error {
			if err := do(node); err != nil {
				return fmt.Errorf("node %s: %w", node, err)
			}
			return nil
		})
	}
	return group.Wait()
}
