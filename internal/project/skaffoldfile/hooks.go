package skaffoldfile

import (
	"context"
	"fmt"
	"io"
	"maps"
	"runtime"
	"slices"
	"strings"

	"github.com/devload/devload/internal/base/hostpath"
	"github.com/devload/devload/internal/base/yamlfile"
	"github.com/devload/devload/internal/driver/buildtool"
)

type hookKeys struct {
	Before []hook `yaml:"before"`
	After  []hook `yaml:"after"`
}

type hook struct {
	Command []string `yaml:"command"`
	OS      []string `yaml:"os"`
	Dir     string   `yaml:"dir"`
}

// hooks are the commands around one artifact's build, or around all builds of a config.
type hooks struct {
	keys    hookKeys
	place   string
	folder  string // Where a hook's dir starts.
	workDir string // Where a hook with no dir runs.
	env     environment
}

// newHooks keeps the hooks that are for this system. parent is the artifact or the section that has them.
func (r *reader) newHooks(keys hookKeys, parent yamlfile.Document, own config) *hooks {
	isLeftOut := func(each hook) bool {
		return isNested() || len(each.Command) == 0 || len(each.OS) > 0 && !slices.Contains(each.OS, runtime.GOOS)
	}
	keys.Before = slices.DeleteFunc(keys.Before, isLeftOut)
	keys.After = slices.DeleteFunc(keys.After, isLeftOut)
	place := parent.Place(parent.Child("hooks").Root)
	return &hooks{keys: keys, place: place, folder: own.folder, workDir: r.options.Folder, env: r.env}
}

func (h *hooks) isEmpty() bool { return len(h.keys.Before)+len(h.keys.After) == 0 }

// Before runs a config's hooks before the first of its builds.
func (h *hooks) Before(ctx context.Context, log io.Writer) error {
	return h.run(ctx, h.keys.Before, nil, log)
}

// After runs a config's hooks after the last of its builds.
func (h *hooks) After(ctx context.Context, log io.Writer) error {
	return h.run(ctx, h.keys.After, nil, log)
}

func (h *hooks) run(ctx context.Context, list []hook, more map[string]string, log io.Writer) error {
	variables := map[string]string{"SKAFFOLD_WORK_DIR": h.workDir}
	maps.Copy(variables, more)
	for _, each := range list {
		cmd := buildtool.Command(ctx, each.Command[0], each.Command[1:]...)
		cmd.Env = h.env.forCommand(variables)
		cmd.Dir = h.workDir
		if each.Dir != "" {
			cmd.Dir = hostpath.Expand(h.folder, each.Dir)
		}
		if err := buildtool.Run(cmd, log); err != nil {
			return fmt.Errorf("%s: the hook `%s` failed: %w", h.place, strings.Join(each.Command, " "), err)
		}
	}
	return nil
}
