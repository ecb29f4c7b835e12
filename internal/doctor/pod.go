package doctor

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/containerd/platforms"
	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/internal/noderuntime"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders"
)

func (e *exam) detected(name string) detect.Node {
	for _, node := range e.Cluster.Nodes {
		if node.Name == name {
			return node
		}
	}
	return detect.Node{}
}

// checkPod gives a stuck container the first finding that fits, the most specific first.
func (e *exam) checkPod(ctx context.Context, c podCase) {
	switch {
	case c.pod.Spec.NodeName == "":
		e.checkUnscheduled(c)
		return
	case !c.stuck:
		e.checkStale(ctx, c)
		return
	case c.name == "":
		_, err := image.ParseName(c.container.Image)
		e.add(c.finding(NameMismatch, err.Error(), "# correct the name in the manifest"))
		return
	}
	checks := []func(context.Context, podCase) (Finding, bool){e.wasmOnContainerNode, e.wrongPlatform, e.onTheNode, e.nearName, e.fromRegistry, e.elsewhere}
	if e.detected(c.pod.Spec.NodeName).Runtime == detect.KrustletRuntime {
		checks = []func(context.Context, podCase) (Finding, bool){e.onKrustlet, e.elsewhere}
	}
	if e.nodes[c.pod.Spec.NodeName].Err != nil {
		// What the node holds is unknown, so only the kubelet's own words count.
		if finding, ok := e.fromRegistry(ctx, c); ok {
			e.add(finding)
		} else {
			e.add(c.finding(NoAccess, fmt.Sprintf("it cannot get %s, and its node cannot be examined", c.name.Short()), "# mend the access to the node, or try:\n"+e.thenNoPull(c, e.load(c.name))))
		}
		return
	}
	for _, check := range checks {
		if finding, ok := check(ctx, c); ok {
			e.add(finding)
			return
		}
	}
	if c.reason != "CreateContainerError" { // It has many causes that are not the image's.
		e.add(e.nowhere(c))
	}
}

