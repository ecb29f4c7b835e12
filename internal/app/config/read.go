// Package config reads and edits the user's own configuration.
package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/base/yamlfile"
)

const (
	formatVersion = 1
	maxFileSize   = 1 << 20
)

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

// mayExist is also true of a path that cannot be examined, so that reading it reports why.
func mayExist(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}
