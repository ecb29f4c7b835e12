package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/devload/devload/internal/problem"
	"github.com/devload/devload/internal/yamlfile"
	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/image"
)

const (
	// formatVersion is that of devload.yaml. A file that states none has version 1.
	formatVersion = 1
	maxFileSize   = 1 << 20
)

type projectFile struct {
	Version int         `yaml:"version"`
	Images  []imageKeys `yaml:"images"`
}

type imageKeys struct {
	Name       string          `yaml:"name"`
	Dockerfile *dockerfileKeys `yaml:"dockerfile"`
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

func readDocuments(path string) ([]yamlfile.Document, error) {
	opened, err := os.Open(path)
	if err != nil {
		return nil, problem.Config.Errorf("%w; check the path", err)
	}
	defer opened.Close()
	return yamlfile.Read(path, opened, maxFileSize)
}

// decodeVersioned looks at the version first, since a later format may have keys that this one lacks.
func decodeVersioned[File any](documents []yamlfile.Document) (file File, err error) {
	if len(documents) == 0 {
		return file, nil
	}
	document := documents[0]
	if len(documents) > 1 {
		return file, document.Errorf(documents[1].Root, "a second document starts here; join the two into one")
	}
	if version := yamlfile.Child(document.Root, "version"); version.Value != "" && version.Value != fmt.Sprint(formatVersion) {
		return file, document.Errorf(version, "this devload reads version %d, not %s; upgrade devload", formatVersion, version.Value)
	}
	return yamlfile.DecodeStrict[File](document)
}

func fromFile(path string) (*Project, error) {
	documents, err := readDocuments(path)
	if err != nil {
		return nil, err
	}
	file, err := decodeVersioned[projectFile](documents)
	if err != nil {
		return nil, err
	}
	if len(file.Images) == 0 {
		return nil, problem.Config.Errorf("%s lists no images; add them under `images:`, each with a name", path)
	}
	folder, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	project, seen := &Project{}, map[image.Name]bool{}
	entries := yamlfile.Child(documents[0].Root, "images").Content
	for i, keys := range file.Images {
		target, err := keys.target(base(folder))
		name, _ := image.ParseName(target.Name)
		if err == nil && seen[name] {
			err = fmt.Errorf("%s is listed twice; give each image its own name", target.Name)
		}
		if err != nil {
			return nil, documents[0].Errorf(entries[i], "%s", err)
		}
		seen[name] = true
		project.Targets = append(project.Targets, target)
	}
	return project, nil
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
	if k.Name == "" {
		return target, errors.New("this image has no name; add one, as in `name: api:dev`")
	}
	target.Name = WithDefaultTag(k.Name)
	if name, err := image.ParseName(target.Name); err != nil {
		return target, err
	} else if name.Tag() == "" {
		return target, fmt.Errorf("%s has a digest, which a build cannot choose; give it a tag", k.Name)
	}
	if k.Dockerfile == nil {
		k.Dockerfile = &dockerfileKeys{}
	}
	target.Dockerfile, err = k.Dockerfile.builder(folder)
	return target, err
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
