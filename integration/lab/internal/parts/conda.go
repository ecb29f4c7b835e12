//go:build linux

package parts

import (
	"context"
	"errors"
	"os/exec"
	"path/filepath"

	"github.com/devload/devload/integration/lab/process"
)

var errNoMicromamba = errors.New("micromamba is not on PATH; it is a single program, " +
	"see https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html")

// condaPackages installs conda-forge packages and returns the folder of their programs.
func (c Cache) condaPackages(ctx context.Context, name string, specs ...string) (string, error) {
	dir, err := c.ensure(ctx, name, specs, func(work workspace) error {
		return work.installConda(ctx, filepath.Join(work.out, "env"), specs...)
	})
	return filepath.Join(dir, "env", "bin"), err
}

// installConda makes an environment at prefix. The arguments are packages, and more of micromamba's flags.
func (w workspace) installConda(ctx context.Context, prefix string, more ...string) error {
	if _, err := exec.LookPath("micromamba"); err != nil {
		return errNoMicromamba
	}
	// A private package cache: a kill cannot damage the user's, and nothing links into root's home.
	args := []string{
		"create", "--yes", "--quiet", "--root-prefix", w.scratch,
		"--prefix", prefix, "--override-channels", "--channel", "conda-forge",
	}
	create := w.command(ctx, "micromamba", append(args, more...)...)
	create.Env = append(create.Env, "CONDA_PKGS_DIRS="+filepath.Join(w.scratch, "pkgs"))
	return process.Run(create)
}
