// Package koconfig reads ko's .ko.yaml, and the variables that override it.
package koconfig

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/devload/devload/internal/base/hostpath"
	"github.com/devload/devload/internal/base/yamlfile"
)

// FileName and OtherFileName are the names that ko's settings may have.
const (
	FileName      = ".ko.yaml"
	OtherFileName = ".ko.yml"
)

const defaultBase = "cgr.dev/chainguard/static:latest"

// Config is ko's settings for one folder.
type Config struct {
	Path     string // The file need not exist.
	Defaults Build  // For what a program's own entry leaves empty.
	Builds   []Build
	Warnings []string

	defaultBase   string
	baseOverrides map[string]string // By import path, in lower case.
}

// Build is the settings of one program.
type Build struct {
	Folder              string // The package's absolute path.
	Env, Flags, Ldflags []string
	Place               string
	Warnings            []string
}

// Read takes the file from the folder, unless KO_CONFIG_PATH names another. It sets Path even if it fails.
func Read(folder string, variable func(name string) string) (Config, error) {
	config := Config{Path: find(folder, variable("KO_CONFIG_PATH")), baseOverrides: map[string]string{}}
	config.Defaults.Place = config.Path
	documents, err := yamlfile.ReadProjectFile(config.Path)
	if errors.Is(err, fs.ErrNotExist) && variable("KO_CONFIG_PATH") == "" {
		err = nil
	}
	if err == nil && len(documents) > 0 {
		err = config.read(documents[0], folder)
	}
	config.defaultBase = cmp.Or(variable("KO_DEFAULTBASEIMAGE"), config.defaultBase, defaultBase)
	for name, setting := range map[string]*[]string{
		"KO_DEFAULTENV":     &config.Defaults.Env,
		"KO_DEFAULTFLAGS":   &config.Defaults.Flags,
		"KO_DEFAULTLDFLAGS": &config.Defaults.Ldflags,
	} {
		if variable(name) != "" {
			*setting = strings.Fields(variable(name))
		}
	}
	return config, err
}

func find(folder, override string) string {
	if override != "" {
		folder = hostpath.Resolve(folder, override)
		if !hostpath.IsFolder(folder) {
			return folder
		}
	}
	other := filepath.Join(folder, OtherFileName)
	if _, err := os.Stat(other); err == nil {
		return other
	}
	return filepath.Join(folder, FileName)
}

// BaseOf returns the base image of the program with this import path.
func (c Config) BaseOf(importPath string) string {
	return cmp.Or(c.baseOverrides[strings.ToLower(importPath)], c.defaultBase)
}

// HasOneBase reports whether all programs have the same base.
func (c Config) HasOneBase() bool { return len(c.baseOverrides) == 0 }

// BuildOf returns the entry of the package in that folder, which may be an empty one.
func (c Config) BuildOf(folder string) Build {
	found := Build{Place: c.Path}
	wanted, err := os.Stat(folder)
	for _, build := range c.Builds {
		info, entryErr := os.Stat(build.Folder)
		if err == nil && entryErr == nil && os.SameFile(info, wanted) {
			found = build
		}
	}
	return found
}

// read ignores the case of keys, as ko does.
func (c *Config) read(document yamlfile.Document, folder string) error {
	if document.Root.Kind != yaml.MappingNode {
		return document.Errorf(document.Root, "the file must be keys with values")
	}
	for key, value := range yamlfile.Pairs(document.Root) {
		var err error
		switch strings.ToLower(key.Value) {
		case "defaultbaseimage":
			c.defaultBase, err = yamlfile.Decode[string](document.At(value))
		case "baseimageoverrides":
			err = c.readOverrides(document.At(value))
		case "defaultenv":
			c.Defaults.Env, err = words(document.At(value))
		case "defaultflags":
			c.Defaults.Flags, err = words(document.At(value))
		case "defaultldflags":
			c.Defaults.Ldflags, err = words(document.At(value))
		case "builds":
			err = c.readBuilds(document.At(value), folder)
		case "defaultplatforms": // The nodes decide.
		default:
			c.Warnings = append(c.Warnings, document.NotHonoured(key)...)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *Config) readOverrides(overrides yamlfile.Document) error {
	bases, err := yamlfile.Decode[map[string]string](overrides)
	for importPath, base := range bases {
		c.baseOverrides[strings.ToLower(importPath)] = base
	}
	return err
}

func (c *Config) readBuilds(builds yamlfile.Document, folder string) error {
	entries, err := builds.Entries("builds")
	if err != nil {
		return err
	}
	for _, entry := range entries {
		build, err := readBuild(entry, folder)
		if err != nil {
			return err
		}
		c.Builds = append(c.Builds, build)
		if !hostpath.IsFolder(build.Folder) {
			c.Warnings = append(c.Warnings, fmt.Sprintf(
				"%s: there is no folder %s, so no program gets these settings", build.Place, build.Folder))
		}
	}
	return nil
}

func readBuild(entry yamlfile.Document, folder string) (Build, error) {
	build := Build{Place: entry.Place(entry.Root)}
	var dir, main string
	for key, value := range yamlfile.Pairs(entry.Root) {
		var err error
		switch strings.ToLower(key.Value) {
		case "id":
		case "dir":
			dir, err = yamlfile.Decode[string](entry.At(value))
		case "main":
			main, err = yamlfile.Decode[string](entry.At(value))
		case "env":
			build.Env, err = words(entry.At(value))
		case "flags":
			build.Flags, err = words(entry.At(value))
		case "ldflags":
			build.Ldflags, err = words(entry.At(value))
		default:
			build.Warnings = append(build.Warnings, entry.NotHonoured(key)...)
		}
		if err != nil {
			return build, err
		}
	}
	build.Folder = filepath.Join(hostpath.Resolve(folder, dir), main)
	if strings.HasSuffix(main, ".go") {
		build.Folder = filepath.Dir(build.Folder)
	}
	return build, nil
}

// words reads a list, or a single value with spaces between its entries. A template is never split.
func words(value yamlfile.Document) ([]string, error) {
	switch {
	case value.Root.Tag != "!!str":
		return yamlfile.Decode[[]string](value)
	case strings.Contains(value.Root.Value, "{{"):
		return []string{value.Root.Value}, nil
	}
	return strings.Fields(value.Root.Value), nil
}
