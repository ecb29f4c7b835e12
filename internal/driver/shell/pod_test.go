package shell

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/devload/devload/internal/driver/kube"
)

func TestPodMayOpenTheSocketUnderSELinux(t *testing.T) {
	options := podSpec("pause:1", nil).Containers[0].SecurityContext.SELinuxOptions
	if options == nil || options.Type != "spc_t" {
		t.Errorf("got the SELinux options %+v, want the type spc_t", options)
	}
}

// A Node lists only its 50 largest images, so the pause image may be missing there.
func TestPodBorrowsAnImageThatNeededNoSecret(t *testing.T) {
	const private = `{"spec": {"imagePullSecrets": [{"name": "login"}], "containers": [{"image": "private:1"}]}}`
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if strings.HasSuffix(r.URL.Path, "/pods") {
			fmt.Fprintf(w, `{"items": [%s, {"spec": {"containers": [{"image": "public:1"}]}}, %[1]s]}`, private)
			return
		}
		fmt.Fprint(w, `{"status": {"images": [{"names": ["private:1"]}]}}`)
	}))
	defer server.Close()
	kubeconfig := filepath.Join(t.TempDir(), "config")
	text := fmt.Sprintf("contexts: [{name: a, context: {cluster: a}}]\nclusters: [{name: a, cluster: {server: %q}}]",
		server.URL)
	if err := os.WriteFile(kubeconfig, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	api, err := kube.Open(kubeconfig, "a")
	if err != nil {
		t.Fatal(err)
	}
	if got, err := imageOn(t.Context(), api, "node"); got != "public:1" {
		t.Errorf("got %q and %v, want public:1", got, err)
	}
}
