package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/devload/devload/integration/lab/process"
)

const (
	// The copy's folder names its image, and must not take a name that the user has.
	projectName  = "devload-demo"
	demoImage    = projectName + ":dev"
	exampleImage = "hello:dev"
	examplePod   = "pod/hello"
	messageFile  = "message.txt"
)

type cluster struct {
	name       string
	kubeconfig string
}

// kubectl uses the control plane's own, so the machine needs none.
func (c cluster) kubectl(ctx context.Context, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, "docker", append([]string{
		"exec", "--interactive", c.name + "-control-plane", "kubectl", "--kubeconfig=/etc/kubernetes/admin.conf",
	}, args...)...)
}

// tour works on a copy of the example in scratch, which the caller removes.
func (d demo) tour(ctx context.Context, target cluster, scratch string) error {
	project := filepath.Join(scratch, projectName)
	if err := os.CopyFS(project, os.DirFS(exampleDir)); err != nil {
		return fmt.Errorf("copy %s: %w", exampleDir, err)
	}
	d.say("A copy of %s has three layers: busybox, 16 MB of dependencies, and %s.", exampleDir, messageFile)
	if err := d.deploy(ctx, target, project); err != nil {
		return err
	}

	const edited = "Hello again, one layer later!"
	d.say("Now one line changes, so only the top layer has to travel.")
	var transcript strings.Builder
	recorded, pictureFile := d, os.Getenv(pictureVariable)
	if pictureFile != "" {
		both := io.MultiWriter(d.stdout, &transcript)
		recorded = demo{stdout: both, stderr: both}
	}
	fmt.Fprintf(recorded.stdout, "$ echo '%s' > %s\n", edited, messageFile)
	if err := os.WriteFile(filepath.Join(project, messageFile), []byte(edited+"\n"), 0o644); err != nil {
		return err
	}
	if err := recorded.deploy(ctx, target, project); err != nil {
		return err
	}
	d.say("Done. Removing the cluster.")
	if pictureFile == "" {
		return nil
	}
	return os.WriteFile(pictureFile, []byte(picture(transcript.String())), 0o644)
}

// deploy builds and loads the project, and shows a pod running it.
func (d demo) deploy(ctx context.Context, target cluster, project string) error {
	program, err := filepath.Abs(devloadProgram)
	if err != nil {
		return err
	}
	state := filepath.Join(filepath.Dir(project), "state")
	for _, verb := range []string{"build", "load"} {
		cmd := exec.CommandContext(ctx, program, verb)
		cmd.Dir = project
		cmd.Env = append(cmd.Environ(),
			"KUBECONFIG="+target.kubeconfig, "XDG_CACHE_HOME="+state, "XDG_STATE_HOME="+state)
		fmt.Fprintln(d.stdout, "$", commandLine(cmd))
		if err := d.attach(cmd); err != nil {
			return err
		}
	}
	return d.showPod(ctx, target, project)
}

// showPod runs the project's pod once, and fails unless it prints the project's message.
func (d demo) showPod(ctx context.Context, target cluster, project string) error {
	manifest, manifestErr := os.ReadFile(filepath.Join(project, "pod.yaml"))
	message, messageErr := os.ReadFile(filepath.Join(project, messageFile))
	if err := errors.Join(manifestErr, messageErr); err != nil {
		return err
	}
	fmt.Fprintln(d.stdout, "$ kubectl apply -f pod.yaml")
	// A new cluster admits no pod until its default service account exists.
	err := process.Retry(ctx, time.Minute, func() error {
		apply := target.kubectl(ctx, "apply", "--filename=-")
		apply.Stdin = strings.NewReader(strings.ReplaceAll(string(manifest), exampleImage, demoImage))
		return process.Run(apply)
	})
	if err != nil {
		return err
	}
	// Waiting for the pod's phase would take seconds longer than waiting for its line.
	var printed string
	err = process.Retry(ctx, 2*time.Minute, func() (err error) {
		printed, err = process.Output(target.kubectl(ctx, "logs", examplePod))
		if err == nil && printed == "" {
			return errors.New("the pod has printed nothing")
		}
		return err
	})
	if err != nil {
		return err
	}
	fmt.Fprintf(d.stdout, "$ kubectl logs %s\n%s\n", examplePod, printed)
	if want := strings.TrimSpace(string(message)); printed != want {
		return fmt.Errorf("the pod printed %q, want %q", printed, want)
	}
	return process.Run(target.kubectl(ctx, "delete", examplePod, "--force"))
}
