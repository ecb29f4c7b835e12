package build

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/buildtool"
	"github.com/devload/devload/internal/driver/engine"
)

// runNerdctl gives the image a second, random name, and learns its ID by looking that up. Another build may have
// taken the image's own name by then, and nerdctl's --iidfile may be written inside a virtual machine.
func runNerdctl(ctx context.Context, nerdctl *engine.Nerdctl, request engine.Build) (digest.Digest, error) {
	for _, secret := range request.Secrets {
		// BuildKit would take the variable that it does not get for an empty secret.
		if secret.Env != "" && !nerdctl.SeesEnvironment() {
			return "", problem.Config.Errorf("its secret %s comes from the variable %s, "+
				"which %s may not pass on to the builder; give the secret as a `file`",
				secret.ID, secret.Env, nerdctl.Name())
		}
	}
	privateName := "devload-build:" + strings.ToLower(rand.Text())
	defer func() {
		cleanup, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		defer cancel()
		_ = nerdctl.Untag(cleanup, privateName) // A build that failed has made none.
	}()
	// BuildKit gives the image the first name, and nerdctl copies that to the others.
	args := slices.Concat([]string{"--progress=plain", "--tag=" + privateName}, buildArguments(request))
	words := nerdctl.Command("build", args...)
	cmd := buildtool.Command(ctx, words[0], words[1:]...)
	cmd.Dir = request.Dir
	err := inOwnCopy(ctx, nerdctl, request, func() error { return buildtool.Run(cmd, request.Log) })
	if err != nil {
		if isMissingFile(err) && !nerdctl.SeesEnvironment() {
			return "", fmt.Errorf("%w; if %s runs in a virtual machine, share that folder with it", err, nerdctl.Name())
		}
		return "", err
	}
	return nerdctl.BuiltAs(ctx, privateName)
}

func isMissingFile(err error) bool { return strings.Contains(err.Error(), "no such file") }
