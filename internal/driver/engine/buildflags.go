package engine

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/docker/go-units"
	"github.com/moby/moby/api/types/build"
	"github.com/moby/moby/client"

	"github.com/devload/devload/internal/base/problem"
)

// Flag is a flag of `docker build`, by its long name.
type Flag struct {
	Name  string
	Value string // It is "true" for a flag that takes none.
}

func (f Flag) String() string { return "--" + f.Name + "=" + f.Value }

// IsRemote reports whether the builder fetches a context, such as a Git repository or an image. Any other is a folder.
func IsRemote(context string) bool {
	return strings.Contains(context, "://") || strings.HasPrefix(context, "git@") ||
		strings.HasPrefix(context, "github.com/")
}

var errNeedsBuildx = errors.New("needs buildx; install Docker's buildx plugin")

// buildOptions puts a build in the terms of the Engine API, which has fewer settings than the command.
func (e *Engine) buildOptions(request Build) (client.ImageBuildOptions, error) {
	args := map[string]*string{}
	for key, value := range request.Args {
		args[key] = &value
	}
	options := client.ImageBuildOptions{
		Version:       build.BuilderBuildKit,
		RemoteContext: "client-session",
		Tags:          []string{request.Name},
		Dockerfile:    filepath.Base(request.Dockerfile),
		Target:        request.Target,
		BuildArgs:     e.settings.ParseProxyConfig(e.host, args),
		Platforms:     request.Platforms,
		Labels:        map[string]string{},
	}
	if IsRemote(request.Context) {
		return options, problem.Config.Errorf("a remote context %w", errNeedsBuildx)
	}
	if len(request.Contexts) > 0 {
		return options, problem.Config.Errorf("a named context %w", errNeedsBuildx)
	}
	for _, flag := range request.Flags {
		if err := flag.applyTo(&options); err != nil {
			return options, problem.Config.Errorf("its flag %s %w", flag.Name, err)
		}
	}
	return options, nil
}

func (f Flag) applyTo(options *client.ImageBuildOptions) error {
	switch f.Name {
	case "add-host":
		// The command takes HOST=ADDRESS too, and the API only HOST:ADDRESS.
		options.ExtraHosts = append(options.ExtraHosts, strings.Replace(f.Value, "=", ":", 1))
	case "cache-from":
		if strings.Contains(f.Value, "=") {
			return errNeedsBuildx
		}
		options.CacheFrom = append(options.CacheFrom, f.Value)
	case "label":
		key, value, _ := strings.Cut(f.Value, "=")
		options.Labels[key] = value
	case "network":
		options.NetworkMode = f.Value
	case "no-cache":
		options.NoCache = f.Value == "true"
	case "pull":
		options.PullParent = f.Value == "true"
	case "shm-size":
		size, err := units.RAMInBytes(f.Value)
		if err != nil {
			return fmt.Errorf("has an %w", err)
		}
		options.ShmSize = size
	case "tag":
		options.Tags = append(options.Tags, f.Value)
	default:
		return errNeedsBuildx
	}
	return nil
}
