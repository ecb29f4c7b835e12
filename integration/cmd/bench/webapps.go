//go:build linux

package main

import (
	"context"
	"fmt"
	"time"

	"github.com/devload/devload/integration/lab/projects"
)

// The cases of this file edit one line of a real web service, which answers with its mark on a node port.

type webApp struct {
	*app
	address, manifest string
}

// twoWebApps returns devload's copy of a project and the peer's. Neither is deployed yet.
func (r *rig) twoWebApps(ctx context.Context, kind projects.Kind) (ours, theirs webApp, _ error) {
	const firstPort = 30180
	project, err := r.openProject(ctx, kind)
	if err != nil {
		return ours, theirs, err
	}
	ours, err = r.newWebApp(ctx, project, kind.Name+"-devload", firstPort)
	if err != nil {
		return ours, theirs, err
	}
	theirs, err = r.newWebApp(ctx, project, kind.Name+"-peer", firstPort+1)
	return ours, theirs, err
}

func (r *rig) newWebApp(ctx context.Context, project *projects.Project, name string, port int) (webApp, error) {
	node := r.lab.Cluster.Nodes[1]
	ip, err := r.addressOf(ctx, node)
	if err != nil {
		return webApp{}, err
	}
	a, err := r.newApp(project, name, localImage(name))
	address := fmt.Sprintf("http://%s:%d/", ip, port)
	a.namespace, a.deployment = "default", name
	a.awaitMark = func(ctx context.Context) (time.Time, error) {
		err := awaitAll(ctx, a.source.Mark, webService{name: name, address: address})
		return time.Now(), err
	}
	a.awaitRest = func(ctx context.Context) error { return awaitOnePod(ctx, r.lab.Cluster, name) }
	r.removeServicesAfterCase(name)
	return webApp{a, address, fmt.Sprintf(serviceManifest, name, a.image, node, port, name)}, err
}

func (r *rig) twoDeployedWebApps(ctx context.Context, kind projects.Kind) (ours, theirs webApp, _ error) {
	ours, theirs, err := r.twoWebApps(ctx, kind)
	if err != nil {
		return ours, theirs, err
	}
	return ours, theirs, r.apply(ctx, ours.manifest+theirs.manifest)
}

func builtAndLoaded(kind projects.Kind, title string) func(*rig, context.Context) error {
	return func(r *rig, ctx context.Context) error {
		ours, theirs, err := r.twoDeployedWebApps(ctx, kind)
		if err != nil {
			return err
		}
		t := trial{situation: "One line of " + title + ", built and loaded", targets: []target{timesAsFast(5)}}
		peer := theirs.building(buildAndLoadTitle, theirs.buildAndLoadByHand)
		return r.compare(ctx, t, ours.buildingByDevload(), peer)
	}
}

func (r *rig) rustDev(ctx context.Context) error {
	ours, theirs, err := r.twoDeployedWebApps(ctx, projects.Rust)
	if err != nil {
		return err
	}
	ctx, err = ours.startDev(ctx)
	if err != nil {
		return err
	}
	if err := theirs.startOn(ctx, ours.app); err != nil {
		return err
	}
	peer := theirs.saving(rollOutTitle, theirs.buildAndLoadByHand, theirs.restart)
	peer.isWarm = true // Its Dockerfile has no step before the COPY that an earlier build could have cached.
	t := trial{
		situation: "One line of Rust, to the new answer", maxRounds: fewRounds, targets: []target{timesAsFast(8)},
	}
	return r.compare(ctx, t, ours.saving("`devload dev`"), peer)
}

func (r *rig) fastAPISync(ctx context.Context) error {
	ours, theirs, err := r.twoWebApps(ctx, projects.FastAPI)
	if err != nil {
		return err
	}
	asSite := func(a webApp) *site {
		return &site{
			workspace: a.workspace, name: a.name, image: a.image, address: a.address, manifest: a.manifest,
			first: a.source.Mark, save: a.source.Edit,
			liveUpdate: "fall_back_on('requirements.txt'), sync('.', '/app')",
		}
	}
	t := trial{situation: "One line of FastAPI, synced, to the new answer", targets: []target{noSlower}}
	return r.syncAgainstTilt(ctx, t, asSite(ours), asSite(theirs))
}
