//go:build linux

package parts

import (
	"context"
	"path"

	"github.com/devload/devload/integration/lab/process"
)

// goModule names programs that are compiled because no package has them.
type goModule struct {
	name     string
	path     string
	version  string
	commands []string // Main packages, relative to path.
	ldflags  string
}

// goPrograms compiles static programs and returns their folder.
func (c Cache) goPrograms(ctx context.Context, module goModule) (string, error) {
	args := []string{
		"install", "-ldflags=-s -w " + module.ldflags,
		"-tags=no_btrfs,no_devmapper,no_zfs,exclude_graphdriver_btrfs",
	} // These drivers need cgo.
	for _, command := range module.commands {
		args = append(args, path.Join(module.path, command)+"@"+module.version)
	}
	return c.ensure(ctx, module.name, args, func(work workspace) error {
		install := work.command(ctx, "go", args...)
		install.Env = append(install.Env, "CGO_ENABLED=0", "GOBIN="+work.out)
		return process.Run(install)
	})
}
