//go:build integration

package wholecluster

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab"
)

// stuckPod is a pod that cannot start, and what doctor has to say of it.
type stuckPod struct {
	name, code string
	cause      []string // Parts of the finding's cause.
}

// wantCauses awaits exactly one finding for each pod, and returns the findings in the order of the pods.
func wantCauses(p *harness.Project, pods []stuckPod) (ordered []finding) {
	p.T.Helper()
	var want []string
	for _, each := range pods {
		want = append(want, each.code+" pod/default/"+each.name)
	}
	findings := awaitFindings(p, want...)
	for _, each := range pods {
		at := slices.IndexFunc(findings, func(f finding) bool { return f.Subject == "pod/default/"+each.name })
		harness.WantText(p.T, findings[at].Cause, each.cause...)
		ordered = append(ordered, findings[at])
	}
	return ordered
}

// fixAll runs the fix of each pod's finding, after which each pod must print "started".
func (c ownCluster) fixAll(p *harness.Project, pods []stuckPod) {
	p.T.Helper()
	for _, each := range wantCauses(p, pods) {
		harness.Output(p.T, p.Program("sh", "-ec", each.Fix))
	}
	for _, each := range pods {
		c.awaitStart(p.T, each.name)
	}
	wantHealth(p)
}

func (c ownCluster) awaitStart(t *testing.T, name string) {
	t.Helper()
	harness.Eventually(t, func() error {
		printed := harness.LogsOf(t, c, name)
		if printed != "started" {
			return fmt.Errorf("after the fix, pod %s prints %q", name, printed)
		}
		return nil
	})
}

func (c ownCluster) doctorOnContainersThatDoNotStart(t *testing.T) {
	p := c.use(harness.EmptyProject(t))
	loaded := func(suffix, lines string) string { return p.BuildFrom(suffix, lines, "--load", "--nodes", c.node) }
	var pods []stuckPod
	stuck := func(spec harness.Pod, code string, cause ...string) {
		spec.Node = c.node
		pods = append(pods, stuckPod{spec.Start(t, c), code, cause})
	}
	const nonRoot = "securityContext: {runAsNonRoot: true}"
	root := loaded("root", harness.StartedCommand)
	stuck(harness.Pod{Image: root, Spec: nonRoot}, "image-user-refused", root+" runs as root")
	named := loaded("named", "USER nobody\n"+harness.StartedCommand)
	stuck(harness.Pod{Image: named, Spec: nonRoot}, "image-user-refused", "by the name nobody")
	stuck(harness.Pod{Image: loaded("stranger", "USER stranger\n"+harness.StartedCommand)}, "image-user-refused",
		"/etc/passwd lacks")
	stuck(harness.Pod{Image: root, Command: []string{"/ko-app/server"}}, "command-cannot-run", "lacks the program")

	// The fixes of these say what to change in the project, and then build it.
	stuck(harness.Pod{Image: loaded("entrypoint", `ENTRYPOINT ["server"]`)}, "command-cannot-run", "lacks the program")
	stuck(harness.Pod{Image: loaded("shell", "CMD server")}, "command-cannot-run", "its shell")
	stuck(harness.Pod{Image: loaded("nothing", "CMD []")}, "command-cannot-run", "no ENTRYPOINT or CMD")
	p.Write("script", "#!/bin/bash\necho started\n")
	stuck(harness.Pod{Image: loaded("mode", "COPY script /\nCMD [\"/script\"]")}, "command-cannot-run",
		"may not execute")
	stuck(harness.Pod{Image: loaded("bash", "COPY --chmod=755 script /\nCMD [\"/script\"]")},
		"command-cannot-run", "interpreter")

	// A StatefulSet does not replace a stuck pod when its template changes.
	harness.Apply(t, c, fmt.Sprintf(`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: set}, spec: {
  selector: {matchLabels: {app: set}}, template: {metadata: {labels: {app: set}}, spec: {
    nodeName: %s, terminationGracePeriodSeconds: 0, %s, containers: [{name: main, image: %q}]}}}}`,
		c.node, nonRoot, root))
	pods = append(pods, stuckPod{"set-0", "image-user-refused", []string{"runs as root"}})

	// A program that ran and failed is no fault of its image.
	failed := harness.Pod{Node: c.node, Image: root, Command: []string{"cat", "/absent"}}.Start(t, c)
	harness.WantText(t, harness.LogsOf(t, c, failed), "No such file")

	p.Write("Dockerfile", "FROM "+lab.BaseImage+"\n"+harness.StartedCommand+"\n")
	c.fixAll(p, pods)

	// What doctor cannot explain, it quotes.
	breach := harness.Pod{
		Node: c.node, Image: root,
		Spec: "securityContext: {runAsNonRoot: true, runAsUser: 0}",
	}.Start(t, c)
	wantCauses(p, []stuckPod{{breach, "container-not-started", []string{"refuses the container's settings"}}})
	harness.WantText(t, p.Run("doctor", breach).Stdout, "runAsUser breaks non-root policy")
}

func (c ownCluster) doctorOnNames(t *testing.T) {
	p := c.use(harness.EmptyProject(t))
	var pods []stuckPod
	stuck := func(image, policy, code string, cause ...string) {
		pods = append(pods, stuckPod{harness.Pod{Node: c.node, Image: image, Policy: policy}.Start(t, c), code, cause})
	}
	built := func(suffix string) string { return p.BuildFrom(suffix, harness.StartedCommand) }
	digestOf := func(name string) string { return harness.Docker(t, "inspect", "--format={{.Id}}", name) }

	pinned := built("pinned")
	stuck(pinned+"@"+digestOf(pinned), "Never", "image-only-on-host", "is on this machine")
	// A pull would have brought it from a registry that the node cannot reach.
	hosted := "registry.invalid/" + built("hosted")
	harness.Docker(t, "tag", strings.TrimPrefix(hosted, "registry.invalid/"), hosted)
	stuck(hosted+"@"+digestOf(hosted), "IfNotPresent", "registry-unreachable", "cannot reach registry.invalid")
	rebuilt := built("rebuilt")
	stuck(rebuilt+"@sha256:"+strings.Repeat("0", 64), "Never", "digest-mismatch", "this machine has "+rebuilt)
	planned := p.Load("load", built("reference"), "--dry-run")
	stuck(planned.Images[0].Ref, "Never", "image-only-on-host", "is on this machine")

	frontend := p.BuildFrom("frontend", harness.StartedCommand, "--load", "--nodes", c.node)
	stuck(strings.Replace(frontend, "frontend", "fronted", 1), "IfNotPresent",
		"image-not-found", "the node has "+frontend)
	stuck(strings.Replace(frontend, "frontend", "Frontend", 1), "Never", "name-mismatch", "lower case")
	backend := built("backend")
	stuck(strings.Replace(backend, ":dev", ":dve", 1), "Never", "image-not-found", "this machine has "+backend)
	untagged := built("untagged")
	stuck(strings.TrimSuffix(untagged, ":dev"), "Always", "image-not-found", "this machine has "+untagged)

	c.fixAll(p, pods)
}
