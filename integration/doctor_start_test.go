//go:build integration

package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/devload/devload/integration/lab"
)

// stuckPod is a pod that cannot start, and what doctor has to say of it.
type stuckPod struct {
	name, code string
	cause      []string // Parts of the finding's cause.
}

// wantCauses awaits exactly one finding for each pod, and returns the findings in the order of the pods.
func (p *project) wantCauses(pods []stuckPod) (ordered []finding) {
	p.t.Helper()
	var want []string
	for _, each := range pods {
		want = append(want, each.code+" pod/default/"+each.name)
	}
	findings := p.await(want...)
	for _, each := range pods {
		at := slices.IndexFunc(findings, func(f finding) bool { return f.Subject == "pod/default/"+each.name })
		wantText(p.t, findings[at].Cause, each.cause...)
		ordered = append(ordered, findings[at])
	}
	return ordered
}

// cureAll runs the fix of each pod's finding, after which each pod must print "started".
func (w ward) cureAll(p *project, pods []stuckPod) {
	p.t.Helper()
	for _, each := range p.wantCauses(pods) {
		output(p.t, p.program("sh", "-ec", each.Fix))
	}
	for _, each := range pods {
		w.awaitStart(p.t, each.name)
	}
	p.wantHealth()
}

func (w ward) awaitStart(t *testing.T, name string) {
	t.Helper()
	eventually(t, func() error {
		printed := logsOf(t, w, name)
		if printed != "started" {
			return fmt.Errorf("after the fix, pod %s prints %q", name, printed)
		}
		return nil
	})
}

const startedCommand = `CMD ["sh", "-c", "echo started; sleep 600"]`

// buildFrom builds an image of busybox and these lines of a Dockerfile, and returns its name.
func (p *project) buildFrom(suffix, lines string, flags ...string) string {
	p.t.Helper()
	name := p.name + "-" + suffix + ":dev"
	p.write("Dockerfile", fmt.Sprintf("FROM %s\nLABEL name=%s\n%s\n", lab.BaseImage, name, lines))
	p.run(append([]string{"build", "--as", name}, flags...)...)
	return name
}

func (w ward) doctorOnContainersThatDoNotStart(t *testing.T) {
	p := w.use(emptyProject(t))
	loaded := func(suffix, lines string) string { return p.buildFrom(suffix, lines, "--load", "--nodes", w.node) }
	var pods []stuckPod
	stuck := func(spec pod, code string, cause ...string) {
		spec.node = w.node
		pods = append(pods, stuckPod{spec.start(t, w), code, cause})
	}
	const nonRoot = "securityContext: {runAsNonRoot: true}"
	root := loaded("root", startedCommand)
	stuck(pod{image: root, spec: nonRoot}, "image-user-refused", root+" runs as root")
	named := loaded("named", "USER nobody\n"+startedCommand)
	stuck(pod{image: named, spec: nonRoot}, "image-user-refused", "by the name nobody")
	stuck(pod{image: loaded("stranger", "USER stranger\n"+startedCommand)}, "image-user-refused", "/etc/passwd lacks")
	stuck(pod{image: root, command: []string{"/ko-app/server"}}, "command-cannot-run", "lacks the program")

	// The fixes of these say what to change in the project, and then build it.
	stuck(pod{image: loaded("entrypoint", `ENTRYPOINT ["server"]`)}, "command-cannot-run", "lacks the program")
	stuck(pod{image: loaded("shell", "CMD server")}, "command-cannot-run", "its shell")
	stuck(pod{image: loaded("nothing", "CMD []")}, "command-cannot-run", "no ENTRYPOINT or CMD")
	p.write("script", "#!/bin/bash\necho started\n")
	stuck(pod{image: loaded("mode", "COPY script /\nCMD [\"/script\"]")}, "command-cannot-run", "may not execute")
	stuck(pod{image: loaded("bash", "COPY --chmod=755 script /\nCMD [\"/script\"]")},
		"command-cannot-run", "interpreter")

	// A StatefulSet does not replace a stuck pod when its template changes.
	apply(t, w, fmt.Sprintf(`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: set}, spec: {
  selector: {matchLabels: {app: set}}, template: {metadata: {labels: {app: set}}, spec: {
    nodeName: %s, terminationGracePeriodSeconds: 0, %s, containers: [{name: main, image: %q}]}}}}`,
		w.node, nonRoot, root))
	pods = append(pods, stuckPod{"set-0", "image-user-refused", []string{"runs as root"}})

	// A program that ran and failed is no fault of its image.
	failed := pod{node: w.node, image: root, command: []string{"cat", "/absent"}}.start(t, w)
	wantText(t, logsOf(t, w, failed), "No such file")

	p.write("Dockerfile", "FROM "+lab.BaseImage+"\n"+startedCommand+"\n")
	w.cureAll(p, pods)

	// What doctor cannot explain, it quotes.
	breach := pod{node: w.node, image: root, spec: "securityContext: {runAsNonRoot: true, runAsUser: 0}"}.start(t, w)
	p.wantCauses([]stuckPod{{breach, "container-not-started", []string{"refuses the container's settings"}}})
	wantText(t, p.run("doctor", breach).stdout, "runAsUser breaks non-root policy")
}

func (w ward) doctorOnNames(t *testing.T) {
	p := w.use(emptyProject(t))
	var pods []stuckPod
	stuck := func(image, policy, code string, cause ...string) {
		pods = append(pods, stuckPod{pod{node: w.node, image: image, policy: policy}.start(t, w), code, cause})
	}
	built := func(suffix string) string { return p.buildFrom(suffix, startedCommand) }
	digestOf := func(name string) string { return docker(t, "inspect", "--format={{.Id}}", name) }

	pinned := built("pinned")
	stuck(pinned+"@"+digestOf(pinned), "Never", "image-only-on-host", "is on this machine")
	// A pull would have brought it from a registry that the node cannot reach.
	hosted := "registry.invalid/" + built("hosted")
	docker(t, "tag", strings.TrimPrefix(hosted, "registry.invalid/"), hosted)
	stuck(hosted+"@"+digestOf(hosted), "IfNotPresent", "registry-unreachable", "cannot reach registry.invalid")
	rebuilt := built("rebuilt")
	stuck(rebuilt+"@sha256:"+strings.Repeat("0", 64), "Never", "digest-mismatch", "this machine has "+rebuilt)
	planned := p.load("load", built("reference"), "--dry-run")
	stuck(planned.Images[0].Ref, "Never", "image-only-on-host", "is on this machine")

	frontend := p.buildFrom("frontend", startedCommand, "--load", "--nodes", w.node)
	stuck(strings.Replace(frontend, "frontend", "fronted", 1), "IfNotPresent",
		"image-not-found", "the node has "+frontend)
	stuck(strings.Replace(frontend, "frontend", "Frontend", 1), "Never", "name-mismatch", "lower case")
	backend := built("backend")
	stuck(strings.Replace(backend, ":dev", ":dve", 1), "Never", "image-not-found", "this machine has "+backend)
	untagged := built("untagged")
	stuck(strings.TrimSuffix(untagged, ":dev"), "Always", "image-not-found", "this machine has "+untagged)

	w.cureAll(p, pods)
}
