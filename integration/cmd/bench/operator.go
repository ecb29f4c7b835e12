//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/process"
	"github.com/devload/devload/integration/lab/projects"
)

// The cases of this file edit one line of the reconciler in kubebuilder's scaffold.

// operatorOverlay changes only names, so that the sides' operators can run in one cluster.
const operatorOverlay = `resources: [../default]
namespace: %[1]s
nameSuffix: -%[1]s
images: [{name: controller, newName: %[2]q, newTag: %[3]q}]
`

// The scaffold's own sample lacks the spec that its schema requires.
const guestbook = "{apiVersion: webapp.example.com/v1, kind: Guestbook, metadata: {name: sample}, spec: {}}"

// ourOperator is the same in each case, so that a later one finds the caches that an earlier one has filled.
const ourOperator = "operator-devload"

// newOperator deploys a copy of the scaffold, whose pod waits for a first image.
func (r *rig) newOperator(ctx context.Context, project *projects.Project, name, image string) (*app, error) {
	a, err := r.newApp(project, name, image)
	colon := strings.LastIndexByte(image, ':')
	overlay := fmt.Sprintf(operatorOverlay, name, image[:colon], image[colon+1:])
	if err := errors.Join(err, a.write("config/bench/kustomization.yaml", overlay)); err != nil {
		return nil, err
	}
	a.namespace, a.deployment = name, "operator-controller-manager-"+name
	a.awaitMark = func(ctx context.Context) (time.Time, error) { return r.awaitLogged(ctx, name, a.source.Mark) }
	a.awaitRest = func(ctx context.Context) error { return a.rollout(ctx, "status") }

	manifests := "--kustomize=" + filepath.Join(a.folder, "config/bench")
	r.afterCase(func(ctx context.Context) error {
		return process.Run(r.lab.Cluster.Kubectl(ctx, "delete", manifests, "--ignore-not-found"))
	})
	if err := process.Run(r.lab.Cluster.Kubectl(ctx, "apply", manifests)); err != nil {
		return nil, err
	}
	// The API server takes a moment to serve a new kind.
	return a, process.Retry(ctx, time.Minute, func() error { return r.apply(ctx, guestbook) })
}

// awaitLogged returns the time that the node gave the first line with the mark.
// So it can ask seldom, and leave the cores to the build.
func (r *rig) awaitLogged(ctx context.Context, namespace, mark string) (time.Time, error) {
	ctx, cancel := context.WithTimeout(ctx, podPatience)
	defer cancel()
	var failure error
	for ; ctx.Err() == nil; time.Sleep(2 * time.Second) {
		var logs string
		logs, failure = process.Output(r.lab.Cluster.Kubectl(ctx, "logs", "--namespace", namespace,
			"--selector=control-plane=controller-manager", "--timestamps", "--tail=-1", "--ignore-errors"))
		for line := range strings.Lines(logs) {
			if stamp, text, _ := strings.Cut(line, " "); strings.Contains(text, mark) {
				return time.Parse(time.RFC3339Nano, stamp)
			}
		}
	}
	return time.Time{}, errors.Join(fmt.Errorf("%s was never logged: %w", mark, context.Cause(ctx)), failure)
}

func (r *rig) openOperator(ctx context.Context) (*projects.Project, *app, error) {
	project, err := r.openProject(ctx, projects.Operator)
	if err != nil {
		return nil, nil, err
	}
	ours, err := r.newOperator(ctx, project, ourOperator, localImage(ourOperator))
	return project, ours, err
}

// operatorTrial has few rounds, since the scaffold's own Dockerfile takes minutes for each.
func operatorTrial(situation string, targets ...target) trial {
	return trial{situation: situation, maxRounds: fewRounds, targets: targets}
}

func (r *rig) operator(ctx context.Context) error {
	project, ours, err := r.openOperator(ctx)
	if err != nil {
		return err
	}
	t := operatorTrial("One line of an operator, built and loaded", timesAsFast(15))
	samples, err := r.takeTurns(ctx, t, ours.buildingByDevload())
	if err != nil {
		return err
	}
	plain, err := r.plainOperatorRuns(ctx, project, ours)
	if err != nil {
		return err
	}
	r.report(r.rowOf(t, samples[0], buildAndLoadTitle, plain.loaded))
	return nil
}

func (r *rig) operatorDev(ctx context.Context) error {
	const situation = "One line of an operator, to its first reconcile"
	project, ours, err := r.openOperator(ctx)
	if err != nil {
		return err
	}
	ctx, err = ours.startDev(ctx)
	if err != nil {
		return err
	}
	tuned, err := r.tunedOperator(ctx, project)
	if err != nil {
		return err
	}
	t := operatorTrial(situation, timesAsFast(3))
	samples, err := r.takeTurns(ctx, t, ours.saving("`devload dev`"), tuned)
	if err != nil {
		return err
	}
	plain, err := r.plainOperatorRuns(ctx, project, ours)
	if err != nil {
		return err
	}
	r.report(r.rowOf(operatorTrial(situation, timesAsFast(12)), samples[0], rollOutTitle, plain.reconciled))
	r.report(r.rowOf(t, samples[0], tuned.title, samples[1]))
	return nil
}

