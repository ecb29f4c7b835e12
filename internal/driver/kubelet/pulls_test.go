package kubelet

import (
	"testing"

	"github.com/opencontainers/go-digest"
)

const (
	repository = "docker.io/library/app"
	settings   = "/var/lib/kubelet/config.yaml:kind: KubeletConfiguration\n"
	policy     = "/var/lib/kubelet/config.yaml:imagePullCredentialsVerificationPolicy: "
)

var id = digest.FromString("config")

func recordLine(of, content string) string { return recordName(of) + ":" + content + "\n" }

func pulled(from, access string) string {
	return recordLine(id.String(), `{"credentialMapping":{"`+from+`":{`+access+`}}}`)
}

func TestJudge(t *testing.T) {
	const (
		public     = `"nodePodsAccessible":true`
		withSecret = `"kubernetesSecrets":[{"name":"login"}]`
		allowlist  = policy + "NeverVerifyAllowlistedImages\n" +
			"/var/lib/kubelet/config.yaml:preloadedImagesVerificationAllowlist:\n/var/lib/kubelet/config.yaml:- "
	)
	for name, each := range map[string]struct {
		listing string
		want    Verdict
	}{
		"never pulled":                 {settings, Accepted},
		"another image was pulled":     {recordLine("sha256:other", "{}") + settings, Accepted},
		"pulled from its repository":   {pulled(repository, public) + settings, Accepted},
		"pulled from another":          {pulled("quay.io/app", public) + settings, IDRefused},
		"pulled with a secret":         {pulled(repository, withSecret) + settings, IDRefused},
		"a damaged record":             {recordLine(id.String(), "{") + settings, IDRefused},
		"an ID as CRI-O writes it":     {recordLine(id.Encoded(), "{}") + settings, IDRefused},
		"NeverVerify":                  {pulled("quay.io/app", public) + policy + "NeverVerify\n", Accepted},
		"AlwaysVerify":                 {policy + "AlwaysVerify\n", PullRequired},
		"AlwaysVerify, after its pull": {pulled(repository, public) + policy + "AlwaysVerify\n", Accepted},
		"on the allowlist":             {allowlist + repository + "\n", Accepted},
		"below a wildcard":             {allowlist + "docker.io/*\n", Accepted},
		"off the allowlist":            {allowlist + "docker.io/library/ap\n", PullRequired},
		"a drop-in file wins": {
			policy + "AlwaysVerify\n" +
				"/etc/kubernetes/kubelet.conf.d/1.conf:imagePullCredentialsVerificationPolicy: NeverVerify\n", Accepted,
		},
		"the gate was turned off": {
			pulled("quay.io/app", public) +
				"/var/lib/kubelet/config.yaml:featureGates: {KubeletEnsureSecretPulledImages: false}\n", Accepted,
		},
	} {
		if got := parseListing(each.listing).Judge(id, repository); got != each.want {
			t.Errorf("%s: got the verdict %d, want %d", name, got, each.want)
		}
	}
}

func TestEstimateFromNames(t *testing.T) {
	manifest := "@" + digest.FromString("manifest").String()
	for name, want := range map[string]Verdict{
		"quay.io/app:1":                Accepted,
		"import-2026-01-02" + manifest: Accepted,
		"quay.io/app" + manifest:       IDRefused,
		repository + manifest:          IDRefused,
	} {
		pulls := FromNames(map[string]digest.Digest{name: id})
		pulls.Verification = parseListing(settings).Verification
		if got := pulls.Judge(id, repository); got != want {
			t.Errorf("beside %s: got the verdict %d, want %d", name, got, want)
		}
	}
}
