package dev

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/devload/devload/pkg/build"
)

type goPackage struct {
	Dir        string
	EmbedFiles []string
	Module     *struct {
		Dir     string
		Main    bool
		Replace *struct{ Version string }
	}
}

// editable leaves out the standard library and the module cache.
func (p goPackage) editable() bool {
	return p.Module != nil && (p.Module.Main || p.Module.Replace != nil && p.Module.Replace.Version == "")
}

// goInputs are the packages that the program imports, with what they embed.
func goInputs(ctx context.Context, g build.Go, system string, failed bool) inputs {
	in, packages, embedding := inputs{trees: []string{g.Dir}}, map[string]bool{}, map[string]bool{}
	for _, each := range listPackages(ctx, g, system) {
		if !each.editable() {
			continue
		}
		if packages[each.Dir] = true; !slices.Contains(in.trees, each.Module.Dir) {
			in.trees = append(in.trees, each.Module.Dir)
		}
		for _, file := range each.EmbedFiles {
			// A new file beside an embedded one may match the same pattern.
			if folder := filepath.Dir(filepath.Join(each.Dir, file)); folder != each.Dir {
				embedding[folder] = true
			}
			in.files = append(in.files, filepath.Join(each.Dir, file))
		}
	}
	everything := failed || len(packages) == 0
	in.skips = func(path string, isFolder bool) bool {
		name, folder := filepath.Base(path), filepath.Dir(path)
		switch {
		case isFolder:
			return isGenerated(path, true) && !slices.Contains(in.trees, path)
		case name == "go.mod", name == "go.sum", name == "go.work", embedding[folder], packages[path]: // The last is a folder that has gone.
			return false
		case strings.HasSuffix(name, "_test.go"), !slices.Contains([]string{".go", ".s", ".c", ".h"}, filepath.Ext(name)):
			return true
		}
		return !everything && !packages[folder]
	}
	return in
}

// listPackages returns what it can; the build is what reports mistakes.
func listPackages(ctx context.Context, g build.Go, system string) (packages []goPackage) {
	list := exec.CommandContext(ctx, "go", slices.Concat([]string{"list", "-e", "-deps", "-buildvcs=false", "-json=Dir,Module,EmbedFiles"}, g.Flags, []string{"--", cmp.Or(g.Package, ".")})...)
	list.Dir, list.Env = g.Dir, append(os.Environ(), "CGO_ENABLED=0", "GOOS="+system)
	if system == "wasip1" {
		list.Env = append(list.Env, "GOARCH=wasm")
	}
	for key, value := range g.Env {
		list.Env = append(list.Env, key+"="+value)
	}
	listed, _ := list.Output()
	for decoder := json.NewDecoder(bytes.NewReader(listed)); ; {
		var each goPackage
		if decoder.Decode(&each) != nil {
			return packages
		}
		packages = append(packages, each)
	}
}
