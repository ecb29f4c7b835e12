//go:build linux

package parts

import (
	"context"
	_ "embed"
	"errors"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"

	"github.com/devload/devload/integration/lab/process"
)

// goModule names programs that are compiled because no package has them.
type goModule struct {
	name     string
	path     string
	version  string
	commands []string // Main packages, relative to path.
	ldflags  string
	// idle are patterns of packages that the lab never runs. They are compiled without optimization, which is faster.
	idle []string
}

//go:embed libraries.mod
var sharedLibraries string

// leftOut are build tags for features that no test uses. Some of them need cgo, and the rest only take time to compile.
const leftOut = "no_btrfs,no_devmapper,no_zfs,no_tracing,no_embedded_containerd," +
	"exclude_graphdriver_btrfs,exclude_graphdriver_zfs"

// goPrograms compiles static programs and returns their folder.
func (c Cache) goPrograms(ctx context.Context, module goModule) (string, error) {
	goMod := sharedLibraries + "\nrequire " + module.path + " " + module.version + "\n"
	args := []string{"install", "-mod=mod", "-ldflags=-s -w " + module.ldflags, "-tags=" + leftOut}
	for _, pattern := range module.idle {
		args = append(args, "-gcflags="+pattern+"=-N -l -dwarf=false")
	}
	for _, command := range module.commands {
		args = append(args, path.Join(module.path, command))
	}
	return c.ensure(ctx, module.name, append(args, goMod), func(work workspace) error {
		// Go ignores a go.mod in the temporary folder itself.
		dir := filepath.Join(work.scratch, "module")
		if err := errors.Join(os.Mkdir(dir, 0o755), os.WriteFile(dir+"/go.mod", []byte(goMod), 0o644)); err != nil {
			return err
		}
		install := work.command(ctx, "go", args...)
		install.Dir, install.Env = dir, append(install.Env, "CGO_ENABLED=0", "GOWORK=off", "GOBIN="+work.out)
		return process.Run(install)
	})
}

func machinesGo(ctx context.Context) (version, goroot string, _ error) {
	settings, err := process.Output(exec.CommandContext(ctx, "go", "env", "GOVERSION", "GOROOT"))
	version, goroot, _ = strings.Cut(settings, "\n")
	return version, goroot, err
}
