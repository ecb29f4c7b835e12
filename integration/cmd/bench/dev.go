//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/devload/devload/integration/lab/process"
)

// A readiness probe would round both sides' times up to its period, so there is none.
const deploymentManifest = `apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s}
spec:
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec:
      terminationGracePeriodSeconds: 1
      containers: [{name: main, image: %[2]q, imagePullPolicy: Never, args: [":8080"]}]
`

// service is a Go project with a Deployment of one pod.
type service struct {
	*goProject

	name string
}

// dev times from saving a Go file until a pod of that edit is ready.
func (r *rig) dev(ctx context.Context) error {
	if err := r.keepBase(ctx); err != nil {
		return err
	}
	ours, err := r.newService(ctx, "dev-devload")
	if err != nil {
		return err
	}
	theirs, err := r.newService(ctx, "dev-kind")
	if err != nil {
		return err
	}
	// If the loop ends, so does this context, with what the loop printed.
	ctx = r.inBackground(ctx, func(ctx context.Context) *exec.Cmd { return ours.command(ctx, r.devload, "dev") })
	return r.compare(ctx, trial{situation: "A Go file saved, to a ready pod", targets: []target{timesAsFast(5)}},
		r.saving("`devload dev`", ours.deployed(0), func(context.Context) error { return nil }),
		r.saving(rollOutTitle, theirs.deployed(importLag), theirs.deployByHand))
}

func (r *rig) newService(ctx context.Context, name string) (service, error) {
	project, err := r.newGoProject("docker.io/bench/"+name+":dev", lowerImage)
	if err != nil {
		return service{}, err
	}
	return service{project, name}, r.deploy(ctx, name, fmt.Sprintf(deploymentManifest, name, project.image))
}

// deploy applies a Deployment, which lasts until the case ends.
func (r *rig) deploy(ctx context.Context, name, manifest string) error {
	r.afterCase(func(ctx context.Context) error { return r.undeploy(ctx, name) })
	return r.apply(ctx, manifest)
}

func (r *rig) apply(ctx context.Context, manifest string) error {
	apply := r.lab.Cluster.Kubectl(ctx, "apply", "--filename=-")
	apply.Stdin = strings.NewReader(manifest)
	return process.Run(apply)
}

func (r *rig) undeploy(ctx context.Context, name string) error {
	remove := r.lab.Cluster.Kubectl(ctx, "delete", "deployment", name, "--ignore-not-found", "--cascade=foreground")
	return process.Run(remove)
}

// deployed is a project with a Deployment of one pod.
type deployed struct {
	name string
	// save makes an edit, and returns what a pod of it prints.
	save       func() (mark string, _ error)
	checkNodes func(ctx context.Context) error
}

func (s service) deployed(lag time.Duration) deployed {
	return deployed{
		name: s.name,
		save: func() (string, error) {
			err := s.edit()
			return s.mark, err
		},
		checkNodes: func(ctx context.Context) error { return s.checkNodes(ctx, lag) },
	}
}

// saving is the side that saves an edit and then calls deploy. Its clock is stopped by the cluster, not by the tool.
func (r *rig) saving(title string, app deployed, deploy func(ctx context.Context) error) side {
	cluster := r.lab.Cluster
	return side{
		title:   title,
		prepare: func(context.Context) error { return nil },
		run: func(ctx context.Context) (sample, error) {
			pods, err := watchPods(ctx, cluster, app.name)
			if err != nil {
				return sample{}, err
			}
			defer pods.stop()
			saved := time.Now()
			mark, err := app.save()
			if err := errors.Join(err, deploy(ctx)); err != nil {
				return sample{}, err
			}
			ready, err := pods.awaitPrinting(ctx, mark)
			return sample{elapsed: ready.Sub(saved)}, err
		},
		check: func(ctx context.Context) error {
			// The next run must not pay for stopping this one's old pod.
			return errors.Join(app.checkNodes(ctx), awaitOnePod(ctx, cluster, app.name))
		},
	}
}

// deployByHand compiles outside Docker, with devload's flags and the same warm cache, which is faster than a RUN step.
func (s service) deployByHand(ctx context.Context) error {
	r := s.rig
	buildContext := filepath.Join(r.user.Home, s.name)
	build := s.command(ctx, "docker", "build", "--tag", s.image, "--file", "-", buildContext)
	build.Stdin = strings.NewReader(fmt.Sprintf(topDockerfile, lowerImage))
	for _, step := range []*exec.Cmd{
		s.command(ctx, "go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w",
			"-o", filepath.Join(buildContext, "app"), "."),
		build,
		s.command(ctx, "kind", "load", "docker-image", "--name", r.lab.Cluster.Name, s.image),
		s.command(ctx, "kubectl", "rollout", "restart", "deployment", s.name),
	} {
		if err := process.Run(step); err != nil {
			return err
		}
	}
	return nil
}
