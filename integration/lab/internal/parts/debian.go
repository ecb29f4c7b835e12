//go:build linux

package parts

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/devload/devload/integration/lab/process"
)

// suite is a Debian release. It is the only pin that lasts: mirrors drop a
// package's version as soon as a fix replaces it.
type suite string

const (
	debian12 suite = "bookworm"
	debian13 suite = "trixie"

	debianKeyring = "/usr/share/keyrings/debian-archive-keyring.gpg"
)

// InstallHostPackages installs the few programs that must be on the machine itself.
func (c Cache) InstallHostPackages(ctx context.Context) error {
	var missing []string
	for _, need := range []struct{ program, pkg string }{
		{"curl", "curl"},
		{"ip", "iproute2"},
		{"iptables", "iptables"},
		{"mmdebstrap", "mmdebstrap"},
		{"ssh-agent", "openssh-client"},
	} {
		if _, err := exec.LookPath(need.program); err != nil {
			missing = append(missing, need.pkg)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	c.Log.Printf("installing %s", strings.Join(missing, ", "))
	// One broken third-party source fails the update, but need not fail the installation.
	updateErr := process.Run(exec.CommandContext(ctx, "apt-get", "update"))
	install := exec.CommandContext(ctx, "apt-get", "install", "--yes", "--no-install-recommends",
		"-o", "DPkg::Lock::Timeout=120", "debian-archive-keyring")
	install.Args = append(install.Args, missing...)
	install.Env = append(os.Environ(), "DEBIAN_FRONTEND=noninteractive")
	if err := process.Run(install); err != nil {
		return errors.Join(updateErr, err)
	}
	return nil
}

// aptSource returns a sources.list line for the suite on the machine's own Debian mirror.
func aptSource(ctx context.Context, release suite) (string, error) {
	uris, err := process.Output(exec.CommandContext(ctx, "apt-get", "indextargets", "--no-release-info",
		"--format", "$(RELEASE) $(REPO_URI)", "Identifier: Packages", "Component: main"))
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(uris) {
		name, mirror, _ := strings.Cut(strings.TrimSpace(line), " ")
		if suite(name) == debian12 || suite(name) == debian13 {
			return fmt.Sprintf("deb [signed-by=%s] %s %s main", debianKeyring, mirror, release), nil
		}
	}
	return "", fmt.Errorf("apt has no source for %s or %s; the lab needs Debian 12 or 13", debian12, debian13)
}

// debianPackages unpacks packages, without their dependencies, into one folder.
// The machine's own apt state is untouched.
func (c Cache) debianPackages(ctx context.Context, release suite, packages ...string) (string, error) {
	return c.ensure(ctx, string(release)+"-packages", packages, func(work workspace) error {
		source, err := aptSource(ctx, release)
		if err != nil {
			return err
		}
		sources, lists := filepath.Join(work.scratch, "sources.list"), filepath.Join(work.scratch, "lists")
		if err := errors.Join(os.WriteFile(sources, []byte(source+"\n"), 0o644), os.Mkdir(lists, 0o755)); err != nil {
			return err
		}
		apt := func(args ...string) error {
			return process.Run(work.command(ctx, "apt-get", append([]string{
				"-o", "Dir::Etc::SourceList=" + sources, "-o", "Dir::Etc::SourceParts=/dev/null",
				"-o", "Dir::State::Lists=" + lists, "-o", "Dir::State::Status=/dev/null",
				"-o", "Dir::Cache=" + work.scratch,
			}, args...)...))
		}
		if err := apt("update", "--error-on=any"); err != nil {
			return err
		}
		if err := apt(append([]string{"download"}, packages...)...); err != nil {
			return err
		}
		archives, err := filepath.Glob(filepath.Join(work.scratch, "*.deb"))
		if err != nil {
			return err
		}
		for _, archive := range archives {
			if err := process.Run(work.command(ctx, "dpkg-deb", "--extract", archive, work.out)); err != nil {
				return err
			}
		}
		return nil
	})
}

// debianSystem returns a tar file of a minimal Debian with the packages installed.
func (c Cache) debianSystem(ctx context.Context, release suite, packages ...string) (string, error) {
	return c.bootstrap(ctx, release, nil, packages...)
}

// bootstrap is [Cache.debianSystem] with more of mmdebstrap's flags.
func (c Cache) bootstrap(ctx context.Context, release suite, flags []string, packages ...string) (string, error) {
	const file = "root.tar"
	dir, err := c.ensure(ctx, string(release)+"-system", slices.Concat(flags, packages), func(work workspace) error {
		source, err := aptSource(ctx, release)
		if err != nil {
			return err
		}
		return process.Run(work.command(ctx, "mmdebstrap", slices.Concat(flags, []string{
			"--variant=minbase", "--include=" + strings.Join(packages, ","),
			string(release), filepath.Join(work.out, file), source,
		})...))
	})
	return filepath.Join(dir, file), err
}

// Crun returns a folder with Debian 13's crun, WasmEdge and all that they need.
// kind nodes mount it, which keeps their image small.
func (c Cache) Crun(ctx context.Context) (string, error) {
	packages := []string{"crun", "libwasmedge0"}
	return c.ensure(ctx, "crun", packages, func(work workspace) error {
		source, err := aptSource(ctx, debian13)
		if err != nil {
			return err
		}
		return process.Run(work.command(ctx, "mmdebstrap", "--variant=extract",
			"--include="+strings.Join(packages, ","), string(debian13), work.out, source))
	})
}
