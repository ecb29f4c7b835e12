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
)

const schemaURL = "https://raw.githubusercontent.com/devload/devload/main/devload.schema.json"

const initHeader = `# yaml-language-server: $schema=` + schemaURL + `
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
	project, err := discoverWithSubfolders()
	if err != nil {
		return nil, err
	}
	folder, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	file := projectFile{Version: formatVersion}
	for _, found := range project.discovered {
		file.Images = append(file.Images, found.entry(base(folder)))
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

// discoverWithSubfolders finds what a build would, and the Dockerfiles up to two folders down.
func discoverWithSubfolders() (*Project, error) {
	folder, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	project, err := discover(folder)
	if mayExist(skaffoldFileName) {
		return project, err
	}
	if err != nil {
		project = &Project{}
	}
	for _, context := range nestedContexts(folder) {
		name := nameAfter(context)
		if !project.has(name) {
			project.add(dockerfileImage(name, &build.Dockerfile{Context: context}))
		}
	}
	if len(project.Targets) == 0 {
		return nil, err
	}
	return project, nil
}

// nestedContexts returns the subfolders that hold a Dockerfile, except those of dependencies.
func nestedContexts(folder string) []string {
	var contexts []string
	for _, pattern := range []string{"[^.]*/Dockerfile", "[^.]*/[^.]*/Dockerfile"} {
		paths, _ := fs.Glob(os.DirFS(folder), pattern) // The patterns are valid.
		for _, path := range paths {
			top, _, _ := strings.Cut(path, "/")
			if top != "vendor" && top != "node_modules" {
				contexts = append(contexts, filepath.Join(folder, filepath.Dir(path)))
			}
		}
	}
	return contexts
}
