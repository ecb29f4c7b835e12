package project

import (
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/pkg/build"
)

// entryFor spells an image as a devload.yaml in the folder would. The entry is nil if that cannot be done,
// and lost then gives the reason.
func (b base) entryFor(image spec.Image) (entry *imageKeys, lost []string) {
	plain, lost := spec.Unwrap(image.Builder)
	if image.Hooks != nil {
		lost = append(lost, "the hooks of its config")
	}
	entry = &imageKeys{Name: image.Name}
	switch builder := plain.(type) {
	case *build.Dockerfile:
		if builder.Inline != "" || engine.IsRemote(builder.Context) {
			return nil, []string{"its Dockerfile is no local file"}
		}
		entry.Dockerfile = b.dockerfileKeys(builder)
		if image.Sync != nil {
			entry.Sync = &syncKey{isOn: true, patterns: image.Sync.Patterns}
		}
		if len(image.Mappings) > 0 {
			lost = append(lost, "any file of its bind mounts and sync rules that the Dockerfile does not copy")
		}
		for _, secret := range builder.Secrets {
			if builder.Env[secret.Env] != "" && os.Getenv(secret.Env) == "" {
				lost = append(lost, "the value of "+secret.Env+", which you must export for its secret")
			}
		}
	case *build.Go:
		entry.Go = &goKeys{Package: b.relative(filepath.Join(builder.Dir, builder.Package))}
	case *build.Ko:
		entry.Ko = b.koKeys(builder)
	default:
		return nil, lost
	}
	return entry, lost
}

func (b base) dockerfileKeys(builder *build.Dockerfile) *dockerfileKeys {
	keys := &dockerfileKeys{
		Context:  b.relative(builder.Context),
		File:     builder.File,
		Target:   builder.Target,
		Args:     builder.Args,
		Contexts: maps.Clone(builder.Contexts),
		Flags:    builder.Flags,
	}
	if filepath.IsAbs(keys.File) {
		keys.File = base(builder.Context).relative(keys.File)
	}
	for name, place := range keys.Contexts {
		if !engine.IsRemote(place) {
			keys.Contexts[name] = b.relative(base(builder.Dir).path(place))
		}
	}
	for _, secret := range builder.Secrets {
		secret.File = b.relative(secret.File)
		keys.Secrets = append(keys.Secrets, secretKeys(secret))
	}
	for _, agent := range builder.SSH {
		keys.SSH = append(keys.SSH, strings.TrimSuffix(agent.ID+"="+strings.Join(agent.Paths, ","), "="))
	}
	return keys
}

func (b base) koKeys(builder *build.Ko) *koKeys {
	keys := &koKeys{Dir: b.relative(builder.Dir), Package: builder.Package, Base: builder.Base, Labels: builder.Labels}
	if builder.Settings != nil {
		keys.Env, keys.Flags, keys.Ldflags = builder.Settings.Env, builder.Settings.Flags, builder.Settings.Ldflags
	}
	return keys
}

// relative spells a path as a file in the folder would.
func (b base) relative(path string) string {
	relative, err := filepath.Rel(string(b), path)
	if err != nil || path == "" {
		return path
	}
	relative = filepath.ToSlash(relative)
	if !strings.HasPrefix(relative, ".") {
		return "./" + relative
	}
	return relative
}
