//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/devload/devload/integration/lab/process"
)

// holdings prints the ID of each image that is named, and then the snapshots.
const holdings = `set -e
for image; do crictl inspecti --output go-template --template '{{.status.id}}' "$image"; echo; done
ctr --namespace=k8s.io snapshots ls`

// checkNode fails unless CRI resolves each name to its image, and the image is
// unpacked. CRI alone also lists images that cannot run.
func (r *rig) checkNode(ctx context.Context, node string, images []image) error {
	args := append([]string{"exec", node, "sh", "-c", holdings, "sh"}, namesOf(images)...)
	output, err := process.Output(r.lab.Engine.Docker(ctx, args...))
	if err != nil {
		return err
	}
	if err := checkHoldings(strings.Fields(output), images); err != nil || images[0].lastLine == "" {
		return err
	}
	return r.checkEdit(ctx, node, images[0])
}

// showEdit mounts a snapshot, and prints the last line of a file in it.
const showEdit = `set -e
ctr --namespace=k8s.io snapshots prepare edit "$0"
mkdir -p /run/edit
ctr --namespace=k8s.io snapshots mounts /run/edit edit | sh
tail -n 1 "/run/edit/$1"
umount /run/edit
ctr --namespace=k8s.io snapshots rm edit`

func (r *rig) checkEdit(ctx context.Context, node string, wanted image) error {
	show := r.lab.Engine.Docker(ctx, "exec", node, "sh", "-c", showEdit, wanted.topSnapshot(), "app/"+editedFile)
	line, err := process.Output(show)
	if err == nil && line != wanted.lastLine {
		return fmt.Errorf("the edited file of %s ends with %q, want %q", wanted.name, line, wanted.lastLine)
	}
	return err
}

func checkHoldings(words []string, images []image) error {
	if len(words) < len(images) {
		return fmt.Errorf("the node answered %q for %d images", words, len(images))
	}
	for i, wanted := range images {
		if words[i] != wanted.id.String() {
			return fmt.Errorf("%s is %s, want %s", wanted.name, words[i], wanted.id)
		}
		if !slices.Contains(words[len(images):], wanted.topSnapshot()) {
			return fmt.Errorf("%s is not unpacked", wanted.name)
		}
	}
	return nil
}

func namesOf(images []image) []string {
	names := make([]string, len(images))
	for i, one := range images {
		names[i] = one.name
	}
	return names
}

// systemPrefix starts the names of the images that kubeadm needs.
const systemPrefix = "registry.k8s.io/"

// anchor is the reference base as the nodes name it. It keeps the layers there between cases.
const anchor = "docker.io/" + lowerImage

// keepBase puts the reference base on the lab's nodes, unless they have it. It
// uses kind, which leaves the blobs too, as they are on the nodes of its users.
func (r *rig) keepBase(ctx context.Context) error {
	err := onEach(r.lab.Cluster.Nodes, func(node string) error {
		return r.docker(ctx, "exec", node, "crictl", "inspecti", anchor)
	})
	if err == nil {
		return nil
	}
	r.log.Printf("%s: loading the base", r.current)
	if _, err := r.kindLoader().load(ctx, lowerImage); err != nil {
		return err
	}
	return r.sweepNodes(ctx)
}

// sweepNodes leaves the lab's nodes with Kubernetes' own images and the anchor.
func (r *rig) sweepNodes(ctx context.Context) error {
	return onEach(r.lab.Cluster.Nodes, func(node string) error {
		return r.removeImages(ctx, node, func(name string) bool { return name != anchor })
	})
}

// emptyNodes removes all but Kubernetes' own images, and waits until the layers of loaded are gone.
func (r *rig) emptyNodes(ctx context.Context, nodes []string, loaded image) error {
	return onEach(nodes, func(node string) error {
		return process.Retry(ctx, time.Minute, func() error {
			if err := r.removeImages(ctx, node, func(string) bool { return true }); err != nil {
				return err
			}
			// Every other layer is a child of the lowest, and so goes first.
			snapshots, err := r.ctr(ctx, node, "snapshots", "ls")
			if slices.Contains(snapshots, loaded.diffIDs[0].String()) {
				return errors.New("the image's lowest layer is still unpacked")
			}
			return err
		})
	})
}

// removeImages spares Kubernetes' own. `crictl rmi` would not do:
// it misses the import-DATE record that `kind load` leaves, which keeps the layers.
func (r *rig) removeImages(ctx context.Context, node string, chosen func(name string) bool) error {
	names, err := r.ctr(ctx, node, "images", "ls", "--quiet")
	names = slices.DeleteFunc(names, func(name string) bool {
		return slices.Contains(r.ownImages, name) || !chosen(name)
	})
	if err != nil || len(names) == 0 {
		return err
	}
	_, err = r.ctr(ctx, node, append([]string{"images", "rm", "--sync"}, names...)...)
	return err
}

// systemImages returns every name of the images that Kubernetes itself runs on the lab's nodes.
func (r *rig) systemImages(ctx context.Context) ([]string, error) {
	var names []string
	for _, node := range r.lab.Cluster.Nodes {
		text, err := process.Output(r.lab.Engine.Docker(ctx, "exec", node, "crictl", "images", "--output=json"))
		if err != nil {
			return nil, err
		}
		var listed struct {
			Images []struct {
				ID                    string
				RepoTags, RepoDigests []string
			}
		}
		if err := json.Unmarshal([]byte(text), &listed); err != nil {
			return nil, fmt.Errorf("list the images of %s: %w", node, err)
		}
		for _, held := range listed.Images {
			isSystem := func(tag string) bool { return strings.HasPrefix(tag, systemPrefix) }
			if slices.ContainsFunc(held.RepoTags, isSystem) {
				names = slices.Concat(names, []string{held.ID}, held.RepoTags, held.RepoDigests)
			}
		}
	}
	return names, nil
}

// ctr returns the words that ctr prints on a node.
func (r *rig) ctr(ctx context.Context, node string, args ...string) ([]string, error) {
	command := append([]string{"exec", node, "ctr", "--namespace=k8s.io"}, args...)
	output, err := process.Output(r.lab.Engine.Docker(ctx, command...))
	return strings.Fields(output), err
}

func onEach(nodes []string, do func(node string) error) error {
	var group errgroup.Group
	for _, node := range nodes {
		group.Go(func() error {
			if err := do(node); err != nil {
				return fmt.Errorf("node %s: %w", node, err)
			}
			return nil
		})
	}
	return group.Wait()
}
