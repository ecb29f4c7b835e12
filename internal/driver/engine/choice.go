package engine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/moby/moby/client"

	"github.com/devload/devload/internal/base/problem"
)

// kindVariable chooses the user's engine, on a machine that has several.
const kindVariable = "DEVLOAD_ENGINE"

// kind is an engine, by the name of its program.
type kind string

const (
	anyKind     kind = ""
	dockerKind  kind = "docker"
	podmanKind  kind = "podman"
	nerdctlKind kind = "nerdctl"
	finchKind   kind = "finch"
	colimaKind  kind = "colima"
	limaKind    kind = "nerdctl.lima"
)

// nerdctlKinds are tried in this order. Lima's is last, since it is installed with colima too.
var nerdctlKinds = []kind{nerdctlKind, finchKind, colimaKind, limaKind}

func chosenKind() (kind, error) {
	chosen := kind(os.Getenv(kindVariable))
	if chosen == anyKind || chosen == dockerKind || chosen == podmanKind || slices.Contains(nerdctlKinds, chosen) {
		return chosen, nil
	}
	return anyKind, problem.Config.Errorf(
		"%s=%q names no engine; set it to docker, podman, nerdctl, finch, colima or nerdctl.lima", kindVariable, chosen)
}

// Local is the engine that holds the user's images: an [*Engine] or a [*Nerdctl].
type Local interface {
	// Image looks up a name, an ID or a digest reference.
	Image(ctx context.Context, reference string) (Image, error)
	// Tags lists the names of all images.
	Tags(ctx context.Context) ([]string, error)
	// Untag removes a name, and with its last name the image.
	Untag(ctx context.Context, name string) error
	Close()
}

// ConnectLocal is Connect for callers that can also work with nerdctl.
//
// An engine that is only stopped is not replaced by another, which may hold an older image of the same name.
func ConnectLocal(ctx context.Context) (Local, error) { return ChooseLocal(ctx, Connect) }

// ChooseLocal is ConnectLocal for a caller that has its own way to connect to Docker or podman.
func ChooseLocal(ctx context.Context, connect func(context.Context) (*Engine, error)) (Local, error) {
	chosen, err := chosenKind()
	if err != nil {
		return nil, err
	}
	if slices.Contains(nerdctlKinds, chosen) {
		return firstNerdctl(ctx, []kind{chosen})
	}
	docker, dockerErr := connect(ctx)
	if dockerErr == nil {
		return docker, nil
	}
	if chosen != anyKind || problem.CodeOf(dockerErr) != problem.EngineUnreachable {
		return nil, dockerErr
	}
	candidates := nerdctlsToTry(dockerErr)
	if len(candidates) == 0 {
		return nil, withOtherEngines(dockerErr)
	}
	nerdctl, err := firstNerdctl(ctx, candidates)
	if err != nil {
		return nil, problem.EngineUnreachable.Default(errors.Join(dockerErr, err))
	}
	return nerdctl, nil
}

// nerdctlsToTry returns the installed programs that may be used in place of Docker, given how Docker failed.
func nerdctlsToTry(dockerErr error) []kind {
	switch installed := installedClient(); {
	case installed == rancherDesktopClient && isAtDefaultSocket(dockerErr):
		// Rancher Desktop runs either Docker or containerd. If its nerdctl answers, Docker is not merely stopped.
		return installedOf([]kind{nerdctlKind})
	case installed == noDockerClient && isDefaultSocketMissing(dockerErr):
		return installedOf(nerdctlKinds)
	}
	return nil
}

func installedOf(kinds []kind) []kind {
	return slices.DeleteFunc(slices.Clone(kinds), func(k kind) bool { return !isInstalled(string(k)) })
}

// withOtherEngines adds how to choose the engines that are installed beside the one that failed.
func withOtherEngines(err error) error {
	others := nerdctlKinds
	if installedClient() != noDockerClient {
		others = append([]kind{podmanKind}, others...)
	}
	var settings []string
	for _, other := range installedOf(others) {
		settings = append(settings, kindVariable+"="+string(other))
	}
	if len(settings) == 0 {
		return err
	}
	return fmt.Errorf("%w; if your images are in another engine, set %s", err, strings.Join(settings, " or "))
}

// isAtDefaultSocket reports whether Docker failed at the address that it has when the user names none.
func isAtDefaultSocket(err error) bool {
	failed, found := errors.AsType[pingError](err)
	return found && failed.host == client.DefaultDockerHost && os.Getenv(client.EnvOverrideHost) == ""
}

func isDefaultSocketMissing(err error) bool {
	failed, _ := errors.AsType[pingError](err)
	return isAtDefaultSocket(err) && errors.Is(failed.cause, fs.ErrNotExist)
}
