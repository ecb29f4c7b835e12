package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/devload/devload/internal/store/containerd"
	"github.com/devload/devload/pkg/image"
)

// The checks in this file concern an image that the pod's node lacks. They say where else it is.

// holders lists the nodes that have the pod's image.
func (e *exam) holders(c podCase) (names []string) {
	for _, name := range slices.Sorted(maps.Keys(e.nodes)) {
		_, has := find(e.nodes[name], string(c.name))
		if has {
			names = append(names, name)
		}
	}
	return names
}

func (e *exam) isAnywhere(ctx context.Context, c podCase) bool {
	return len(e.holders(c)) > 0 || e.Local.Find(ctx, c.name) != nil
}

func (e *exam) elsewhere(ctx context.Context, c podCase) (Finding, bool) {
	holders := e.holders(c)
	var fix string
	switch {
	case e.Local.Find(ctx, c.name) != nil:
		fix = e.loadForPod(ctx, c)
	case len(holders) > 0:
		fix = e.thenNoPull(c, e.copyFrom(holders[0], c))
	default:
		return Finding{}, false
	}
	if len(holders) == 0 {
		cause := fmt.Sprintf("%s is on this machine, but not on the pod's node, so it has to be loaded", c.name.Short())
		return c.finding(OnlyOnHost, cause, fix, c.pod.Spec.NodeName+" lacks it"), true
	}
	cause := fmt.Sprintf("%s is on %s, but not on the pod's node, %s",
		c.name.Short(), strings.Join(holders, ", "), c.pod.Spec.NodeName)
	return c.finding(OnOtherNodes, cause, fix), true
}

// copyFrom is the command that loads the pod's image from another node.
func (e *exam) copyFrom(holder string, c podCase) string {
	from := e.nodes[holder]
	if from.Ctr == "" {
		return "# this machine lacks it; in the image's project:\n" + e.build(c)
	}
	return "# this machine lacks it, and a node can export it only while it has all its layers\n" +
		onNode(from, export(from, containerd.Namespace, string(c.name))) + " | " + e.devload("load", "-")
}

func (e *exam) nowhere(ctx context.Context, c podCase) (Finding, bool) {
	if e.Local.Failure(ctx, c.name) != nil {
		cause := fmt.Sprintf("the node lacks %s, and this machine lists it but cannot read it", c.name.Short())
		fix := "# mend what keeps it from being read, and load it; or in the image's project:\n" +
			e.thenNoPull(c, e.build(c))
		return c.finding(NotFound, cause, fix), true
	}
	// No registry has a content reference that was loaded, so it does not matter that the pull was blocked.
	if c.pullWasBlocked() && !c.name.IsRef() {
		return e.outOfReach(ctx, c), true
	}
	fix := "# check the name; if it is this project's image:\n" + e.thenNoPull(c, e.build(c))
	return c.finding(NotFound, e.absence(c), fix), true
}

// whyUnreadable is empty unless this machine lists an image of that name and cannot read it.
func (e *exam) whyUnreadable(ctx context.Context, name image.Name) string {
	err := e.Local.Failure(ctx, name)
	if err == nil {
		return ""
	}
	return fmt.Sprintf("this machine cannot read its %s: %s", name.Short(), err)
}

// absence says where the pod's image was looked for in vain.
func (e *exam) absence(c podCase) string {
	if e.NoEngine != nil {
		return fmt.Sprintf("the node lacks %s and did not pull it, and this machine's engine cannot be asked",
			c.name.Short())
	}
	return fmt.Sprintf("neither the node nor this machine has %s, and it was not pulled", c.name.Short())
}

// nodeUnknown is for a node that cannot be examined, so that the kubelet's message is the only evidence.
func (e *exam) nodeUnknown(ctx context.Context, c podCase) (Finding, bool) {
	cause := fmt.Sprintf("it cannot get %s, and its node cannot be examined", c.name.Short())
	if e.Local.Find(ctx, c.name) == nil {
		fix := "# mend the access to the node; or if it is this project's image, try:\n" + e.thenNoPull(c, e.build(c))
		return c.finding(NoAccess, cause, fix), true
	}
	return c.finding(NoAccess, cause, "# mend the access to the node, or try:\n"+e.loadForPod(ctx, c)), true
}
