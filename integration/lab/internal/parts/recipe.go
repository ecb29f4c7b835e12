//go:build linux

package parts

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/devload/devload/integration/lab/process"
)

// FromRecipe copies the files into a new part, and runs their make.sh there. The script gets the arguments, has the
// stack's tools on its PATH, and may leave anything in TMPDIR.
func (c Cache) FromRecipe(ctx context.Context, name string, files fs.FS, with Stack, args ...string) (string, error) {
	inputs := slices.Concat(with.Tools, args)
	err := fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := fs.ReadFile(files, path)
		inputs = append(inputs, path, string(text))
		return err
	})
	if err != nil {
		return "", err
	}
	return c.ensure(ctx, name, inputs, func(work workspace) error {
		if err := os.CopyFS(work.out, files); err != nil {
			return err
		}
		script := work.command(ctx, "bash", append([]string{filepath.Join(work.out, "make.sh")}, args...)...)
		script.Dir = work.out
		script.Env = append(script.Env, "PATH="+strings.Join(with.Tools, ":")+":"+os.Getenv("PATH"))
		return process.Run(script)
	})
}
