package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/internal/driver/kubelet"
	"github.com/devload/devload/internal/store"
)

// The checks in this file concern an image that the pod's node lists under the pod's name.

func (e *exam) broken(ctx context.Context, c podCase) (Finding, bool) {
	_, has := find(e.nodeOf(c), string(c.name))
	if !has || c.reason != "CreateContainerError" || !c.says("unpack", "snapshot") || c.says("no space left") {
		return Finding{}, false
	}
	fix := "# this machine lacks it; in the image's project:\n" + e.build(c)
	if e.Local.Find(ctx, c.name) != nil {
		fix = e.load(c.name)
	}
	return c.finding(Broken, fmt.Sprintf("the node lists %s but lacks some of its layers", c.name.Short()), fix), true
}

// pullsAnyway explains a pod that asks a registry for an image that was loaded.
func (e *exam) pullsAnyway(_ context.Context, c podCase) (Finding, bool) {
	stored, has := find(e.nodeOf(c), string(c.name))
	if !has || c.container.ImagePullPolicy != corev1.PullAlways {
		return Finding{}, false
	}
	pulled := slices.ContainsFunc(e.nodeOf(c).Images, func(s store.Record) bool {
		return s.ID == stored.ID && !s.Ours && strings.HasPrefix(s.Name, c.name.Repository()+"@")
	})
	// If the image came from its registry, the pull is meant, and the registry's failure is the better finding.
	return e.policyIsAlways(c, stored), !pulled || c.host() == "docker.io"
}

func (e *exam) policyIsAlways(c podCase, stored store.Record) Finding {
	why := "imagePullPolicy: Always"
	if c.name.Tag() == "latest" {
		why += ", the default for :latest,"
	}
	cause := fmt.Sprintf("%s is on the node, but %s makes it ask a registry", c.name.Short(), why)
	fact := fmt.Sprintf("%s has it as %.19s", c.pod.Spec.NodeName, stored.ID)
	return c.finding(PullPolicyAlways, cause, e.stopPulling(c), fact)
}

// pulledUnderOtherName explains a kubelet that verifies pulls, and so refuses an image that the node has.
func (e *exam) pulledUnderOtherName(ctx context.Context, c podCase) (Finding, bool) {
	node := e.nodeOf(c)
	stored, has := find(node, string(c.name))
	if !has || stored.ID == "" || c.reason == "ImageInspectError" {
		return Finding{}, false
	}
	switch node.Pulls.Judge(stored.ID, c.name.Repository()) {
	case kubelet.IDRefused:
		return e.idIsRefused(ctx, c, stored), true
	case kubelet.PullRequired:
		cause := fmt.Sprintf("%s is on the node, but the kubelet's imagePullCredentialsVerificationPolicy is %s, "+
			"so it refuses an image that it has not pulled", c.name.Short(), node.Pulls.Verification.Policy)
		fix := "# change that policy in the kubelet's configuration, or have the node pull the image:\n" +
			e.load(c.name, "--via", "registry", "--rollout", "-n", c.pod.Namespace)
		return c.finding(NotStarted, cause, fix), true
	default:
		return Finding{}, false
	}
}

func (e *exam) idIsRefused(ctx context.Context, c podCase, stored store.Record) Finding {
	sources := strings.Join(e.nodeOf(c).Pulls.PulledFrom(stored.ID), " and ")
	cause := fmt.Sprintf("%s is on the node, but the kubelet once pulled the same image from %s, and keeps its ID "+
		"for pods that could pull it from there", c.name.Short(), cmp.Or(sources, "a registry"))
	fix := "# this machine lacks it; in the image's project:\n" + e.build(c)
	if e.Local.Find(ctx, c.name) != nil {
		fix = "# a load stores it under a derived ID, which the kubelet accepts:\n" + e.load(c.name)
	}
	fact := fmt.Sprintf("the kubelet of %s has a pull record for %.19s", c.pod.Spec.NodeName, stored.ID)
	return c.finding(PulledUnderOtherName, cause, fix, fact)
}

// presentButUnused is the last resort for an image that the node has and the kubelet did not take.
func (e *exam) presentButUnused(_ context.Context, c podCase) (Finding, bool) {
	stored, has := find(e.nodeOf(c), string(c.name))
	if !has {
		return Finding{}, false
	}
	if c.container.ImagePullPolicy == corev1.PullAlways {
		return e.policyIsAlways(c, stored), true
	}
	cause := fmt.Sprintf("%s is on the node now, but the kubelet did not get it at its last try", c.name.Short())
	fix := "# if it has only just been loaded, the kubelet's next try will find it; to try now:\n" + e.restart(c)
	return c.finding(NotStarted, cause, fix), true
}
