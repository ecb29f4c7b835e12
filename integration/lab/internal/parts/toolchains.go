//go:build linux

package parts

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/devload/devload/integration/lab/process"
)

// toolchain is a layer of an image. Its programs also run on this machine, from the folder.
type toolchain struct{ folder, layer string }

func (t toolchain) bin() string { return filepath.Join(t.folder, "bin") }

// toolchain makes a layer whose files lie at the path place. The folder that fill gets does not exist yet.
func (c Cache) toolchain(
	ctx context.Context, name, place string, inputs []string, fill func(work workspace, folder string) error,
) (toolchain, error) {
	in := func(dir string) toolchain {
		return toolchain{folder: filepath.Join(dir, "root", place), layer: filepath.Join(dir, "layer.tar")}
	}
	dir, err := c.ensure(ctx, name+"-toolchain", append([]string{place}, inputs...), func(work workspace) error {
		made := in(work.out)
		if err := errors.Join(os.MkdirAll(filepath.Dir(made.folder), 0o755), fill(work, made.folder)); err != nil {
			return err
		}
		return process.Run(work.command(ctx, "tar", "--create", "--file", made.layer, "--sort=name",
			"--owner=0", "--group=0", "--numeric-owner", "--directory", filepath.Join(work.out, "root"), place[1:]))
	})
	return in(dir), err
}

// condaToolchain puts the folder inner of a conda environment at the path place.
func (c Cache) condaToolchain(ctx context.Context, name, inner, place string, args ...string) (toolchain, error) {
	return c.toolchain(ctx, name, place, append([]string{inner}, args...), func(work workspace, folder string) error {
		env := filepath.Join(work.scratch, "env")
		if err := work.installConda(ctx, env, append([]string{"--relocate-prefix", place}, args...)...); err != nil {
			return err
		}
		// The official images have neither conda's records nor documentation.
		for _, unwanted := range []string{"conda-meta", "share/doc", "share/man"} {
			if err := os.RemoveAll(filepath.Join(env, unwanted)); err != nil {
				return err
			}
		}
		return os.Rename(filepath.Join(env, inner), folder)
	})
}

// goToolchain is this machine's Go, because conda-forge's is patched to call conda's C compiler.
func (c Cache) goToolchain(ctx context.Context) (toolchain, error) {
	version, goroot, err := machinesGo(ctx)
	if err != nil {
		return toolchain{}, err
	}
	return c.toolchain(ctx, "go", "/usr/local/go", []string{version}, func(work workspace, folder string) error {
		// Debian's GOROOT is made of links.
		return process.Run(work.command(ctx, "cp", "--recursive", "--dereference", goroot, folder))
	})
}

// javaRuntime is the JDK without its tools.
func (c Cache) javaRuntime(ctx context.Context, jdk toolchain) (toolchain, error) {
	args := []string{
		"--add-modules=java.se,jdk.charsets,jdk.crypto.ec,jdk.jfr,jdk.localedata,jdk.management,jdk.naming.dns," +
			"jdk.net,jdk.unsupported,jdk.zipfs",
		"--no-header-files", "--no-man-pages", "--generate-cds-archive",
	}
	return c.toolchain(ctx, "jre", javaHome, append(args, jdk.layer), func(work workspace, folder string) error {
		return process.Run(work.command(ctx, filepath.Join(jdk.bin(), "jlink"), append(args, "--output", folder)...))
	})
}
