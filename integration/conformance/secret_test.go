//go:build conformance

package conformance

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/devload/devload/integration/harness"

	"github.com/devload/devload/integration/krustlet"
	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/process"
)

// loginReporter fails every fetch with the credentials that it was given.
type loginReporter struct{}

func (loginReporter) Fetch(_ context.Context, request krustlet.Request) ([]byte, error) {
	return nil, errors.New(request.Username + ":" + request.Password)
}

func TestReplicaTakesTheLoginOfTheExactRegistry(t *testing.T) {
	theLab, err := lab.Current()
	harness.Check(t, err)
	node, err := krustlet.Start(t.Context(),
		krustlet.Options{Name: harness.Unique("krustlet"), Fetcher: loginReporter{}})
	harness.Check(t, err)
	t.Cleanup(func() { harness.Check(t, node.Stop(t.Context())) })
	secret := harness.Unique("login")
	harness.Check(t, process.Run(theLab.Cluster.Kubectl(t.Context(), "create", "secret", "docker-registry", secret,
		"--docker-server=127.0.0.1:5000", "--docker-username=me", "--docker-password=secret")))
	spec := fmt.Sprintf(`--overrides={"spec":{"nodeName":%q,"imagePullSecrets":[{"name":%q}],`+
		`"tolerations":[{"operator":"Exists"}]}}`, node.Name, secret)
	for image, want := range map[string]string{"127.0.0.1:5000/app:v1": "me:secret", "127.0.0.1/app:v1": ":"} {
		name := harness.Unique("pod")
		harness.Check(t, process.Run(theLab.Cluster.Kubectl(t.Context(), "run", name, "--image="+image, spec)))
		harness.Check(t, process.Retry(t.Context(), time.Minute, func() error {
			for _, pod := range node.Pods() {
				if pod.Name == name && pod.Err != nil && pod.Err.Error() == want {
					return nil
				}
			}
			return fmt.Errorf("%s was not fetched as %q: %+v", image, want, node.Pods())
		}))
	}
}
