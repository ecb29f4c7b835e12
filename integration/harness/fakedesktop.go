//go:build linux

package harness

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/devload/devload/integration/lab"
)

// FakeDesktop imitates Docker Desktop's socket, in front of a real engine, and returns its address.
// Its source is closed, so these traits are from its users' reports:
//   - Listings lack containers with the label of the namespace kube-system (docker/for-mac#3848), and
//     sandboxes (docker/cli#2446). A container can still be reached by its ID.
//   - Listings lack the nodes of its kind cluster, though `docker exec desktop-control-plane` works.
//   - `docker info` gives the name docker-desktop and the system Docker Desktop.
func FakeDesktop(t *testing.T, engine *lab.Engine, kindCluster string) string {
	t.Helper()
	proxy := EngineProxy(engine)
	proxy.ModifyResponse = func(response *http.Response) error {
		switch path := response.Request.URL.Path; {
		case strings.HasSuffix(path, "/containers/json"):
			return editBody(response, func(body []byte) ([]byte, error) {
				return withoutSystemContainers(body, kindCluster)
			})
		case strings.HasSuffix(path, "/info"):
			return editBody(response, asDesktopInfo)
		}
		return nil
	}
	return ServeEngine(t, proxy)
}

func withoutSystemContainers(listing []byte, kindCluster string) ([]byte, error) {
	var containers []json.RawMessage
	if err := json.Unmarshal(listing, &containers); err != nil {
		return nil, err
	}
	return json.Marshal(slices.DeleteFunc(containers, func(described json.RawMessage) bool {
		var container struct{ Labels map[string]string }
		_ = json.Unmarshal(described, &container) // It is part of what has just been read.
		return container.Labels["io.kubernetes.pod.namespace"] == "kube-system" ||
			container.Labels["io.kubernetes.docker.type"] == "podsandbox" ||
			container.Labels["io.x-k8s.kind.cluster"] == kindCluster
	}))
}

func asDesktopInfo(body []byte) ([]byte, error) {
	var info map[string]json.RawMessage
	if err := json.Unmarshal(body, &info); err != nil {
		return nil, err
	}
	info["Name"], info["OperatingSystem"] = json.RawMessage(`"docker-desktop"`), json.RawMessage(`"Docker Desktop"`)
	return json.Marshal(info)
}
