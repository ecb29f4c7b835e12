package doctor

import (
	"context"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/devload/devload/internal/store"
	"github.com/devload/devload/internal/store/containerd"
	"github.com/devload/devload/internal/workload/spelling"
	"github.com/devload/devload/pkg/image"
)

// The checks in this file concern a pod whose name for its image is not the name that the image has.

func (e *exam) invalidName(ctx context.Context, c podCase) (Finding, bool) {
	_, err := image.ParseName(c.container.Image)
	fix := "# correct the name in the manifest"
	lower, lowerErr := image.ParseName(strings.ToLower(strings.TrimSpace(c.container.Image)))
	if lowerErr == nil && slices.Contains(e.knownNames(c), lower) {
		fix += "; until then:\n" + e.switchTo(ctx, c, lower)
	}
	return c.finding(NameMismatch, err.Error(), fix), true
}

func (e *exam) inOtherNamespace(ctx context.Context, c podCase) (Finding, bool) {
	node := e.nodeOf(c)
	if e.isOnNode(c, c.name) {
		return Finding{}, false
	}
	for _, namespace := range slices.Sorted(maps.Keys(node.OtherNamespaces)) {
		// The namespace moby is the engine's own.
		if namespace == "moby" || !slices.Contains(node.OtherNamespaces[namespace], string(c.name)) {
			continue
		}
		cause := fmt.Sprintf("%s is in containerd's namespace %s, and the kubelet sees only k8s.io",
			c.name.Short(), namespace)
		script := export(node, namespace, string(c.name)) + " | " + ctr(node, containerd.Namespace, "import", "-")
		return c.finding(NameMismatch, cause, e.loadOrRun(ctx, c, script)), true
	}
	return Finding{}, false
}

// underOtherPrefix finds the image on the node as localhost/NAME, or under a name that was not normalised.
func (e *exam) underOtherPrefix(ctx context.Context, c podCase) (Finding, bool) {
	node := e.nodeOf(c)
	if e.isOnNode(c, c.name) || node.Ctr == "" || c.host() != "docker.io" || c.name.Tag() == "" {
		return Finding{}, false
	}
	for _, stored := range node.Images {
		name := image.Name(stored.Name)
		if path.Base(name.Repository()) == path.Base(c.name.Repository()) && name.Tag() == c.name.Tag() {
			cause := fmt.Sprintf("the pod asks for %s, and the node has it as %s", c.name, name)
			script := ctr(node, containerd.Namespace, "tag", stored.Name, string(c.name))
			return c.finding(NameMismatch, cause, e.loadOrRun(ctx, c, script)), true
		}
	}
	return Finding{}, false
}

// loadOrRun loads the pod's image if this machine has it, and otherwise runs the script on the pod's node.
func (e *exam) loadOrRun(ctx context.Context, c podCase, script string) string {
	if e.Local.Find(ctx, c.name) != nil {
		return e.loadForPod(ctx, c)
	}
	return e.thenNoPull(c, onNode(e.nodeOf(c), script))
}

// otherDigest explains NAME:TAG@DIGEST where the tag is known, and the digest is not.
func (e *exam) otherDigest(ctx context.Context, c podCase) (Finding, bool) {
	written, _, hasDigest := strings.Cut(c.container.Image, "@")
	tagged, err := image.ParseName(written)
	if !hasDigest || err != nil || e.isAnywhere(ctx, c) || !slices.Contains(e.knownNames(c), tagged) {
		return Finding{}, false
	}
	cause := fmt.Sprintf("the kubelet goes by the digest and ignores the tag; %s has %s, but not under that digest",
		e.placeOf(c, tagged), tagged.Short())
	fix := "# if that build will do, take the digest out of the manifest; until then:\n" + e.switchTo(ctx, c, tagged)
	return c.finding(DigestMismatch, cause, fix), true
}

var versionTag = regexp.MustCompile(`^v?[0-9]`)

// nearName explains a name that nothing has, where the node or this machine has one that may be meant.
func (e *exam) nearName(ctx context.Context, c podCase) (Finding, bool) {
	if !isChosenName(c.name) || e.isAnywhere(ctx, c) || e.Local.Failure(ctx, c.name) != nil {
		return Finding{}, false
	}
	known := e.knownNames(c)
	// The registry may well have the pod's version, so another version is no fix.
	if c.pullWasBlocked() {
		known = slices.DeleteFunc(known, func(name image.Name) bool {
			return name.Repository() == c.name.Repository() && versionTag.MatchString(name.Tag())
		})
	}
	meant := spelling.Closest(c.name, known)
	if meant == "" {
		meant = e.otherTag(c, known)
	}
	if meant == "" {
		return Finding{}, false
	}
	code := NotFound
	if meant.Repository() == c.name.Repository() && e.isOnNode(c, meant) {
		code = NameMismatch
	}
	cause := fmt.Sprintf("%s; %s has %s, which may be meant", e.absence(c), e.placeOf(c, meant), meant.Short())
	fix := fmt.Sprintf("# if %s is meant, correct the manifest; until then:\n%s\n%s",
		meant.Short(), e.switchTo(ctx, c, meant), comment("if not, in the image's project: "+e.build(c)))
	return c.finding(code, cause, fix), true
}

// otherTag returns a name in the pod's repository, unless the pod seems to want another version from a registry.
func (e *exam) otherTag(c podCase, known []image.Name) image.Name {
	for _, name := range known {
		if name.Repository() != c.name.Repository() {
			continue
		}
		tagForgotten := c.name.Tag() == "latest"
		if tagForgotten || c.host() == "docker.io" && e.isOnNode(c, name) && !c.pullWasBlocked() {
			return name
		}
	}
	return ""
}

// knownNames lists the names that a person could have meant instead: first from the node, then from this machine.
func (e *exam) knownNames(c podCase) []image.Name {
	var names []image.Name
	for _, stored := range e.nodeOf(c).Images {
		// The kubelet cannot find a name that is not in its full form.
		name, err := image.ParseName(stored.Name)
		if err == nil && string(name) == stored.Name {
			names = append(names, name)
		}
	}
	names = append(names, slices.Sorted(e.Local.Names)...)
	return slices.DeleteFunc(names, func(name image.Name) bool { return name == c.name || !isChosenName(name) })
}

// isChosenName is true of a name that a person chose, and false of a name that a tool derived from a build.
func isChosenName(name image.Name) bool {
	return name.Tag() != "" && !name.IsRef() && !store.IsOneOff(string(name))
}

func (e *exam) isOnNode(c podCase, name image.Name) bool {
	_, has := find(e.nodeOf(c), string(name))
	return has
}

// placeOf says who has one of the knownNames.
func (e *exam) placeOf(c podCase, name image.Name) string {
	if e.isOnNode(c, name) {
		return "the node"
	}
	return "this machine"
}

// switchTo is the fix that moves the pod to one of the knownNames, which it loads first if this machine has it.
func (e *exam) switchTo(ctx context.Context, c podCase, name image.Name) string {
	unreadable := e.whyUnreadable(ctx, name)
	if unreadable != "" && !e.isOnNode(c, name) {
		return comment("first mend this, and load it: "+unreadable) + "\n" + e.useImage(c, name)
	}
	if e.Local.Find(ctx, name) == nil {
		return e.useImage(c, name)
	}
	return e.load(name) + "\n" + e.useImage(c, name)
}
