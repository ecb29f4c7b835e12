//go:build integration

package ci

import (
	"path/filepath"
	"runtime"
	"testing"

	"github.com/devload/devload/integration/harness"
)

const hostPlatform = runtime.GOOS + "/" + runtime.GOARCH

// workingTree is a git repository whose one commit holds the checkout's files as they are now.
func workingTree(t *testing.T) *harness.Project {
	t.Helper()
	checkout, err := filepath.Abs(harness.InCheckout("."))
	harness.Check(t, err)
	p := harness.EmptyProject(t).With("CHECKOUT="+checkout, "CGO_ENABLED=0", "GOGC=400", "GIT_CONFIG_NOSYSTEM=1",
		"GIT_CONFIG_GLOBAL="+filepath.Join(t.TempDir(), "gitconfig"), "GIT_COMMITTER_DATE=2026-01-02T03:04:05Z")
	p.Shell(`
		git config --global user.name Tester
		git config --global user.email tester@example.com
		git init --quiet
		git --work-tree="$CHECKOUT" add --all
		git commit --quiet --message Release
		git reset --quiet --hard`).WantStatus(0)
	return p
}

// withOwnMounts runs a script whose mounts no other process sees. An overlay keeps made-up releases out of the module
// cache. A cache in another folder would do that too, but Go would then compile every dependency again.
func withOwnMounts(p *harness.Project, script string) {
	p.T.Helper()
	const overlay = `
		modules=$(go env GOMODCACHE)
		mount -t tmpfs layer "$LAYER"
		mkdir "$LAYER/upper" "$LAYER/work"
		mount -t overlay modules -o "lowerdir=$modules,upperdir=$LAYER/upper,workdir=$LAYER/work" "$modules"
	`
	cmd := p.With("LAYER="+p.T.TempDir()).Program("unshare", "--mount", "bash", "-eo", "pipefail", "-c", overlay+script)
	p.Start(cmd)().WantStatus(0)
}

func TestInstallFromDeb(t *testing.T) {
	harness.Slow(t)
	harness.Parallel(t)
	root := t.TempDir()
	repository := workingTree(t).With("ROOT=" + root)
	// The hardest version for Debian: a commit after a release candidate, with changes on top.
	commit := repository.Shell(`
		git tag v1.2.3-rc.1
		git commit --quiet --allow-empty --message Later
		touch uncommitted
		git rev-parse HEAD`).WantStatus(0).Stdout[:12]
	version := "1.2.3-rc.1.0.20260102030405-" + commit + "+dirty"
	// At the checkout's path, and without -trimpath, every package is in the build cache already.
	withOwnMounts(repository, `
		mount --bind . "$CHECKOUT"
		cd "$CHECKOUT"
		GOFLAGS='-trimpath=false -buildvcs=false' make dist PLATFORMS=`+hostPlatform)

	name := "devload_" + version + "_linux_" + runtime.GOARCH
	harness.WantEqual(t, "the check of the sums",
		repository.Shell("cd dist; LC_ALL=C sha256sum --check checksums.txt").WantStatus(0).Stdout,
		name+".deb: OK\n"+name+".tar.gz: OK\n")
	repository.Shell(`
		mkdir -p "$ROOT/var/lib/dpkg"
		dpkg --root="$ROOT" --log=/dev/null --force-bad-path --install dist/` + name + ".deb").WantStatus(0)
	installed := repository.Shell(`dpkg-query --admindir="$ROOT/var/lib/dpkg" --show devload`).WantStatus(0).Stdout
	harness.WantEqual(t, "the package", installed, "devload\t1.2.3~rc.1.0.20260102030405."+commit+"+dirty\n")
	for path, text := range map[string]string{
		"doc/devload/copyright":                  "Apache License",
		"doc/devload/THIRD-PARTY":                "==== github.com/spf13/cobra@",
		"bash-completion/completions/devload":    "-F __start_devload devload",
		"zsh/vendor-completions/_devload":        "#compdef devload",
		"fish/vendor_completions.d/devload.fish": "complete -c devload",
	} {
		harness.WantText(t, harness.ReadFile(t, filepath.Join(root, "usr", "share", path)), text)
	}
	wantInstalled(t, filepath.Join(root, "usr", "bin", "devload"), "v"+version)
}

func TestInstallWithGo(t *testing.T) {
	harness.Slow(t)
	harness.Parallel(t)
	const module, tag = "github.com/devload/devload", "v1.2.3"
	bin := t.TempDir()
	// Go's index of modules assumes that a tag's files never change, and these do from run to run.
	withOwnMounts(workingTree(t).With("GOBIN="+bin, "GODEBUG=goindex=0", "GONOPROXY="+module, "GOSUMDB=off"), `
		git tag `+tag+`
		git config --global "url.file://$PWD.insteadOf" https://`+module+`
		# The lab has no network, so the module cache is the dependencies' proxy.
		GOFLAGS='-trimpath=false -ldflags=-s' GOPROXY="file://$modules/cache/download" go install `+
		module+"/cmd/devload@"+tag)
	wantInstalled(t, filepath.Join(bin, "devload"), tag)
}

// wantInstalled checks a binary's version, and does the main job with it.
func wantInstalled(t *testing.T, binary, version string) {
	t.Helper()
	message := harness.Unique("installed")
	p := harness.NewProject(t, message)
	run := func(command string) string { return p.Start(p.Program(binary, command))().WantStatus(0).Stdout }
	harness.WantEqual(t, "the version", run("version"), "devload "+version+" "+hostPlatform+"\n")
	run("build")
	run("load")
	harness.WantPodsToPrint(t, harness.Lab.Cluster, p.Image(), message, harness.Worker())
}
