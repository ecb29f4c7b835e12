//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/process"
)

// The cases of this file time a save until a server in the pod gives the new text. The server reads its file for each
// request and is on the node's network, so that neither a restart nor a tunnel is timed.

const siteManifest = `apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s}
spec:
  strategy: {type: Recreate}
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec:
      nodeName: %[3]s
      hostNetwork: true
      terminationGracePeriodSeconds: 0
      containers: [{name: main, image: %[2]q, command: [httpd, -f, -p, "%[4]d", -h, /app]}]
`

const (
	pollPause = 10 * time.Millisecond
	// restPause lets a tool finish what follows a save, as a person's next edit would.
	restPause = 3 * time.Second
)

// site is a folder of pages, with a Deployment that serves them.
type site struct {
	*workspace
	name, image string
	address     string
	manifest    string
	first       string // What it serves before any save.
	save        func(text string) error
	liveUpdate  string // Tilt's rules.
}

func (r *rig) newSite(ctx context.Context, name string, port, files int) (*site, error) {
	node := r.lab.Cluster.Nodes[1]
	ip, err := r.addressOf(ctx, node)
	if err != nil {
		return nil, err
	}
	s := &site{
		workspace: r.newWorkspace(name), name: name, image: "docker.io/bench/" + name + ":dev",
		address: fmt.Sprintf("http://%s:%d/page.txt", ip, port), first: firstPage, liveUpdate: "sync('www', '/app')",
	}
	s.save = func(text string) error { return s.write("www/page.txt", text) }
	s.manifest = fmt.Sprintf(siteManifest, name, s.image, node, port)
	for number := range files {
		name := fmt.Sprintf("www/%d/%d/%d.txt", number/1000, number/10%100, number%10)
		if err := s.write(name, rand.Text()); err != nil {
			return nil, err
		}
	}
	return s, errors.Join(
		s.save(s.first), s.write("Dockerfile", "FROM "+lab.BaseImage+"\nCOPY www /app\n"),
		s.write("devload.yaml", fmt.Sprintf("images: [{name: %q}]", s.image)))
}

// start returns once the tool has the first text served, by a container that it leaves alone.
func (s *site) start(ctx context.Context, program string, args ...string) (context.Context, error) {
	ctx = s.startTool(ctx, process.Run, program, args...)
	if err := awaitText(ctx, s.address, s.first, time.Second); err != nil {
		return ctx, err
	}
	return ctx, process.Retry(ctx, podPatience, func() error { return s.checkSettled(ctx) })
}

// checkSettled takes a few seconds, since a tool may replace the first pod just after that has begun to serve.
func (s *site) checkSettled(ctx context.Context) error {
	before, err := s.container(ctx)
	time.Sleep(2 * restPause)
	if err := errors.Join(err, awaitText(ctx, s.address, s.first, time.Second)); err != nil {
		return err
	}
	return s.checkContainer(ctx, before)
}

func (s *site) checkContainer(ctx context.Context, before string) error {
	after, err := s.container(ctx)
	if err == nil && (after != before || after == "") {
		err = fmt.Errorf("the container %q has become %q", before, after)
	}
	return err
}

func (s *site) startDevload(ctx context.Context, devload string) (context.Context, error) {
	if err := s.rig.deploy(ctx, s.name, s.manifest); err != nil {
		return ctx, err
	}
	return s.start(ctx, devload, "dev", "--sync", "--nodes", s.rig.lab.Cluster.Nodes[1])
}

func (s *site) startTilt(ctx context.Context) (context.Context, error) {
	s.rig.afterCase(func(ctx context.Context) error { return s.rig.undeploy(ctx, s.name) })
	tiltfile := fmt.Sprintf("docker_build('bench/%s', '.', live_update=[%s])\nk8s_yaml('app.yaml')\n",
		s.name, s.liveUpdate)
	if err := errors.Join(s.write("Tiltfile", tiltfile), s.write("app.yaml", s.manifest)); err != nil {
		return ctx, err
	}
	return s.start(ctx, "tilt", "up", "--stream", "--port", "0")
}

func (s *site) container(ctx context.Context) (string, error) {
	return process.Output(s.rig.lab.Cluster.Kubectl(ctx, "get", "pods", "--selector=app="+s.name,
		"--output=jsonpath={..containerStatuses[*].containerID}"))
}

func (s *site) syncing(title string) side {
	var before string
	return side{
		title: title,
		prepare: func(ctx context.Context) (err error) {
			time.Sleep(restPause)
			before, err = s.container(ctx)
			return err
		},
		run: func(ctx context.Context) (sample, error) {
			text := rand.Text()
			taken, err := timed(func() error {
				return errors.Join(s.save(text), awaitText(ctx, s.address, text, pollPause))
			})
			if err == nil {
				taken.peakMemory, err = s.peakMemory()
			}
			return taken, err
		},
		check: func(ctx context.Context) error { return s.checkContainer(ctx, before) },
	}
}

func (r *rig) sync(ctx context.Context) error {
	const files = 100
	ours, err := r.newSite(ctx, "sync-devload", 8081, files)
	if err != nil {
		return err
	}
	theirs, err := r.newSite(ctx, "sync-tilt", 8082, files)
	if err != nil {
		return err
	}
	t := trial{situation: "A save, to the new text being served", targets: []target{timesAsFast(2)}}
	return r.syncAgainstTilt(ctx, t, ours, theirs)
}

func (r *rig) syncAgainstTilt(ctx context.Context, t trial, ours, theirs *site) error {
	ctx, err := ours.startDevload(ctx, r.devload)
	if err != nil {
		return err
	}
	peer := "Tilt's `live_update`"
	if r.baseline == "" {
		ctx, err = theirs.startTilt(ctx)
	} else {
		t, peer = t.besideBaseline(), baselineTitle
		ctx, err = theirs.startDevload(ctx, r.baseline)
	}
	if err != nil {
		return err
	}
	return r.compare(ctx, t, ours.syncing("`devload dev --sync`"), theirs.syncing(peer))
}

func (r *rig) syncLarge(ctx context.Context) error {
	var sides []side
	for i, files := range []int{10 * leastTreeFiles, leastTreeFiles} {
		each, err := r.newSite(ctx, fmt.Sprint("sync-", files), 8081+i, files)
		if err != nil {
			return err
		}
		ctx, err = each.startDevload(ctx, r.devload) //nolint:fatcontext // Either tool's end must end the case.
		if err != nil {
			return err
		}
		sides = append(sides, each.syncing(fmt.Sprintf("devload with %d,000 files", files/1000)))
	}
	t := trial{situation: "A synced save among 150,000 files", targets: []target{timesAsLong(1.2), littleMemory}}
	return r.compare(ctx, t, sides...)
}
