package build

import (
	"cmp"
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/devload/devload/internal/base/hostpath"
	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/pkg/build/dockerfile"
	"github.com/devload/devload/pkg/event"
)

// settings puts the builder's settings in the engine's terms. It folds in the flags that decide what is read.
func (d *Dockerfile) settings(options Options) engine.Build {
	build := engine.Build{
		Context:   d.Context,
		Target:    d.Target,
		Args:      map[string]string{},
		Contexts:  map[string]string{},
		Platforms: options.Platforms,
		Dir:       d.Dir,

		PacksQuickly: options.InLoop,
	}
	if options.NoCache {
		build.Flags = []engine.Flag{{Name: "no-cache", Value: "true"}}
	}
	maps.Copy(build.Args, d.Args)
	maps.Copy(build.Contexts, d.Contexts)
	for _, flag := range parseFlags(d.Flags) {
		d.applyFlag(flag, &build)
	}
	maps.Copy(build.Args, options.Args)

	for name, place := range build.Contexts {
		if !engine.IsRemote(place) {
			build.Contexts[name] = hostpath.Resolve(absolute(d.Dir), place)
		}
	}
	build.Dockerfile = cmp.Or(build.Dockerfile, d.File)
	if !engine.IsRemote(build.Context) {
		build.Context = absolute(build.Context)
		build.Dockerfile = findDockerfile(build.Context, build.Dockerfile)
	}
	for _, secret := range d.Secrets {
		build.Secrets = append(build.Secrets, engine.Secret(secret))
	}
	for _, agent := range d.SSH {
		build.SSH = append(build.SSH, engine.SSHAgent(agent))
	}
	return build
}

func (d *Dockerfile) applyFlag(flag engine.Flag, build *engine.Build) {
	key, value, hasValue := strings.Cut(flag.Value, "=")
	switch flag.Name {
	case "build-arg":
		if !hasValue {
			value, hasValue = d.variable(key)
		}
		if hasValue {
			build.Args[key] = value
		}
	case "build-context":
		build.Contexts[key] = value
	case "file":
		build.Dockerfile = hostpath.Resolve(absolute(d.Dir), flag.Value)
	case "target":
		build.Target = cmp.Or(d.Target, flag.Value)
	default:
		build.Flags = append(build.Flags, flag)
	}
}

func (d *Dockerfile) variable(name string) (value string, isSet bool) {
	value, isSet = os.LookupEnv(name)
	if !isSet {
		value, isSet = d.Env[name]
	}
	return value, isSet
}

// findDockerfile takes the other usual names in place of Dockerfile, as buildx and podman do.
func findDockerfile(context, file string) string {
	const usual = "Dockerfile"
	if file != "" && file != usual {
		return hostpath.Resolve(context, file)
	}
	for _, name := range dockerfile.Names {
		if exists(filepath.Join(context, name)) {
			return filepath.Join(context, name)
		}
	}
	return filepath.Join(context, usual)
}

// parseFlags pairs the words of a command line. pflag cannot, since it drops the flags that it does not know.
func parseFlags(words []string) []engine.Flag {
	var flags []engine.Flag
	for len(words) > 0 {
		name, value, hasValue := strings.Cut(strings.TrimLeft(words[0], "-"), "=")
		words = words[1:]
		switch {
		case hasValue:
		case len(words) > 0 && !strings.HasPrefix(words[0], "-"):
			value, words = words[0], words[1:]
		default:
			value = "true"
		}
		flags = append(flags, engine.Flag{Name: longName(name), Value: value})
	}
	return flags
}

func longName(name string) string {
	shorthands := map[string]string{"D": "debug", "f": "file", "m": "memory", "o": "output", "q": "quiet", "t": "tag"}
	return cmp.Or(shorthands[name], name)
}

// flagValue returns the value of the last flag of this name, or nothing.
func flagValue(flags []engine.Flag, name string) string {
	for _, flag := range slices.Backward(flags) {
		if flag.Name == name {
			return flag.Value
		}
	}
	return ""
}

// dropsFlag reports whether a flag would undo devload's own, and warns if the user would miss its effect.
func (r Request) dropsFlag(ctx context.Context, flag engine.Flag) bool {
	var why string
	switch flag.Name {
	case "load", "progress", "quiet":
		return true
	case "output", "push", "metadata-file", "iidfile", "call", "check":
		why = "devload leaves the image in the engine"
	case "platform":
		why = "devload builds for the nodes' platforms"
	case "pull":
		if len(r.Built) == 0 || flag.Value != "true" {
			return false
		}
		why = "it would replace the images that were just built for it"
	default:
		return false
	}
	event.WarnOncef(ctx, "%s is built without its flag %s, since %s", r.Name, flag.Name, why)
	return true
}
