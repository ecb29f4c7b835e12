package doctor

import (
	"context"
	"fmt"
	"strings"

	"github.com/containerd/platforms"
)

// exec fails with this message on a program of another architecture, and on wasm.
const wrongFormat = "exec format error"

func (e *exam) wrongPlatform(ctx context.Context, c podCase) (Finding, bool) {
	platform := e.detected(c.pod.Spec.NodeName).Platform
	wanted := platforms.Format(platform)
	stored, onNode := find(e.nodeOf(c), string(c.name))
	foreignOnNode := strings.HasPrefix(stored.Platforms, "linux/") && !strings.Contains(stored.Platforms, wanted)

	here := e.Local.Find(ctx, c.name)
	foreignHere := false
	if here != nil && here.Wasm() == nil {
		_, err := here.For(platform)
		foreignHere = err != nil
	}

	var fact string
	switch {
	case foreignOnNode:
		fact = "the node has it for " + stored.Platforms
	case foreignHere:
		fact = "this machine has it for " + platforms.Format(here.Variants[0].Platform)
	}
	wouldBeForeign := foreignHere && !onNode && c.stuckAt == gettingImage
	if !foreignOnNode && !wouldBeForeign && !c.says(wrongFormat, "no match for platform") {
		return Finding{}, false
	}
	fix := "# in the image's project\n" + e.build(c, "--platform", wanted)
	if foreignOnNode && here != nil && !foreignHere {
		fix = e.load(c.name)
	}
	cause := fmt.Sprintf("%s, or the program in it, is not built for the node's platform, %s", c.name.Short(), wanted)
	if !foreignOnNode && !foreignHere && c.says(wrongFormat) {
		cause += "; a script with no #! line fails in the same words"
	}
	return c.finding(PlatformMismatch, cause, fix+"\n"+e.restartFromNode(c), fact), true
}
