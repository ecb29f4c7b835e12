package contract

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
)

// scripts are the programs that devload finds on PATH. The scripts that lead to a node start the shell on this machine.
var scripts = map[string]string{
	// rdctl shell COMMAND...
	"rdctl": `shift; exec "$@"`,
	// ssh OPTION... -- DESTINATION sh, or ssh -G to print the configuration.
	"ssh": `[ "$1" = -G ] || exec sh`,
	// crictl --runtime-endpoint unix://SOCKET ... pods ... prints the file that addNode has put beside the socket.
	"crictl": `case " $* " in *" pods "*) exec cat "${2#unix://}` + podsSuffix + `";; esac; exit 1`,
}

// hiddenPrograms always fail. On a node devload also searches /usr/bin and the like, so it is not enough to leave
// them off PATH. Without a ctr, a load can succeed only through containerd's API.
var hiddenPrograms = []string{"ctr", "k3s", "k0s", "docker", "podman", "sudo"}

// errNoShell is why this machine cannot play a node's shell, or nil.
var errNoShell error

func TestMain(m *testing.M) {
	home, err := os.MkdirTemp("", "contract")
	if err == nil {
		defer func() { _ = os.RemoveAll(home) }() // It is in the temporary folder.
		errNoShell = installPrograms(home)
		err = replaceEnvironment(home)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1) //nolint:gocritic // A folder that is left behind does no harm.
	}
	m.Run()
}

func installPrograms(folder string) error {
	if runtime.GOOS == "windows" {
		return errors.New("a node's shell is played by this machine's sh")
	}
	var failures []error
	for _, name := range []string{"sh", "cat", "perl"} {
		path, err := exec.LookPath(name)
		if err != nil {
			return err
		}
		failures = append(failures, os.Symlink(path, filepath.Join(folder, name)))
	}
	install := func(name, script string) {
		failures = append(failures, os.WriteFile(filepath.Join(folder, name), []byte("#!/bin/sh\n"+script+"\n"), 0o700))
	}
	for name, script := range scripts {
		install(name, script)
	}
	for _, name := range hiddenPrograms {
		install(name, `echo "this node has no `+name+`" >&2; exit 127`)
	}
	return errors.Join(failures...)
}

// replaceEnvironment keeps the tests away from the user's programs, engine, clusters, proxy, cache and settings.
// It is done once for the process, so that the tests can run in parallel.
func replaceEnvironment(home string) error {
	variables := map[string]string{
		"DEVLOAD_ENGINE": "docker",
		"DOCKER_HOST":    "unix://" + filepath.ToSlash(filepath.Join(home, "no-engine.sock")),
		"KUBECONFIG":     filepath.Join(home, "no-kubeconfig"),
	}
	for _, name := range []string{"PATH", "HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA"} {
		variables[name] = home
	}
	for _, name := range []string{"CI", "TMPDIR", "TMP", "TEMP", "SystemRoot"} {
		if value, isSet := os.LookupEnv(name); isSet {
			variables[name] = value
		}
	}
	os.Clearenv()
	for name, value := range variables {
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	return nil
}

// needShell skips the test on a machine that cannot play a node's shell. In CI, it fails the test instead.
func needShell(t *testing.T) {
	t.Helper()
	switch {
	case errNoShell == nil:
	case os.Getenv("CI") == "true" && runtime.GOOS != "windows":
		t.Fatal(errNoShell)
	default:
		t.Skip(errNoShell)
	}
}
