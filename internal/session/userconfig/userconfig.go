// Package userconfig reads and edits the settings that belong to a person and not to a project.
// A project's file can therefore never allow a cluster.
package userconfig

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/dustin/go-humanize"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/base/yamlfile"
)

const (
	// formatVersion is the version of the file. A file that states none has version 1.
	formatVersion = 1
	maxFileSize   = 1 << 20
	// UsualCacheSize holds a few dozen databases and the like.
	UsualCacheSize = "10GB"
)

// User is the content of the user's file.
type User struct {
	Version int         `yaml:"version"`
	Allow   []Allowance `yaml:"allow"`
	SSH     struct {
		User    string            `yaml:"user"`
		Targets map[string]string `yaml:"targets"`
	} `yaml:"ssh"`
	CacheSize string `yaml:"cacheSize"`
}

// CacheLimit is the most bytes of fetched images to keep.
func (u User) CacheLimit() int64 {
	limit, _ := ParseSize(cmp.Or(u.CacheSize, UsualCacheSize)) // Load has checked it.
	return limit
}

// ParseSize reads a size as people type it. It needs a unit, since a bare 20 is hardly meant as bytes.
func ParseSize(text string) (int64, error) {
	size, err := humanize.ParseBytes(text)
	lacksUnit := size > 0 && !strings.ContainsFunc(text, unicode.IsLetter)
	if err != nil || lacksUnit || strings.Contains(text, ",") || size > math.MaxInt64 {
		return 0, errors.New("it must be a size with a unit, such as 500MB or 2.5GB, or 0 for no cache")
	}
	return int64(size), nil
}

// Allowance is an allowed cluster. Only its identity counts; the rest reminds the user which it is.
type Allowance struct {
	Identity string `yaml:"identity"`
	Context  string `yaml:"context"`
	Server   string `yaml:"server"`
}

// Allows reports whether `devload allow` has recorded this cluster.
func (u User) Allows(identity string) bool {
	return identity != "" && slices.ContainsFunc(u.Allow, func(a Allowance) bool { return a.Identity == identity })
}

// Load returns the zero User if there is no file.
func Load() (User, error) {
	path, err := userFile()
	if err != nil {
		return User{}, nil //nolint:nilerr // With no home folder there is no file.
	}
	documents, err := readDocuments(path)
	if err != nil {
		return User{}, err
	}
	return decode(documents)
}

func userFile() (string, error) {
	folder, err := os.UserConfigDir()
	return filepath.Join(folder, "devload", "config.yaml"), err
}

// readDocuments returns none for a file that does not exist.
func readDocuments(path string) ([]yamlfile.Document, error) {
	opened, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, problem.Config.Errorf("%w; check the path", err)
	}
	defer opened.Close()
	return yamlfile.Read(path, opened, maxFileSize)
}

// decode looks at the version first, since a later format may have keys that this one lacks.
func decode(documents []yamlfile.Document) (User, error) {
	if len(documents) == 0 {
		return User{}, nil
	}
	document := documents[0]
	if len(documents) > 1 {
		return User{}, document.Errorf(documents[1].Root, "a second document starts here; join the two into one")
	}
	version := yamlfile.Child(document.Root, "version")
	if version.Value != "" && version.Value != fmt.Sprint(formatVersion) {
		return User{}, document.Errorf(version,
			"this devload reads version %d, not %s; upgrade devload", formatVersion, version.Value)
	}
	user, err := yamlfile.DecodeStrict[User](document)
	if err != nil || user.CacheSize == "" {
		return user, err
	}
	if _, err := ParseSize(user.CacheSize); err != nil {
		return User{}, document.Errorf(yamlfile.Child(document.Root, "cacheSize"), "cacheSize: %s", err)
	}
	return user, nil
}
