//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"sync/atomic"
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
	rig                 *rig
	name, folder, image string
	address             string
	manifest            string
	tool                atomic.Pointer[exec.Cmd]
}

func (r *rig) newSite(ctx context.Context, name string, port, files int) (*site, error) {
	node := r.lab.Cluster.Nodes[1]
	ip, err := process.Output(r.lab.Cluster.Kubectl(ctx, "get", "node", node,
		`--output=jsonpath={.status.addresses[?(@.type=="InternalIP")].address}`))
	if err != nil {
		return nil, err
	}
	s := &site{
		rig: r, name: name, folder: filepath.Join(r.user.Home, name), image: "docker.io/bench/" + name + ":dev",
		address: fmt.Sprintf("http://%s:%d/page.txt", ip, port),
	}
	s.manifest = fmt.Sprintf(siteManifest, name, s.image, node, port)
	r.afterCase(func(context.Context) error { return os.RemoveAll(s.folder) })
	for number := range files {
		name := fmt.Sprintf("www/%d/%d/%d.txt", number/1000, number/10%100, number%10)
		if err := s.write(name, rand.Text()); err != nil {
			return nil, err
		}
	}
	return s, errors.Join(
		s.write("www/page.txt", "first"), s.write("Dockerfile", "FROM "+lab.BaseImage+"\nCOPY www /app\n"),
		s.write("devload.yaml", fmt.Sprintf("images: [{name: %q}]", s.image)))
}

func (s *site) write(name, text string) error {
	file := filepath.Join(s.folder, name)
	return errors.Join(os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, []byte(text), 0o644))
}

// start returns once the tool has the first text served.
func (s *site) start(ctx context.Context, program string, args ...string) (context.Context, error) {
	ctx = s.rig.inBackground(ctx, func(ctx context.Context) *exec.Cmd {
		cmd := s.rig.asUser(ctx, program, args...)
		cmd.Dir = s.folder
		cmd.Env = append(cmd.Env, "TILT_DISABLE_ANALYTICS=1")
		s.tool.Store(cmd)
		return cmd
	})
	return ctx, s.awaitText(ctx, "first", time.Second)
}

func (s *site) startDevload(ctx context.Context, devload string) (context.Context, error) {
	if err := s.rig.deploy(ctx, s.name, s.manifest); err != nil {
		return ctx, err
	}
	return s.start(ctx, devload, "dev", "--sync", "--nodes", s.rig.lab.Cluster.Nodes[1])
}

func (s *site) startTilt(ctx context.Context) (context.Context, error) {
	s.rig.afterCase(func(ctx context.Context) error { return s.rig.undeploy(ctx, s.name) })
	tiltfile := fmt.Sprintf("docker_build('bench/%s', '.', live_update=[sync('www', '/app')])\nk8s_yaml('app.yaml')\n",
		s.name)
	if err := errors.Join(s.write("Tiltfile", tiltfile), s.write("app.yaml", s.manifest)); err != nil {
		return ctx, err
	}
	return s.start(ctx, "tilt", "up", "--stream", "--port", "0")
}

func (s *site) awaitText(ctx context.Context, text string, pause time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, podPatience)
	defer cancel()
	for ; ctx.Err() == nil; time.Sleep(pause) {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.address, nil)
		if err != nil {
			return err
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			continue
		}
		page, _ := io.ReadAll(response.Body) // A page that is cut short is not the text.
		_ = response.Body.Close()
		if string(page) == text {
			return nil
		}
	}
	return fmt.Errorf("%s was never served: %w", text, context.Cause(ctx))
}

func (s *site) container(ctx context.Context) (string, error) {
	return process.Output(s.rig.lab.Cluster.Kubectl(ctx, "get", "pods", "--selector=app="+s.name,
		"--output=jsonpath={..containerStatuses[*].containerID}"))
}

var peakLine = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

func (s *site) peakMemory() (int64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.tool.Load().Process.Pid))
	found := peakLine.FindSubmatch(status)
	if found == nil {
		return 0, errors.Join(errors.New("the tool's memory is unknown"), err)
	}
	kilobytes, err := strconv.ParseInt(string(found[1]), 10, 64)
	return kilobytes * 1024, err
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
				return errors.Join(s.write("www/page.txt", text), s.awaitText(ctx, text, pollPause))
			})
			if err == nil {
				taken.peakMemory, err = s.peakMemory()
			}
			return taken, err
		},
		check: func(ctx context.Context) error {
			after, err := s.container(ctx)
			if err == nil && after != before {
				err = fmt.Errorf("the container %s has become %s", before, after)
			}
			return err
		},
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
	ctx, err = ours.startDevload(ctx, r.devload)
	if err != nil {
		return err
	}
	t := trial{situation: "A save, to the new text being served", targets: []target{noSlower}}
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
