package doctor

import (
	"context"
	"fmt"
	"strings"

	"github.com/devload/devload/internal/workload"
	"github.com/devload/devload/pkg/detect"
)

// check returns its finding, and whether that fits the case.
type check func(context.Context, podCase) (Finding, bool)

// checkPod gives a stuck container the first finding that fits.
func (e *exam) checkPod(ctx context.Context, c podCase) {
	if c.pod.Spec.NodeName == "" {
		e.checkUnscheduled(c)
		return
	}
	if c.stuckAt == notStuck {
		e.checkStale(ctx, c)
		return
	}
	for _, check := range e.checksFor(c) {
		finding, fits := check(ctx, c)
		if fits {
			finding.Evidence = append(finding.Evidence, e.whyUnreadable(ctx, c.name))
			e.add(finding)
			return
		}
	}
	e.add(e.unexplained(c))
}

// checksFor lists the checks that apply, the most specific first.
func (e *exam) checksFor(c podCase) []check {
	switch {
	case c.name == "":
		return []check{e.invalidName}
	case e.detected(c.pod.Spec.NodeName).Runtime == detect.KrustletRuntime:
		return []check{e.onKrustlet, e.elsewhere, e.nowhere}
	case c.stuckAt == configuring:
		return []check{e.userRefused}
	case c.stuckAt == starting:
		return []check{
			e.userRefused, e.wasmOnContainerNode, e.wrongPlatform, e.commandInVolume, e.commandCannotRun, e.broken,
		}
	case e.nodeOf(c).Err != nil:
		return []check{e.refusedByRegistry, e.registryOutOfReach, e.nodeUnknown}
	}
	return []check{
		e.wasmOnContainerNode, e.wrongPlatform, e.pullsAnyway, e.pulledUnderOtherName,
		e.inOtherNamespace, e.underOtherPrefix, e.refusedByRegistry, e.otherDigest, e.nearName,
		e.registryOutOfReach, e.presentButUnused, e.elsewhere, e.nowhere,
	}
}

// unexplained passes on the kubelet's message when no check recognises it.
func (e *exam) unexplained(c podCase) Finding {
	describe := e.kubectl(c, "describe", "pod", c.pod.Name)
	finding := c.finding(NotStarted,
		fmt.Sprintf("the node cannot start a container from %s, for the reason below", c.name.Short()),
		comment("mend what the kubelet names; the pod's events may say more:\n"+describe))
	// At this stage only the user comes from the image. Any other cause lies in the pod, such as a missing Secret.
	if c.stuckAt == configuring {
		finding.Severity = Warning
		finding.Cause = fmt.Sprintf("the node has %s, but the kubelet refuses the container's settings", c.name.Short())
	}
	return finding
}

func (e *exam) checkStale(ctx context.Context, c podCase) {
	if c.name.IsRef() || c.name.Tag() == "" {
		return // Such a name means only one build.
	}
	if synced, isSynced := workload.SyncedTo(c.pod, c.container.Name); isSynced && synced != "" && c.volume == "" {
		c.imageID = synced.String() // It has that build's files.
	}
	node := e.nodeOf(c)
	stored, has := find(node, string(c.name))
	if !has || !strings.HasPrefix(c.imageID, "sha256:") {
		return // A pulled image is its registry's business.
	}
	here := e.Local.Find(ctx, c.name)
	if here == nil || e.isCurrent(ctx, c.name, node, c.imageID) {
		return
	}
	fix := e.restart(c)
	if !e.isCurrent(ctx, c.name, node, stored.ID.String()) {
		fix = e.load(c.name) + "\n" + fix
	}
	finding := c.finding(Stale, fmt.Sprintf("it runs another build of %s than this machine has", c.name.Short()), fix,
		fmt.Sprintf("the pod runs %.19s; its node has %.19s; this machine has %.19s", c.imageID, stored.ID, here.ID()))
	finding.Severity = Warning
	e.add(finding)
}