// plainRuns are the runs of `docker build`, `kind load` and a rollout, each timed to two points.
type plainRuns struct{ loaded, reconciled []sample }

func (r *rig) plainOperatorRuns(ctx context.Context, project *projects.Project, ours *app) (*plainRuns, error) {
	if r.plainOperator != nil {
		return r.plainOperator, nil
	}
	const name = "operator-plain"
	a, err := r.newOperator(ctx, project, name, localImage(name))
	if err != nil {
		return nil, err
	}
	if err := errors.Join(a.cacheFirstSteps(ctx), a.startOn(ctx, ours)); err != nil {
		return nil, err
	}
	var runs plainRuns
	peer := a.saving(rollOutTitle, func(ctx context.Context) error {
		taken, err := timed(func() error { return a.buildAndLoadByHand(ctx) })
		runs.loaded = append(runs.loaded, taken)
		return err
	}, a.restart)
	peer.isWarm = true
	samples, err := r.takeTurns(ctx, operatorTrial(""), peer)
	if err != nil {
		return nil, err
	}
	runs.reconciled, r.plainOperator = samples[0], &runs
	return &runs, nil
}

// cacheFirstSteps builds the steps that an edit leaves cached, and spares the compile of a whole untimed run.
func (a *app) cacheFirstSteps(ctx context.Context) error {
	dockerfile, err := os.ReadFile(filepath.Join(a.folder, "Dockerfile"))
	if err != nil {
		return err
	}
	steps, _, _ := strings.Cut(string(dockerfile), "COPY . .")
	return a.rig.workload.buildx(ctx, a.image, steps, "--output=type=cacheonly", a.folder)
}

// tunedOperator is the side of a user who has added cache mounts and a local registry.
func (r *rig) tunedOperator(ctx context.Context, project *projects.Project) (side, error) {
	const (
		name = "operator-tuned"
		// The IDs keep these caches apart from devload's.
		mounts = "RUN --mount=type=cache,id=tuned-modules,target=/go/pkg/mod " +
			"--mount=type=cache,id=tuned-build,target=/root/.cache/go-build "
	)
	if err := r.startRegistry(ctx); err != nil {
		return side{}, err
	}
	// With the tag latest, each new pod pulls.
	a, err := r.newOperator(ctx, project, name, registryHost+"/bench/"+name+":latest")
	if err != nil {
		return side{}, err
	}
	a.isPulled = true
	buildAndPush := func(ctx context.Context) error {
		return r.runAll(ctx, a.dockerBuild(), []string{"docker", "push", a.image})
	}
	return a.saving("Cache mounts, `docker build`, `docker push`, `kubectl rollout`", buildAndPush, a.restart),
		errors.Join(
			a.source.Replace("Dockerfile", "RUN go mod download", mounts+"go mod download"),
			a.source.Replace("Dockerfile", "RUN CGO_ENABLED=0", mounts+"CGO_ENABLED=0"),
			a.source.Replace("Dockerfile", "go build -a", "go build"))
}

func (r *rig) operatorFirst(ctx context.Context) error {
	project, ours, err := r.openOperator(ctx)
	if err != nil {
		return err
	}
	const name = "operator-docker"
	theirs, err := r.newOperator(ctx, project, name, localImage(name))
	if err != nil {
		return err
	}
	t := operatorTrial("The first build of an operator", timesAsLong(1.05))
	t.cold = true
	return r.compare(ctx, t, ours.buildingFirst("`devload build`", project, ours.devloadCommand("build")),
		theirs.buildingFirst("`docker build`", project, theirs.dockerBuild()))
}

// buildingFirst is the side that builds with an empty cache folder, in a new engine that has only the base images.
func (a *app) buildingFirst(title string, project *projects.Project, command []string) side {
	r := a.rig
	cache := filepath.Join(r.user.Home, "first-cache")
	var engine *lab.Engine
	first := a.building(title, func(ctx context.Context) error {
		env := []string{"env", "DOCKER_HOST=" + engine.Host, "XDG_CACHE_HOME=" + cache}
		return r.runAll(ctx, append(env, command...))
	})
	first.prepare = func(ctx context.Context) error {
		started, err := r.lab.StartEngine(ctx, lab.EngineOptions{})
		if err != nil {
			return err
		}
		engine = started
		r.afterCase(func(context.Context) error { return started.Stop() })
		return errors.Join(project.LoadBases(ctx, engine), os.RemoveAll(cache), a.edit(ctx))
	}
	first.check = func(ctx context.Context) error {
		if _, err := r.devloadFrom(engine.Host).load(ctx, a.image); err != nil {
			return err
		}
		return errors.Join(engine.Stop(), a.restartAndCheck(ctx))
	}
	return first
}
