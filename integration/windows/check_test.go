//go:build wine

package windows

import (
	"context"
	"crypto/rand"
	"errors"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/devload/devload/integration/lab/process"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantEqual[Value comparable](t *testing.T, what string, got, want Value) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func unique(prefix string) string { return prefix + "-" + strings.ToLower(rand.Text()[:8]) }

// worker is the node of tests that need only one.
func worker() string { return theLab.Cluster.Nodes[1] }

// kubectler is any of the lab's clusters.
type kubectler interface {
	Kubectl(ctx context.Context, args ...string) *exec.Cmd
}

// wantPodToPrint starts a pod on the node from an image that it may not pull.
func wantPodToPrint(t *testing.T, cluster kubectler, node, image, message string) {
	t.Helper()
	name := unique("pod")
	spec := `{"spec": {"nodeName": "` + node + `", "automountServiceAccountToken": false}}`
	check(t, process.Run(cluster.Kubectl(t.Context(), "run", name,
		"--image", image, "--image-pull-policy=Never", "--restart=Never", "--overrides", spec)))
	defer func() {
		check(t, process.Run(cluster.Kubectl(t.Context(), "delete", "pod", name, "--now", "--wait=false")))
	}()

	var printed string
	check(t, process.Retry(t.Context(), 2*time.Minute, func() (err error) {
		printed, err = process.Output(cluster.Kubectl(t.Context(), "logs", name))
		if err == nil && printed == "" {
			return errors.New("the pod has printed nothing")
		}
		return err
	}))
	wantEqual(t, "the output of "+image+" on "+node, printed, message)
}
