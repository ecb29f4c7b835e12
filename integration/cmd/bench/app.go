//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/devload/devload/integration/lab/process"
	"github.com/devload/devload/integration/lab/projects"
)

const (
	buildAndLoadTitle = "`docker build`, `kind load`"
	rollOutTitle      = buildAndLoadTitle + ", `kubectl rollout`"
)

// app is one side's copy of a real project. Each edit is random, so no timed step is in BuildKit's layer cache.
type app struct {
	*workspace
	source      *projects.Copy
	name, image string
	isPulled    bool // Only its pod's node gets the image.

	namespace, deployment string
	// awaitMark returns when a pod first showed the present mark.
	awaitMark func(ctx context.Context) (time.Time, error)
	// awaitRest keeps the next run from paying for the end of this one's rollout.
	awaitRest func(ctx context.Context) error
}

// openProject serves the project's mirror until the case ends, and gives the nodes its base as keepBase does.
func (r *rig) openProject(ctx context.Context, kind projects.Kind) (*projects.Project, error) {
	project, err := projects.Open(ctx, kind)
	if err != nil {
		return nil, err
	}
	r.afterCase(func(context.Context) error { return project.Close() })
	_, err = r.kindLoader().load(ctx, kind.FinalBase)
	return project, err
}

func (r *rig) newApp(project *projects.Project, name, image string) (*app, error) {
	a := &app{workspace: r.newWorkspace(name), name: name, image: image}
	source, err := project.Write(a.folder)
	a.source = source
	return a, errors.Join(err, a.write("devload.yaml", fmt.Sprintf("images: [{name: %q}]", image)))
}

func localImage(name string) string { return "docker.io/bench/" + name + ":dev" }

func (a *app) edit(context.Context) error { return a.source.Edit(rand.Text()) }

func (a *app) devloadCommand(verb string) []string {
	return []string{a.rig.devload, verb, "-f", filepath.Join(a.folder, "devload.yaml")}
}

func (a *app) dockerBuild() []string { return []string{"docker", "build", "--tag", a.image, a.folder} }

func (a *app) buildAndLoad(ctx context.Context) error {
	return a.rig.runAll(ctx, a.devloadCommand("build"), a.devloadCommand("load"))
}

func (a *app) buildAndLoadByHand(ctx context.Context) error {
	return a.rig.buildAndLoadByHand(ctx, a.image, a.folder)
}

func (a *app) rollout(ctx context.Context, verb string) error {
	return a.rig.runAll(ctx, []string{"kubectl", "rollout", verb, "-n", a.namespace, "deployment", a.deployment})
}

func (a *app) restart(ctx context.Context) error { return a.rollout(ctx, "restart") }

// startDev returns once the first build runs. The context that it returns ends with devload's error.
func (a *app) startDev(ctx context.Context) (context.Context, error) {
	ctx = a.startTool(ctx, process.Run, a.rig.devload, "dev", "--namespace", a.namespace)
	return ctx, a.awaitRunning(ctx)
}

// startOn gives a slow peer its first pod without a build: the nodes give the other side's image this one's name too.
func (a *app) startOn(ctx context.Context, other *app) error {
	err := onEach(a.rig.lab.Cluster.Nodes, func(node string) error {
		_, err := a.rig.ctr(ctx, node, "images", "tag", "--force", other.image, a.image)
		return err
	})
	if err != nil {
		return err
	}
	if err := a.source.Edit(other.source.Mark); err != nil {
		return err
	}
	return a.restartAndCheck(ctx)
}

func (a *app) restartAndCheck(ctx context.Context) error {
	if err := a.restart(ctx); err != nil {
		return err
	}
	return a.awaitRunning(ctx)
}

// awaitRunning fails unless a pod shows the mark, and all nodes have one image under the pod's name for it.
func (a *app) awaitRunning(ctx context.Context) error {
	if _, err := a.awaitMark(ctx); err != nil {
		return err
	}
	if err := a.awaitRest(ctx); err != nil || a.isPulled {
		return err
	}
	r := a.rig
	return within(ctx, importLag, func() error {
		loaded, err := r.inspectOnNode(ctx, a.image)
		if err != nil {
			return err
		}
		return onEach(r.lab.Cluster.Nodes, func(node string) error {
			return errors.Join(r.checkNode(ctx, node, []image{loaded}), r.removeImportRecords(ctx, node))
		})
	})
}

// building is the side that times work after an edit. The rollout that proves its result is not timed.
func (a *app) building(title string, work func(context.Context) error) side {
	return side{
		title: title, prepare: a.edit, check: a.restartAndCheck,
		run: func(ctx context.Context) (sample, error) { return timed(func() error { return work(ctx) }) },
	}
}

func (a *app) buildingByDevload() side {
	return a.building("`devload build && devload load`", a.buildAndLoad)
}

// saving is the side that times a save and the steps, until a pod shows the edit.
func (a *app) saving(title string, steps ...func(context.Context) error) side {
	return side{
		title: title, check: a.awaitRunning,
		prepare: func(context.Context) error { return nil },
		run: func(ctx context.Context) (sample, error) {
			saved := time.Now()
			for _, step := range slices.Insert(steps, 0, a.edit) {
				if err := step(ctx); err != nil {
					return sample{}, err
				}
			}
			shown, err := a.awaitMark(ctx)
			return sample{elapsed: shown.Sub(saved)}, err
		},
	}
}
