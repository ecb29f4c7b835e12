//go:build integration

package wholecluster

import (
	"strings"
	"testing"

	"github.com/devload/devload/integration/harness"
)

// advisedFlags shows that the commands which reach nodes obey the flags that a failing route advises.
func (c ownCluster) advisedFlags(t *testing.T) {
	p := c.use(harness.EmptyProject(t))
	for _, command := range []string{"detect", "doctor", "images", "prune"} {
		stalled := p.Try(command, "--stall-timeout=1ns").WantStatus(1)
		harness.WantText(t, stalled.Stdout+stalled.Stderr, "no progress for 1ns", "--stall-timeout")
		misled := p.Try(command, "--via=vm").WantStatus(1)
		harness.WantText(t, misled.Stdout+misled.Stderr, "the route vm does not lead to this node")
	}
	// doctor must find the missing image through a pod, and its fix must take that route too.
	name := p.BuildFrom("unloaded", harness.StartedCommand)
	stuck := harness.Pod{Node: c.node, Image: name}.Start(t, c)
	awaitFindings(p, "image-only-on-host pod/default/"+stuck)
	findings := harness.Decode[struct{ Findings []finding }](p.Try("doctor", "--via=pod", "-o", "json").WantStatus(1)).
		Findings
	if len(findings) != 1 || findings[0].Code != "image-only-on-host" ||
		!strings.Contains(findings[0].Fix, "--via pod") {
		t.Fatalf("through a pod, the findings are %+v", findings)
	}
	harness.Output(t, p.Program("sh", "-ec", findings[0].Fix))
	c.awaitStart(t, stuck)
}
