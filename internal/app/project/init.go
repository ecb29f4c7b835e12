package project

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/image"
)

const initHeader = `# yaml-language-server: $schema=https://raw.githubusercontent.com/devload/devload/main/devload.schema.json
#
# The images that ` + "`devload build`" + ` makes. Give each the name that your manifests use, and one builder:
#
#   dockerfile: {context: ./api, file: Dockerfile, target: dev, args: {MODE: debug}}
#   go: {package: ./cmd/worker, base: scratch}
#   wasm: {go: ./cmd/hello}      # or {cargo: ./hello}, or {file: out.wasm, command: make out.wasm}
`

// Init describes the current folder's images in a new file. It never overwrites.
func Init(path string) (*Project, error) {
	if mayExist(path) {
		return nil, problem.Usage.Errorf("%s exists already, and is left as it is; edit it, or remove it first", path)
	}
	project, err := survey()
	if err != nil {
		return nil, err
	}
	folder, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	file := projectFile{Version: formatVersion}
	for _, target := range project.Targets {
		file.Images = append(file.Images, base(folder).keys(target))
	}
	text := bytes.NewBufferString(initHeader)
	encoder := yaml.NewEncoder(text)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(file), encoder.Close()); err != nil {
		return nil, err
	}
	created, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return nil, err
	}
	_, err = created.Write(text.Bytes())
	return project, errors.Join(err, created.Close())
}

// survey takes what a build would find by itself, and the Dockerfiles of the folders nearby.
func survey() (*Project, error) {
	folder, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	project, err := describe(folder)
	if mayExist(skaffoldFileName) {
		return project, err
	}
	if err != nil {
		project = &Project{}
	}
	for _, pattern := range []string{"[^.]*/Dockerfile", "[^.]*/[^.]*/Dockerfile"} {
		paths, _ := fs.Glob(os.DirFS(folder), pattern) // The patterns are valid.
		for _, path := range paths {
			context := filepath.Join(folder, filepath.Dir(path))
			name := image.DefaultName(filepath.Base(context))
			if _, absent := project.Select([]string{name}); absent != nil && !strings.HasPrefix(path, "vendor/") && !strings.HasPrefix(path, "node_modules/") {
				project.Targets = append(project.Targets, build.Target{Name: name, Dockerfile: &build.Dockerfile{Context: context}})
			}
		}
	}
	if len(project.Targets) == 0 {
		return nil, err
	}
	return project, nil
}

func (b base) relative(path string) string {
	relative, err := filepath.Rel(string(b), path)
	if err != nil || path == "" {
		return path
	}
	if relative = filepath.ToSlash(relative); !strings.HasPrefix(relative, ".") {
		return "./" + relative
	}
	return relative
}

func (b base) keys(target build.Target) imageKeys {
	keys := imageKeys{Name: target.Name}
	if g := target.Go; g != nil {
		keys.Go = &goKeys{Package: b.relative(filepath.Join(g.Dir, g.Package)), Base: g.Base, Flags: g.Flags}
		return keys
	}
	d := target.Dockerfile
	keys.Dockerfile = &dockerfileKeys{Context: b.relative(d.Context), File: d.File, Target: d.Target, Args: d.Args}
	for _, secret := range d.Secrets {
		keys.Dockerfile.Secrets = append(keys.Dockerfile.Secrets, secretKeys{ID: secret.ID, File: b.relative(secret.File), Env: secret.Env})
	}
	for _, agent := range d.SSH {
		keys.Dockerfile.SSH = append(keys.Dockerfile.SSH, strings.TrimSuffix(agent.ID+"="+strings.Join(agent.Paths, ","), "="))
	}
	return keys
}
