package kubelet

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/devload/devload/internal/testkit/kubetest"
)

func TestPullVerificationOf(t *testing.T) {
	const gate = `"featureGates": {"KubeletEnsureSecretPulledImages": %t}`
	for _, each := range []struct {
		version  string
		settings string // It is empty if the user may not read them.
		want     string
	}{
		{"v1.34.3", "", neverVerify},
		{"v1.35.0+k3s1", "", verifyPulled},
		{"v1.34.3", fmt.Sprintf(gate, true), verifyPulled},
		{"v1.35.0", fmt.Sprintf(gate, false), neverVerify},
		{"v1.36.1", `"imagePullCredentialsVerificationPolicy": "NeverVerify"`, neverVerify},
		{"", "", neverVerify},
	} {
		api := kubetest.Serve(t, func(w http.ResponseWriter, r *http.Request) {
			if each.settings == "" || r.URL.Path != "/api/v1/nodes/n/proxy/configz" {
				w.WriteHeader(http.StatusForbidden)
				return
			}
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"kubeletconfig": {%s}}`, each.settings)
		})
		got := PullVerificationOf(t.Context(), api, "n", each.version).Policy
		if got != each.want {
			t.Errorf("%s with {%s}: got %s, want %s", each.version, each.settings, got, each.want)
		}
	}
}
