//go:build conformance

package conformance

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/devload/devload/integration/krustlet"
	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/process"
)

// tellsLogin fails every fetch with the credentials that it was given.
type tellsLogin struct{}

func (tellsLogin) Fetch(_ context.Context, request krustlet.Request) ([]byte, error) {
	return nil, errors.New(request.Username + ":" + request.Password)
}

func TestReplicaTakesTheLoginOfTheExactRegistry(t *testing.T) {
	theLab, err := lab.Current()
	check(t, err)
	node, err := krustlet.Start(t.Context(), krustlet.Options{Name: unique("krustlet"), Fetcher: tellsLogin{}})
	check(t, err)
	t.Cleanup(func() { check(t, node.Stop(t.Context())) })
	secret := unique("login")
	check(t, process.Run(theLab.Cluster.Kubectl(t.Context(), "create", "secret", "docker-registry", secret,
		"--docker-server=127.0.0.1:5000", "--docker-username=me", "--docker-password=secret")))
	spec := fmt.Sprintf(`--overrides={"spec":{"nodeName":%q,"imagePullSecrets":[{"name":%q}],`+
		`"tolerations":[{"operator":"Exists"}]}}`, node.Name, secret)
	for image, want := range map[string]string{"127.0.0.1:5000/app:v1": "me:secret", "127.0.0.1/app:v1": ":"} {
		name := unique("pod")
		check(t, process.Run(theLab.Cluster.Kubectl(t.Context(), "run", name, "--image="+image, spec)))
		check(t, process.Retry(t.Context(), time.Minute, func() error {
			for _, pod := range node.Pods() {
				if pod.Name == name && pod.Err != nil && pod.Err.Error() == want {
					return nil
				}
			}
			return fmt.Errorf("%s was not fetched as %q: %+v", image, want, node.Pods())
		}))
	}
}
