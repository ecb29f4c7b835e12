package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/driver/store"
	"github.com/devload/devload/pkg/image"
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

// pulledUnderOtherName explains a kubelet that keeps an image for the repositories that it has pulled it from.
func (e *exam) pulledUnderOtherName(ctx context.Context, c podCase) (Finding, bool) {
	stored, has := find(e.nodeOf(c), string(c.name))
	if !has || stored.ID == "" || c.reason == "ImageInspectError" {
		return Finding{}, false
	}
	var aliases []string
	for _, each := range e.nodeOf(c).Images {
		if each.ID == stored.ID && !each.Ours {
			aliases = append(aliases, each.Name)
		}
	}
	pulled := image.Name(store.PulledElsewhere(string(c.name), aliases))
	if pulled == "" || e.pullVerification(ctx, c) == kube.NeverVerify {
		return Finding{}, false
	}
	cause := fmt.Sprintf("%s is on the node, but the kubelet once pulled the same image from %s, "+
		"and lets pods use it only under that repository", c.name.Short(), pulled.Repository())
	fix := "# any change to the image ends this, since the kubelet goes by the image's ID;\n" +
		"# or name the image as it was pulled, with the pull secret that it needed, if any:\n" + e.useImage(c, pulled)
	fact := fmt.Sprintf("%s has %.19s as %s too", c.pod.Spec.NodeName, stored.ID, pulled.Short())
	return c.finding(PulledUnderOtherName, cause, fix, fact), true
}

func (e *exam) pullVerification(ctx context.Context, c podCase) kube.PullVerification {
	node := e.detected(c.pod.Spec.NodeName)
	return e.API.PullVerificationOf(ctx, node.Name, node.KubeletVersion)
}

// presentButUnused is what is left to say of an image that the node has and the kubelet did not take.
func (e *exam) presentButUnused(ctx context.Context, c podCase) (Finding, bool) {
	stored, has := find(e.nodeOf(c), string(c.name))
	if !has {
		return Finding{}, false
	}
	if c.container.ImagePullPolicy == corev1.PullAlways {
		return e.policyIsAlways(c, stored), true
	}
	cause := fmt.Sprintf("%s is on the node now, but the kubelet did not get it at its last try", c.name.Short())
	fix := "# if it has only just been loaded, the kubelet's next try will find it; to try now:\n" + e.restart(c)
	policy := e.pullVerification(ctx, c)
	if policy == kube.NeverVerify {
		return c.finding(NotStarted, cause, fix), true
	}
	fact := fmt.Sprintf("the kubelet's imagePullCredentialsVerificationPolicy is %s, "+
		"under which it can refuse an image that the pod could not pull", policy)
	fix += "\n# if that does not help, set that policy to NeverVerify in the kubelet's configuration"
	return c.finding(NotStarted, cause, fix, fact), true
}
