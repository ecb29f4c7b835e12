package config

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/image"
)

type imageKeys struct {
	Name       string          `yaml:"name"`
	Dockerfile *dockerfileKeys `yaml:"dockerfile"`
	Go         *goKeys         `yaml:"go"`
	Wasm       *wasmKeys       `yaml:"wasm"`
}

type goKeys struct {
	Package string            `yaml:"package"`
	Base    string            `yaml:"base"`
	Flags   []string          `yaml:"flags"`
	Env     map[string]string `yaml:"env"`
}

type wasmKeys struct {
	Go      string `yaml:"go"`
	Cargo   string `yaml:"cargo"`
	Target  string `yaml:"target"`
	File    string `yaml:"file"`
	Command string `yaml:"command"`
}

type dockerfileKeys struct {
	Context string            `yaml:"context"`
	File    string            `yaml:"file"`
	Target  string            `yaml:"target"`
	Args    map[string]string `yaml:"args"`
	Secrets []secretKeys      `yaml:"secrets"`
	SSH     []string          `yaml:"ssh"`
}

type secretKeys struct {
	ID   string `yaml:"id"`
	File string `yaml:"file"`
	Env  string `yaml:"env"`
}

// base is the folder that a file's relative paths start from.
type base string

func (b base) path(written string) string {
	if rest, ok := strings.CutPrefix(written, "~/"); ok {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, rest)
		}
	}
	if filepath.IsAbs(written) {
		return written
	}
	return filepath.Join(string(b), written)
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
