//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/process"
)

// A node port gives every tool the same way to its pods. There is no probe, which would round times up to its period.
const serviceManifest = `---
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s, labels: {project: %[5]s}}
spec:
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec:
      nodeName: %[3]s
      terminationGracePeriodSeconds: 1
      containers: [{name: main, image: %[2]q}]
---
apiVersion: v1
kind: Service
metadata: {name: %[1]s, labels: {project: %[5]s}}
spec: {type: NodePort, selector: {app: %[1]s}, ports: [{port: 8080, nodePort: %[4]d}]}
`

// The server ends as soon as it is told to, so that an old pod is gone before the next save.
const serviceDockerfile = "FROM " + lab.BaseImage + "\nCOPY www /app\n" +
	`CMD ["sh", "-c", "trap exit TERM; echo listening; httpd -f -p 8080 -h /app & wait"]` + "\n"

// services is a project of several web servers, each with a folder, an image, a Deployment and a Service.
type services struct {
	*workspace
	all      []webService
	manifest string
}

type webService struct{ name, image, address string }

// firstPage is what each service serves before any save.
const firstPage = "first"

// newServices takes a node port for each service, from firstPort up.
func (r *rig) newServices(ctx context.Context, project string, firstPort, count int) (*services, error) {
	node := r.lab.Cluster.Nodes[1]
	ip, err := r.addressOf(ctx, node)
	if err != nil {
		return nil, err
	}
	s := &services{workspace: r.newWorkspace(project)}
	r.removeServicesAfterCase(project)
	for i := range count {
		name, port := fmt.Sprint(project, "-", i+1), firstPort+i
		each := webService{name: name, image: "bench/" + name, address: fmt.Sprintf("http://%s:%d/page.txt", ip, port)}
		s.all = append(s.all, each)
		s.manifest += fmt.Sprintf(serviceManifest, name, each.image+":dev", node, port, project)
		// The name makes the images differ from the start.
		err = errors.Join(err, s.write(name+"/Dockerfile", serviceDockerfile),
			s.write(name+"/www/name.txt", name), s.write(name+"/www/page.txt", firstPage))
	}
	return s, err
}

func (r *rig) removeServicesAfterCase(project string) {
	r.afterCase(func(ctx context.Context) error {
		return process.Run(r.lab.Cluster.Kubectl(ctx, "delete", "deployments,services",
			"--selector=project="+project, "--cascade=foreground"))
	})
}

func (r *rig) addressOf(ctx context.Context, node string) (string, error) {
	return process.Output(r.lab.Cluster.Kubectl(ctx, "get", "node", node,
		`--output=jsonpath={.status.addresses[?(@.type=="InternalIP")].address}`))
}

// startDevload returns once every service is served.
func (s *services) startDevload(ctx context.Context, run runner, devload string) (context.Context, error) {
	var project strings.Builder
	project.WriteString("images:\n")
	for _, each := range s.all {
		fmt.Fprintf(&project, "  - {name: %q, dockerfile: {context: %s}}\n", each.image+":dev", each.name)
	}
	if err := errors.Join(s.write("devload.yaml", project.String()), s.rig.apply(ctx, s.manifest)); err != nil {
		return ctx, err
	}
	ctx = s.startTool(ctx, run, devload, "dev")
	return ctx, awaitAll(ctx, firstPage, s.all...)
}

// startTilt returns once every service is served.
func (s *services) startTilt(ctx context.Context) (context.Context, error) {
	var tiltfile strings.Builder
	tiltfile.WriteString("k8s_yaml('app.yaml')\n")
	for _, each := range s.all {
		fmt.Fprintf(&tiltfile, "docker_build('%s', '%s')\n", each.image, each.name)
	}
	if err := errors.Join(s.write("Tiltfile", tiltfile.String()), s.write("app.yaml", s.manifest)); err != nil {
		return ctx, err
	}
	ctx = s.startTool(ctx, process.Run, "tilt", "up", "--stream", "--port", "0")
	return ctx, awaitAll(ctx, firstPage, s.all...)
}

// save gives the services a new page, and returns its text.
func (s *services) save(edited ...webService) (text string, err error) {
	text = rand.Text()
	for _, each := range edited {
		err = errors.Join(err, s.write(each.name+"/www/page.txt", text))
	}
	return text, err
}

func (s *services) saveAndAwait(ctx context.Context, edited ...webService) error {
	text, err := s.save(edited...)
	if err != nil {
		return err
	}
	return awaitAll(ctx, text, edited...)
}

func awaitAll(ctx context.Context, text string, awaited ...webService) error {
	for _, each := range awaited {
		// Each request starts a process in the old pod, so a quicker pace would slow down what is timed.
		if err := awaitText(ctx, each.address, text, 25*time.Millisecond); err != nil {
			return fmt.Errorf("%s: %w", each.name, err)
		}
	}
	return nil
}

func awaitText(ctx context.Context, address, text string, pause time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, podPatience)
	defer cancel()
	client := http.Client{Timeout: time.Second} // A request to a pod that has just gone is never answered.
	for ; ctx.Err() == nil; time.Sleep(pause) {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
		if err != nil {
			return err
		}
		request.Close = true // A kept connection would stay with the old pod.
		response, err := client.Do(request)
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