func (e *exam) checkStale(ctx context.Context, c podCase) {
	node := e.nodes[c.pod.Spec.NodeName]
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

func (e *exam) wrongPlatform(ctx context.Context, c podCase) (Finding, bool) {
	wanted := e.detected(c.pod.Spec.NodeName).Platform
	stored, onNode := find(e.nodes[c.pod.Spec.NodeName], string(c.name))
	var fact string
	here := e.Local.Find(ctx, c.name)
	fits := here != nil && here.Wasm() != nil
	if here != nil && !fits {
		_, err := here.For(wanted)
		if fits = err == nil; !fits {
			fact = "this machine has it for " + platforms.Format(here.Variants[0].Platform)
		}
	}
	foreign := onNode && strings.HasPrefix(stored.Platforms, "linux/") && !strings.Contains(stored.Platforms, platforms.Format(wanted))
	if foreign {
		fact = "the node has it for " + stored.Platforms
	}
	if !foreign && (onNode || fact == "") && !strings.Contains(c.message, wrongFormat) && !strings.Contains(c.message, "no match for platform") {
		return Finding{}, false
	}
	fix := "# in the image's project\n" + e.build(c, "--platform", platforms.Format(wanted))
	if fits && foreign {
		fix = e.load(c.name)
	}
	cause := fmt.Sprintf("%s, or the program in it, is not built for the node's platform, %s", c.name.Short(), platforms.Format(wanted))
	return c.finding(PlatformMismatch, cause, fix+"\n"+e.restart(c), fact), true
}

func (e *exam) onTheNode(_ context.Context, c podCase) (Finding, bool) {
	stored, has := find(e.nodes[c.pod.Spec.NodeName], string(c.name))
	pulled := slices.ContainsFunc(e.nodes[c.pod.Spec.NodeName].Images, func(s loaders.Stored) bool {
		return s.ID == stored.ID && strings.HasPrefix(s.Name, c.name.Repository()+"@")
	})
	switch {
	case has && c.reason == "CreateContainerError" && (strings.Contains(c.message, "unpack") || strings.Contains(c.message, "snapshot")):
		return c.finding(Broken, fmt.Sprintf("the node lists %s but lacks some of its layers", c.name.Short()), e.load(c.name)), true
	case !has || c.container.ImagePullPolicy != corev1.PullAlways || c.reason == "CreateContainerError" || pulled && c.host() != "docker.io":
		return Finding{}, false
	}
	why := "imagePullPolicy: Always"
	if c.name.Tag() == "latest" {
		why += ", the default for :latest,"
	}
	return c.finding(PullPolicyAlways, fmt.Sprintf("%s is on the node, but %s makes it ask a registry", c.name.Short(), why),
		strings.TrimSpace(e.thenNoPull(c, "")), fmt.Sprintf("%s has it as %.19s", c.pod.Spec.NodeName, stored.ID)), true
}

// nearName finds the image on the node under a name that the kubelet does not look for.
func (e *exam) nearName(ctx context.Context, c podCase) (Finding, bool) {
	node := e.nodes[c.pod.Spec.NodeName]
	if _, has := find(node, string(c.name)); has {
		return Finding{}, false
	}
	mend := func(byHand string) string {
		if e.Local.Find(ctx, c.name) != nil {
			byHand = e.load(c.name)
		}
		return e.thenNoPull(c, byHand)
	}
	for _, namespace := range slices.Sorted(maps.Keys(node.Elsewhere)) {
		if slices.Contains(node.Elsewhere[namespace], string(c.name)) && namespace != "moby" { // That is the engine's own.
			return c.finding(NameMismatch, fmt.Sprintf("%s is in containerd's namespace %s, and the kubelet sees only k8s.io", c.name.Short(), namespace),
				mend(onNode(node, export(node, namespace, string(c.name))+" | "+ctr(node, noderuntime.Namespace, "import", "-")))), true
		}
	}
	var nearest image.Name
	for _, stored := range node.Images {
		name := image.Name(stored.Name)
		sameBase := path.Base(name.Repository()) == path.Base(c.name.Repository()) && name.Tag() != "" && !name.IsRef()
		// Another tag explains nothing if this machine has the right one, or if a registry was to have it.
		if sameBase && (name.Tag() == c.name.Tag() && c.host() == "docker.io" || nearest == "" && c.host() == "docker.io" && e.Local.Find(ctx, c.name) == nil && !e.onAnyNode(c)) {
			nearest = name
		}
	}
	if nearest == "" || node.Ctr == "" {
		return Finding{}, false
	}
	return c.finding(NameMismatch, fmt.Sprintf("the pod asks for %s, and the node has it as %s", c.name, nearest),
		mend(onNode(node, ctr(node, noderuntime.Namespace, "tag", string(nearest), string(c.name))))), true
}

func (e *exam) holders(c podCase) (names []string) {
	for _, name := range slices.Sorted(maps.Keys(e.nodes)) {
		if _, has := find(e.nodes[name], string(c.name)); has {
			names = append(names, name)
		}
	}
	return names
}

func (e *exam) onAnyNode(c podCase) bool { return len(e.holders(c)) > 0 }

func (e *exam) elsewhere(ctx context.Context, c podCase) (Finding, bool) {
	holders, here := e.holders(c), e.Local.Find(ctx, c.name) != nil
	switch {
	case slices.Contains(holders, c.pod.Spec.NodeName):
	case len(holders) > 0:
		fix := e.load(c.name)
		if from := e.nodes[holders[0]]; !here {
			fix = "# this machine lacks it, and a node can export it only while it has all its layers\n" +
				onNode(from, export(from, noderuntime.Namespace, string(c.name))) + " | " + e.devload("load", "-")
		}
		cause := fmt.Sprintf("%s is on %s, but not on the pod's node, %s", c.name.Short(), strings.Join(holders, ", "), c.pod.Spec.NodeName)
		return c.finding(OnOtherNodes, cause, e.thenNoPull(c, fix)), true
	case here:
		cause := fmt.Sprintf("%s is on this machine, but was never loaded or pushed", c.name.Short())
		return c.finding(OnlyOnHost, cause, e.thenNoPull(c, e.load(c.name)), c.pod.Spec.NodeName+" lacks it"), true
	}
	return Finding{}, false
}

func (e *exam) nowhere(c podCase) Finding {
	if strings.Contains(c.message, "dial tcp") || strings.Contains(c.message, "i/o timeout") {
		return e.outOfReach(c)
	}
	return c.finding(NotFound, fmt.Sprintf("neither the node nor this machine has %s, and it was not pulled", c.name.Short()),
		"# check the name; if it is this project's image:\n"+e.thenNoPull(c, e.build(c)))
}
