package project

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/base/yamlfile"
	"github.com/devload/devload/pkg/image"
)

const (
	// formatVersion is that of devload.yaml. A file that states none has version 1.
	formatVersion = 1
	maxFileSize   = 1 << 20
	maxImages     = 1000
)

type projectFile struct {
	Version int         `yaml:"version"`
	Images  []imageKeys `yaml:"images"`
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
	version := yamlfile.Child(document.Root, "version")
	if version.Value != "" && version.Value != fmt.Sprint(formatVersion) {
		return file, document.Errorf(version,
			"this devload reads version %d, not %s; upgrade devload", formatVersion, version.Value)
	}
	return yamlfile.DecodeStrict[File](document)
}

func fromFile(path string) (*Project, error) {
	documents, err := readDocuments(path)
	if err != nil {
		return nil, err
	}
	if isSkaffold(documents) {
		return fromSkaffold(path)
	}
	file, err := decodeVersioned[projectFile](documents)
	if err != nil {
		return nil, err
	}
	if len(file.Images) == 0 {
		return nil, problem.Config.Errorf("%s lists no images; add them under `images:`, each with a name", path)
	}
	if len(file.Images) > maxImages {
		return nil, problem.Config.Errorf("%s lists more than %d images", path, maxImages)
	}
	folder, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	project := &Project{Files: []string{filepath.Join(folder, filepath.Base(path))}}
	seen := map[image.Name]bool{}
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
