//go:build linux

package parts

import (
	"context"
	"os"
	"path/filepath"

	"github.com/devload/devload/integration/lab/process"
)

// WindowsGo returns a GOROOT for Windows: this machine's Go, with its programs cross-compiled.
func (c Cache) WindowsGo(ctx context.Context) (string, error) {
	version, goroot, err := machinesGo(ctx)
	if err != nil {
		return "", err
	}
	return c.ensure(ctx, "windows-go", []string{version}, func(work workspace) error {
		// Debian's GOROOT is made of links, which would lead nowhere under Wine.
		copySources := work.command(ctx, "cp", "--recursive", "--dereference", "--no-preserve=mode", "--parents",
			"VERSION", "go.env", "lib", "pkg/include", "src", work.out)
		copySources.Dir = goroot
		if err := process.Run(copySources); err != nil {
			return err
		}
		if err := crossCompile(ctx, work, goroot, "bin", "cmd/go"); err != nil {
			return err
		}
		return crossCompile(ctx, work, goroot, "pkg/tool/windows_amd64", "cmd/asm", "cmd/compile", "cmd/link")
	})
}

// crossCompile puts programs of the Go distribution into a folder of the part.
func crossCompile(ctx context.Context, work workspace, goroot, folder string, programs ...string) error {
	folder = filepath.Join(work.out, folder)
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	// With its profile, the compiler would need the standard library compiled a second time.
	args := append([]string{"build", "-pgo=off", "-ldflags=-s -w", "-o", folder}, programs...)
	build := work.command(ctx, filepath.Join(goroot, "bin", "go"), args...)
	build.Env = append(build.Env, "CGO_ENABLED=0", "GOOS=windows", "GOARCH=amd64")
	return process.Run(build)
}
