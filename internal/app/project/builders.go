package project

import (
	"cmp"
	"errors"
	"path/filepath"
	"strings"

	"github.com/devload/devload/internal/base/hostpath"
	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/image"
)

type imageKeys struct {
	Name       string          `yaml:"name,omitempty"`
	Dockerfile *dockerfileKeys `yaml:"dockerfile,omitempty"`
	Go         *goKeys         `yaml:"go,omitempty"`
	Wasm       *wasmKeys       `yaml:"wasm,omitempty"`
}

type goKeys struct {
	Package string            `yaml:"package,omitempty"`
	Base    string            `yaml:"base,omitempty"`
	Flags   []string          `yaml:"flags,omitempty"`
	Env     map[string]string `yaml:"env,omitempty"`
}

type wasmKeys struct {
	Go      string `yaml:"go,omitempty"`
	Cargo   string `yaml:"cargo,omitempty"`
	Target  string `yaml:"target,omitempty"`
	File    string `yaml:"file,omitempty"`
	Command string `yaml:"command,omitempty"`
}

type dockerfileKeys struct {
	Context string            `yaml:"context,omitempty"`
	File    string            `yaml:"file,omitempty"`
	Target  string            `yaml:"target,omitempty"`
	Args    map[string]string `yaml:"args,omitempty"`
	Secrets []secretKeys      `yaml:"secrets,omitempty"`
	SSH     []string          `yaml:"ssh,omitempty"`
}

type secretKeys struct {
	ID   string `yaml:"id,omitempty"`
	File string `yaml:"file,omitempty"`
	Env  string `yaml:"env,omitempty"`
}

// base is the folder that a file's relative paths start from.
type base string

func (b base) path(written string) string {
	return hostpath.Expand(string(b), written)
}

func (k imageKeys) target(folder base) (target build.Target, err error) {
	if k.Name == "" && k.Wasm != nil && k.Wasm.File != "" {
		k.Name = image.DefaultName(strings.TrimSuffix(filepath.Base(k.Wasm.File), ".wasm"))
	}
	if k.Name == "" {
		return target, errors.New("this image has no name; add one, as in `name: api:dev`")
	}
	target.Name = WithDefaultTag(k.Name)
	if k.Go != nil {
		target.Go = &build.Go{Dir: string(folder), Package: k.Go.Package, Base: k.Go.Base, Flags: k.Go.Flags, Env: k.Go.Env}
		if strings.HasPrefix(k.Go.Base, ".") {
			target.Go.Base = folder.path(k.Go.Base)
		}
	}
	if k.Wasm != nil {
		target.Wasm = &build.Wasm{Dir: string(folder), Go: k.Wasm.Go, Cargo: k.Wasm.Cargo, Target: k.Wasm.Target, File: k.Wasm.File, Command: k.Wasm.Command}
	}
	if k.Dockerfile != nil || k.Go == nil && k.Wasm == nil {
		if target.Dockerfile, err = cmp.Or(k.Dockerfile, &dockerfileKeys{}).builder(folder); err != nil {
			return target, err
		}
	}
	return target, target.Check()
}

func (k dockerfileKeys) builder(folder base) (*build.Dockerfile, error) {
	builder := &build.Dockerfile{Context: folder.path(k.Context), File: k.File, Target: k.Target, Args: k.Args}
	for _, secret := range k.Secrets {
		if secret.ID == "" || (secret.File == "") == (secret.Env == "") {
			return nil, errors.New("each secret needs an id, and either file or env")
		}
		if secret.File != "" {
			secret.File = folder.path(secret.File)
		}
		builder.Secrets = append(builder.Secrets, build.Secret(secret))
	}
	for _, entry := range k.SSH {
		id, paths, _ := strings.Cut(entry, "=")
		agent := build.SSH{ID: id}
		for path := range strings.FieldsFuncSeq(paths, func(r rune) bool { return r == ',' }) {
			agent.Paths = append(agent.Paths, folder.path(path))
		}
		builder.SSH = append(builder.SSH, agent)
	}
	return builder, nil
}
