package kubelet

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/devload/devload/internal/driver/kube"
)

// PullVerification says which of the images on a node its kubelet lets a pod use only if that pod could have
// pulled them. The zero value verifies none.
type PullVerification struct {
	Policy    string // It is the kubelet's imagePullCredentialsVerificationPolicy.
	Allowlist []string
}

// The policies.
const (
	neverVerify = "NeverVerify"
	// verifyPulled, the default, concerns only the images that the kubelet has pulled itself.
	verifyPulled   = "NeverVerifyPreloadedImages"
	verifyUnlisted = "NeverVerifyAllowlistedImages"
	alwaysVerify   = "AlwaysVerify"
)

// IsOn reports whether any image is verified.
func (v PullVerification) IsOn() bool { return v.Policy != "" && v.Policy != neverVerify }

// RequiresPull reports whether the kubelet refuses every image of a repository that it has not pulled itself.
func (v PullVerification) RequiresPull(repository string) bool {
	isListed := slices.ContainsFunc(v.Allowlist, func(pattern string) bool {
		prefix, isWildcard := strings.CutSuffix(pattern, "*")
		return pattern == repository || isWildcard && strings.HasPrefix(repository, prefix)
	})
	return v.Policy == alwaysVerify || v.Policy == verifyUnlisted && !isListed
}

// These releases brought the feature gate KubeletEnsureSecretPulledImages, and turned it on by default.
var (
	verificationOffered   = version.MajorMinor(1, 33)
	verificationByDefault = version.MajorMinor(1, 35)
)

// VerifiesPullsByDefault reports whether a kubelet of this version has the feature gate on.
func VerifiesPullsByDefault(kubeletVersion string) bool {
	return isAtLeast(kubeletVersion, verificationByDefault)
}

func isAtLeast(kubeletVersion string, least *version.Version) bool {
	release, err := version.ParseGeneric(kubeletVersion)
	return err == nil && release.AtLeast(least)
}

// PullVerificationOf asks a node's kubelet for its policy. If it cannot be asked, its version's default is assumed.
func PullVerificationOf(ctx context.Context, api *kube.Client, node, kubeletVersion string) PullVerification {
	var settings Settings
	if isAtLeast(kubeletVersion, verificationOffered) {
		settings, _ = SettingsOf(ctx, api, node) // Without them, the defaults apply.
	}
	return settings.PullVerification(VerifiesPullsByDefault(kubeletVersion))
}

// PullVerification returns the policy that results from the settings.
// onByDefault is the feature gate's value if the settings leave it out.
func (s Settings) PullVerification(onByDefault bool) PullVerification {
	enabled, isSet := s.FeatureGates["KubeletEnsureSecretPulledImages"]
	if !isSet {
		enabled = onByDefault
	}
	if !enabled {
		return PullVerification{Policy: neverVerify}
	}
	return PullVerification{
		Policy:    cmp.Or(s.ImagePullCredentialsVerificationPolicy, verifyPulled),
		Allowlist: s.PreloadedImagesVerificationAllowlist,
	}
}
