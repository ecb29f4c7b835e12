package detect

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/devload/devload/pkg/clients"
)

func TestFindRegistry(t *testing.T) {
	const (
		own      = "devload-registry/services/registry"
		addOn    = "container-registry/services/registry"
		hosting  = "configmaps/local-registry-hosting"
		nodePort = `{"metadata": {"namespace": "container-registry", "name": "registry"}, ` +
			`"spec": {"ports": [{"nodePort": 32000}]}}`
	)
	advertise := func(text string) string { return fmt.Sprintf(`{"data": {"localRegistryHosting.v1": %q}}`, text) }
	// A key is either a registry's push address, pull address and namespace, or a part of the error.
	for want, objects := range map[string]map[string]string{
		"localhost:5001 localhost:5001 ": {hosting: advertise("host: localhost:5001")},
		"localhost:5001 k3d-registry:5000 ": {
			hosting: advertise("host: localhost:5001\nhostFromContainerRuntime: k3d-registry:5000"),
		},
		"localhost:32000 localhost:32000 container-registry": {
			addOn: nodePort, hosting: advertise("host: localhost:32000"),
		},
		" localhost:5151 devload-registry": {own: "{}", addOn: nodePort},
		"has no registry": {
			hosting: advertise("host: localhost:5001\n" + strings.Repeat("a:\n", 50_000)),
		},
		"look for the cluster's registry": {own: "", hosting: advertise("host: localhost:5001")},
		"no registry":                     {hosting: advertise("help: none")},
	} {
		objects["nodes"] = `{"items": [{"metadata": {"name": "n"}}]}`
		cluster, err := detectWith(t, func(w http.ResponseWriter, r *http.Request) {
			for path, object := range objects {
				if strings.HasSuffix(r.URL.Path, path) {
					if object == "" {
						w.WriteHeader(http.StatusServiceUnavailable)
					}
					fmt.Fprint(w, object)
					return
				}
			}
			w.WriteHeader(http.StatusNotFound)
		})
		if err != nil {
			t.Fatal(err)
		}
		connections := clients.New(clients.Target{Kubeconfig: cluster.Kubeconfig})
		found, err := FindRegistry(t.Context(), connections, cluster)
		switch {
		case err != nil && !strings.Contains(err.Error(), want):
			t.Errorf("got %v, want %q", err, want)
		case err == nil && found.Push+" "+found.Pull+" "+found.Namespace != want:
			t.Errorf("got %+v, want %q", found, want)
		}
	}
}
