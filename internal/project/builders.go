package project

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/devload/devload/internal/base/hostpath"
	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/image"
)

// imageKeys is one entry of devload.yaml's images. It has a field for each builder.
type imageKeys struct {
	Name       string          `yaml:"name,omitempty"`
	Needs      []string        `yaml:"needs,omitempty"`
	Patch      *bool           `yaml:"patch,omitempty"`
	Sync       *syncKey        `yaml:"sync,omitempty"`
	Dockerfile *dockerfileKeys `yaml:"dockerfile,omitempty"`
	Go         *goKeys         `yaml:"go,omitempty"`
	Ko         *koKeys         `yaml:"ko,omitempty"`
	Wasm       *wasmKeys       `yaml:"wasm,omitempty"`
}

// builderKeys are the settings of one builder, as the file spells them.
type builderKeys interface {
	builder(folder base) (build.Builder, error)
}

// chosenBuilder returns the settings of the entry's one builder. An entry that names none builds a Dockerfile.
func (k imageKeys) chosenBuilder(name string) (builderKeys, error) {
	var named []builderKeys
	if k.Dockerfile != nil {
		named = append(named, k.Dockerfile)
	}
	if k.Go != nil {
		named = append(named, k.Go)
	}
	if k.Ko != nil {
		named = append(named, k.Ko)
	}
	if k.Wasm != nil {
		named = append(named, k.Wasm)
	}
	switch len(named) {
	case 0:
		return dockerfileKeys{}, nil
	case 1:
		return named[0], nil
	}
	return nil, fmt.Errorf("%s needs exactly one builder: dockerfile, go, ko or wasm", name)
}

func (k imageKeys) target(folder base) (build.Target, error) {
	name := k.Name
	if name == "" && k.Wasm != nil {
		name = k.Wasm.defaultName()
	}
	if name == "" {
		return build.Target{}, errors.New("this image has no name; add one, as in `name: api:dev`")
	}
	name = spec.WithDefaultTag(name)
	keys, err := k.chosenBuilder(name)
	if err != nil {
		return build.Target{}, err
	}
	builder, err := keys.builder(folder)
	if err != nil {
		return build.Target{}, err
	}
	target := build.Target{Name: name, Builder: builder}
	return target, target.Check()
}

// base is the folder that a file's relative paths start from.
type base string

func (b base) path(written string) string {
	return hostpath.Expand(string(b), written)
}

type goKeys struct {
	Package string            `yaml:"package,omitempty"`
	Base    string            `yaml:"base,omitempty"`
	Flags   []string          `yaml:"flags,omitempty"`
	Env     map[string]string `yaml:"env,omitempty"`
}

func (k goKeys) builder(folder base) (build.Builder, error) {
	builder := &build.Go{Dir: string(folder), Package: k.Package, Base: k.Base, Flags: k.Flags, Env: k.Env}
	if strings.HasPrefix(k.Base, ".") { // It is a relative path.
		builder.Base = folder.path(k.Base)
	}
	return builder, nil
}

type koKeys struct {
	Dir     string            `yaml:"dir,omitempty"`
	Package string            `yaml:"package,omitempty"`
	Base    string            `yaml:"base,omitempty"`
	Env     []string          `yaml:"env,omitempty"`
	Flags   []string          `yaml:"flags,omitempty"`
	Ldflags []string          `yaml:"ldflags,omitempty"`
	Labels  map[string]string `yaml:"labels,omitempty"`
}

func (k koKeys) builder(folder base) (build.Builder, error) {
	builder := &build.Ko{Dir: folder.path(k.Dir), Package: k.Package, Base: k.Base, Labels: k.Labels}
	if len(k.Env)+len(k.Flags)+len(k.Ldflags) > 0 {
		builder.Settings = &build.KoSettings{Env: k.Env, Flags: k.Flags, Ldflags: k.Ldflags}
	}
	return builder, nil
}

type wasmKeys struct {
	Go      string `yaml:"go,omitempty"`
	Cargo   string `yaml:"cargo,omitempty"`
	Target  string `yaml:"target,omitempty"`
	File    string `yaml:"file,omitempty"`
	Command string `yaml:"command,omitempty"`
}

func (k wasmKeys) builder(folder base) (build.Builder, error) {
	return &build.Wasm{
		Dir: string(folder), Go: k.Go, Cargo: k.Cargo, Target: k.Target, File: k.File, Command: k.Command,
	}, nil
}

// defaultName comes from the binary's file name. It is empty if the keys name no file.
func (k wasmKeys) defaultName() string {
	if k.File == "" {
		return ""
	}
	return image.DefaultName(strings.TrimSuffix(filepath.Base(k.File), ".wasm"))
}

type dockerfileKeys struct {
	Context string            `yaml:"context,omitempty"`
	File    string            `yaml:"file,omitempty"`
	Target  string            `yaml:"target,omitempty"`
	Args    map[string]string `yaml:"args,omitempty"`
	Secrets []secretKeys      `yaml:"secrets,omitempty"`
	SSH     []string          `yaml:"ssh,omitempty"`

	Contexts map[string]string `yaml:"contexts,omitempty"`
	Flags    []string          `yaml:"flags,omitempty"`
}

type secretKeys struct {
	ID   string `yaml:"id,omitempty"`
	File string `yaml:"file,omitempty"`
	Env  string `yaml:"env,omitempty"`
}

func (k dockerfileKeys) builder(folder base) (build.Builder, error) {
	builder := &build.Dockerfile{Context: folder.path(k.Context), File: k.File, Target: k.Target, Args: k.Args}
	if len(k.Contexts)+len(k.Flags) > 0 {
		builder.Contexts, builder.Flags, builder.Dir = k.Contexts, k.Flags, string(folder)
	}
	for _, secret := range k.Secrets {
		hasFile, hasEnv := secret.File != "", secret.Env != ""
		if secret.ID == "" || hasFile == hasEnv {
			return nil, errors.New("each secret needs an id, and either file or env")
		}
		if hasFile {
			secret.File = folder.path(secret.File)
		}
		builder.Secrets = append(builder.Secrets, build.Secret(secret))
	}
	for _, entry := range k.SSH {
		builder.SSH = append(builder.SSH, spec.ParseSSH(string(folder), entry))
	}
	return builder, nil
}

// withNeeds adds the needs that a builder cannot find itself.
type withNeeds struct {
	build.Builder
	names []string
}

func (w withNeeds) Needs(ctx context.Context, options build.Options) []build.Need {
	needs := build.Target{Builder: w.Builder}.Needs(ctx, options)
	_, readsEngine := w.Builder.(*build.Dockerfile)
	for _, name := range w.names {
		needs = append(needs, build.Need{Name: name, InEngine: readsEngine})
	}
	return needs
}

func (w withNeeds) Unwrap() (build.Builder, []string) { return w.Builder, nil }
