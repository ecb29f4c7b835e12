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
		ours.saving("`devload dev`", 0, func(context.Context) error { return nil }),
		theirs.saving("`docker build`, `kind load`, `kubectl rollout`", importLag, theirs.deployByHand))
}

func (r *rig) newService(ctx context.Context, name string) (service, error) {
	project, err := r.newGoProject("docker.io/bench/"+name+":dev", lowerImage)
	if err != nil {
		return service{}, err
	}
	r.afterCase(func(ctx context.Context) error {
		remove := r.lab.Cluster.Kubectl(ctx, "delete", "deployment", name, "--ignore-not-found", "--cascade=foreground")
		return process.Run(remove)
	})
	apply := r.lab.Cluster.Kubectl(ctx, "apply", "--filename=-")
	apply.Stdin = strings.NewReader(fmt.Sprintf(deploymentManifest, name, project.image))
	return service{project, name}, process.Run(apply)
}

// saving is the side that saves an edit and then calls deploy. Its clock is stopped by the cluster, not by the tool.
func (s service) saving(title string, lag time.Duration, deploy func(ctx context.Context) error) side {
	cluster := s.rig.lab.Cluster
	return side{
		title:   title,
		prepare: func(context.Context) error { return nil },
		run: func(ctx context.Context) (sample, error) {
			pods, err := watchPods(ctx, cluster, s.name)
			if err != nil {
				return sample{}, err
			}
			defer pods.stop()
			saved := time.Now()
			if err := errors.Join(s.edit(), deploy(ctx)); err != nil {
				return sample{}, err
			}
			ready, err := pods.awaitPrinting(ctx, s.mark)
			return sample{elapsed: ready.Sub(saved)}, err
		},
		check: func(ctx context.Context) error {
			// The next run must not pay for stopping this one's old pod.
			return errors.Join(s.checkNodes(ctx, lag), awaitOnePod(ctx, cluster, s.name))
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
