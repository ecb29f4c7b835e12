package prune

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/devload/devload/internal/testkit/kubetest"
)

func TestEveryKindOfContainerUsesItsImage(t *testing.T) {
	api := kubetest.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/api/v1/pods" {
			fmt.Fprint(w, "{}")
			return
		}
		fmt.Fprint(w, `{"items": [{"spec": {"nodeName": "n"}, "status": {"containerStatuses": [{"imageID": "main"}],
			"initContainerStatuses": [{"imageID": "init"}], "ephemeralContainerStatuses": [{"imageID": "debug"}]}}]}`)
	})
	var use Use
	err := use.readWorkloads(t.Context(), api, "")
	for _, id := range []string{"main", "init", "debug"} {
		if use.running[running{"n", id}] == "" {
			t.Errorf("%s is not in use: %v", id, err)
		}
	}
}
