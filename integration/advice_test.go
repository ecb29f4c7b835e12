//go:build integration

package integration

import (
	"strings"
	"testing"
)

// advisedFlags shows that the commands which reach nodes obey the flags that a failing route advises.
func (w ward) advisedFlags(t *testing.T) {
	p := w.use(emptyProject(t))
	for _, command := range []string{"detect", "doctor", "images", "prune"} {
		stalled := p.try(command, "--stall-timeout=1ns").wantStatus(1)
		wantText(t, stalled.stdout+stalled.stderr, "no progress for 1ns", "--stall-timeout")
		misled := p.try(command, "--via=vm").wantStatus(1)
		wantText(t, misled.stdout+misled.stderr, "the route vm does not lead to this node")
	}
	// That a pod was the way to the node shows in doctor knowing what the node lacks, and in its fix.
	name := p.buildFrom("unloaded", startedCommand)
	stuck := pod{node: w.node, image: name}.start(t, w)
	p.await("image-only-on-host pod/default/" + stuck)
	findings := decode[struct{ Findings []finding }](p.try("doctor", "--via=pod", "-o", "json").wantStatus(1)).Findings
	if len(findings) != 1 || findings[0].Code != "image-only-on-host" ||
		!strings.Contains(findings[0].Fix, "--via pod") {
		t.Fatalf("through a pod, the findings are %+v", findings)
	}
	output(t, p.program("sh", "-ec", findings[0].Fix))
	w.awaitStart(t, stuck)
}
