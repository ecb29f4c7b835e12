package build

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/devload/devload/internal/cache"
	"github.com/devload/devload/internal/driver/buildtool"
)

// goFolder is a folder that the go command writes to, by default in the user's home.
type goFolder struct {
	what     string
	variable string
	// mention is what the go command's errors call the folder when no path is set for it.
	mention string
	// moved gives the variables that put it in another place.
	moved func(cache.Place) []string
}

var goFolders = []goFolder{
	{
		what: "Go's build cache", variable: "GOCACHE", mention: "build cache",
		moved: func(to cache.Place) []string { return []string{"GOCACHE=" + to.Join("go-build")} },
	},
	{
		what: "Go's module cache", variable: "GOMODCACHE", mention: "module cache",
		moved: func(to cache.Place) []string {
			return []string{"GOPATH=" + to.Join("go"), "GOMODCACHE=" + to.Join("go", "pkg", "mod")}
		},
	},
}

// runGo runs the go command. If that cannot write to one of its folders, runGo moves the folder and tries again.
// It moves none beforehand, since a module cache that is read-only may hold all that the build needs.
func runGo(ctx context.Context, request Request, dir string, env []string, args ...string) error {
	prepare := func(args ...string) *exec.Cmd {
		cmd := buildtool.Command(ctx, "go", args...)
		cmd.Dir = dir
		cmd.Env = env
		return cmd
	}
	for moves := 0; ; moves++ {
		var output bytes.Buffer
		err := buildtool.Run(prepare(args...), io.MultiWriter(request.Log, &output))
		if err == nil || moves == len(goFolders) {
			return err
		}
		folder, why := unwritableFolder(prepare("env", "-json", "GOCACHE", "GOMODCACHE"), output.String())
		if why == nil {
			return err
		}
		spare, spareErr := cache.Spare()
		if spareErr != nil {
			return err
		}
		spare.Warn(ctx, folder.what, why)
		env = append(env, folder.moved(spare)...)
	}
}

// unwritableFolder returns a folder that the output complains of, and why it cannot be written.
// The error is nil if there is no such folder.
func unwritableFolder(goEnv *exec.Cmd, output string) (goFolder, error) {
	// Fetching the toolchain that go.mod asks for would need the module cache.
	goEnv.Env = append(slices.Clone(goEnv.Env), "GOTOOLCHAIN=local")
	var paths map[string]string
	printed, _ := goEnv.Output() // The build's own failure is more useful.
	_ = json.Unmarshal(printed, &paths)
	for _, folder := range goFolders {
		path, known := paths[folder.variable]
		isMentioned := strings.Contains(output, folder.mention)
		if known && !filepath.IsAbs(path) && isMentioned {
			return folder, errors.New(folder.variable + " and HOME name no folder")
		}
		if filepath.IsAbs(path) && (isMentioned || strings.Contains(output, path)) {
			if err := cache.CheckWritable(path); err != nil {
				return folder, err
			}
		}
	}
	return goFolder{}, nil
}
