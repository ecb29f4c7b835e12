package kube

import (
	"cmp"
	"context"

	"k8s.io/apimachinery/pkg/util/version"
)

// PullVerification is a kubelet's imagePullCredentialsVerificationPolicy. It says which of
// the images on the node a pod may use only if it could also have pulled them.
type PullVerification string

const (
	// NeverVerify lets every pod use every image on the node.
	NeverVerify PullVerification = "NeverVerify"
	// verifyPulled, the default, concerns only the images that the kubelet has pulled itself.
	verifyPulled PullVerification = "NeverVerifyPreloadedImages"
)

// The feature gate KubeletEnsureSecretPulledImages came with the first of these releases, and is on from the second.
var (
	verificationOffered   = version.MajorMinor(1, 33)
	verificationByDefault = version.MajorMinor(1, 35)
)

// PullVerificationOf asks a node's kubelet for its policy. If it cannot be asked, its version's default is assumed.
func (c *Client) PullVerificationOf(ctx context.Context, node, kubeletVersion string) PullVerification {
	release, err := version.ParseGeneric(kubeletVersion)
	if err != nil || release.LessThan(verificationOffered) {
		return NeverVerify
	}
	settings, _ := c.kubeletSettings(ctx, node) // Without them, the defaults apply.
	enabled, isSet := settings.FeatureGates["KubeletEnsureSecretPulledImages"]
	if !isSet {
		enabled = release.AtLeast(verificationByDefault)
	}
	if !enabled {
		return NeverVerify
	}
	return cmp.Or(settings.ImagePullCredentialsVerificationPolicy, verifyPulled)
}
