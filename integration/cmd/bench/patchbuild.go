//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/integration/lab/process"
)

// The cases of this file are about patch builds, so they time the build too.

// treeProject is a tree with a Dockerfile, whose container prints the last line of the edited file.
type treeProject struct {
	tree
	rig         *rig
	name, image string
	lastLine    string
	isUnderDev  bool
}

// newTreeProject shares the tree's files, so each side has a Dockerfile of its own beside them.
func (r *rig) newTreeProject(edited tree, name string) (*treeProject, error) {
	p := &treeProject{tree: edited, rig: r, name: name, image: "docker.io/bench/" + name + ":dev"}
	dockerfile := treeDockerfile + `CMD ["sh", "-c", "tail -n1 /app/` + editedFile + `; exec sleep 9999"]` + "\n"
	project := fmt.Sprintf("images: [{name: %q, dockerfile: {context: %q, file: %q}}]",
		p.image, p.folder, p.dockerfile())
	return p, errors.Join(
		os.WriteFile(p.dockerfile(), []byte(dockerfile), 0o644), os.WriteFile(p.file(), []byte(project), 0o644))
}

func (p *treeProject) dockerfile() string {
	return filepath.Join(p.rig.user.Home, p.name+".Dockerfile")
}
func (p *treeProject) file() string { return filepath.Join(p.rig.user.Home, p.name+".yaml") }

func (p *treeProject) save() (err error) {
	p.lastLine, err = p.edit()
	return err
}

func (p *treeProject) buildAndLoadByHand(ctx context.Context) error {
	return p.rig.buildAndLoadByHand(ctx, p.image, "--file", p.dockerfile(), p.folder)
}

func (r *rig) buildAndLoadByHand(ctx context.Context, image string, buildArgs ...string) error {
	return r.runAll(ctx, append([]string{"docker", "build", "--tag", image}, buildArgs...),
		[]string{"kind", "load", "docker-image", "--name", r.lab.Cluster.Name, image})
}

func (p *treeProject) checkNodes(ctx context.Context, lag time.Duration) error {
	inspect := p.inspect
	if p.isUnderDev {
		inspect = p.rig.inspectOnNode
	}
	built, err := inspect(ctx, p.image)
	if err != nil {
		return err
	}
	built.lastLine = p.lastLine
	return onEach(p.rig.lab.Cluster.Nodes, func(node string) error {
		return within(ctx, lag, func() error { return p.rig.checkNode(ctx, node, []image{built}) })
	})
}

// inspectOnNode asks a node, because the engine does not get dev's patch builds.
func (r *rig) inspectOnNode(ctx context.Context, name string) (image, error) {
	lab := r.lab
	text, err := process.Output(lab.Engine.Docker(ctx, "exec", lab.Cluster.Nodes[0], "crictl", "inspecti", name))
	if err != nil {
		return image{}, err
	}
	var inspected struct {
		Status struct{ ID digest.Digest }
		Info   struct{ ImageSpec ocispec.Image }
	}
	err = json.Unmarshal([]byte(text), &inspected)
	return image{name: name, id: inspected.Status.ID, diffIDs: inspected.Info.ImageSpec.RootFS.DiffIDs}, err
}

func (p *treeProject) building(title string, lag time.Duration, work func(context.Context) error) side {
	return side{
		title:   title,
		prepare: func(context.Context) error { return p.save() },
		run:     func(ctx context.Context) (sample, error) { return timed(func() error { return work(ctx) }) },
		check:   func(ctx context.Context) error { return p.checkNodes(ctx, lag) },
	}
}

// twoTreeProjects gives each side a tree of its own, since a watcher would take the peer's edits for saves.
func (r *rig) twoTreeProjects(ctx context.Context) (ours, theirs *treeProject, _ error) {
	var projects []*treeProject
	for _, name := range []string{"tree-devload", "tree-kind"} {
		edited, err := r.newTreeIn(ctx, name)
		if err != nil {
			return nil, nil, err
		}
		project, err := r.newTreeProject(edited, name)
		if err != nil {
			return nil, nil, err
		}
		projects = append(projects, project)
	}
	return projects[0], projects[1], nil
}

func (r *rig) treePatch(ctx context.Context) error {
	ours, theirs, err := r.twoTreeProjects(ctx)
	if err != nil {
		return err
	}
	t := trial{situation: oneLineChanged + ", built and loaded", targets: []target{timesAsFast(30)}}
	peer := theirs.building(buildAndLoadTitle, importLag, theirs.buildAndLoadByHand)
	if r.baseline != "" {
		t, peer = t.besideBaseline(), theirs.patching(baselineTitle, r.baseline)
	}
	return r.compare(ctx, t, ours.patching("`devload build --patch && devload load`", r.devload), peer)
}

func (p *treeProject) patching(title, devload string) side {
	return p.building(title, 0, func(ctx context.Context) error {
		return p.rig.runAll(ctx,
			[]string{devload, "build", "--patch", "-f", p.file()}, []string{devload, "load", "-f", p.file()})
	})
}

func (r *rig) treeDev(ctx context.Context) error {
	ours, theirs, err := r.twoTreeProjects(ctx)
	if err != nil {
		return err
	}
	for _, each := range []*treeProject{ours, theirs} {
		manifest := strings.Replace(fmt.Sprintf(deploymentManifest, each.name, each.image), `, args: [":8080"]`, "", 1)
		if err := r.deploy(ctx, each.name, manifest); err != nil {
			return err
		}
	}
	ours.isUnderDev = true
	ctx = r.inBackground(ctx, func(ctx context.Context) *exec.Cmd {
		return r.asUser(ctx, r.devload, "dev", "-f", ours.file())
	})
	byHand := func(ctx context.Context) error {
		if err := theirs.buildAndLoadByHand(ctx); err != nil {
			return err
		}
		return r.runAll(ctx, []string{"kubectl", "rollout", "restart", "deployment", theirs.name})
	}
	t := trial{situation: oneLineChanged + ", to a ready pod", targets: []target{timesAsFast(15)}}
	return r.compare(ctx, t,
		r.saving("`devload dev`", ours.deployed(0), func(context.Context) error { return nil }),
		r.saving(rollOutTitle, theirs.deployed(importLag), byHand))
}

func (p *treeProject) deployed(lag time.Duration) deployed {
	return deployed{
		name: p.name,
		save: func() (string, error) {
			err := p.save()
			return p.lastLine, err
		},
		checkNodes: func(ctx context.Context) error { return p.checkNodes(ctx, lag) },
	}
}
