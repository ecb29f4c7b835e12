//go:build unix

package containerd

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/devload/devload/internal/driver/shell"
)

// machineWith runs scripts in a real shell, with these files in place of the files below /etc and /var.
func machineWith(t *testing.T, files map[string]string) shell.Run {
	t.Helper()
	root := t.TempDir()
	for name, text := range files {
		if err := os.MkdirAll(filepath.Dir(root+name), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(root+name, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	moved := strings.NewReplacer(" /etc/", " "+root+"/etc/", "'/etc/", "'"+root+"/etc/", " /var/", " "+root+"/var/")
	return func(script shell.Script) ([]byte, error) {
		output, err := exec.CommandContext(t.Context(), "sh", "-c", moved.Replace(string(script))).Output()
		if err != nil {
			return nil, &shell.ExitError{Status: 1}
		}
		return []byte(strings.ReplaceAll(string(output), root, "")), nil
	}
}

func TestSettingsComeFromTheFilesThatContainerdReads(t *testing.T) {
	const (
		k3sSocket = "/run/k3s/containerd/containerd.sock"
		k3sFile   = "/var/lib/rancher/k3s/agent/etc/containerd/config.toml"
	)
	hosts := func(plugin, folder string) string {
		return "[plugins.'" + plugin + "'.registry]\nconfig_path = '" + folder + "'\n"
	}
	old, current := "io.containerd.grpc.v1.cri", "io.containerd.cri.v1.images"
	for what, c := range map[string]struct {
		socket string
		files  map[string]string
	}{
		"k3s beside Docker's containerd": {k3sSocket, map[string]string{
			k3sFile: hosts(current, "/right"), usualConfigFile: hosts(old, "/wrong"),
		}},
		"Rancher Desktop": {k3sSocket, map[string]string{
			k3sFile:         hosts(old, "/wrong"),
			usualConfigFile: "[grpc]\naddress = '" + k3sSocket + "'\n" + hosts(old, "/right"),
		}},
		"k0s": {"/run/k0s/containerd.sock", map[string]string{
			"/etc/k0s/containerd.toml":     "imports = ['/etc/k0s/containerd.d/*.toml', 'absent/*.toml']\n",
			"/etc/k0s/containerd.d/a.toml": hosts(current, "/wrong"),
			"/etc/k0s/containerd.d/b.toml": hosts(current, "/right"),
			"/etc/k0s/containerd.d/c.toml": "[plugins.'" + current + "']\nsnapshotter = 'native'\n",
		}},
		"dotted keys and a comment": {"/run/containerd/containerd.sock", map[string]string{
			usualConfigFile: "[plugins.cri]\n# registry.config_path = '/wrong'\nregistry.config_path = '/right'\n",
		}},
	} {
		found, err := readSettings(machineWith(t, c.files), c.socket)
		if err != nil || found.hostsFolders() != "/right" {
			t.Errorf("for %s, config_path is %q, %v", what, found.hostsFolders(), err)
		}
	}
}
