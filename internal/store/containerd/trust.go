package containerd

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/devload/devload/internal/driver/machine"
	"github.com/devload/devload/internal/driver/shell"
)

// hostsMark starts each hosts.toml that devload writes. devload never touches a file that lacks it.
const hostsMark = "# Written by devload, format 1."

const (
	usualHostsFolder = "/etc/containerd/certs.d"
	// defaultHostsFolders is the default since containerd 2.2.
	defaultHostsFolders = usualHostsFolder + ":/etc/docker/certs.d"
)

// Trust is what decides how a node's containerd speaks to one registry.
type Trust struct {
	Host string
	// ConfigPath is the setting that makes it read hosts.toml files. Empty means that it does not.
	ConfigPath string
	HostsFile  string // Where the registry's file is, or would be.
	Exists     bool
	Ours       bool

	config  configPlace
	version *version.Version
}

// AssumeTrust is what can be said of a node without looking at it.
func AssumeTrust(host, socket, containerdVersion string) Trust {
	t := Trust{
		Host: host, HostsFile: path.Join(usualHostsFolder, host, "hosts.toml"),
		config: configPlaceOf(socket), version: version.MajorMinor(2, 0),
	}
	if parsed, err := version.ParseGeneric(containerdVersion); err == nil {
		t.version = parsed
	}
	return t
}

// ReadTrust reads containerd's configuration files, which may have changed since containerd started.
func ReadTrust(run shell.Run, on machine.Machine, host, containerdVersion string) (Trust, error) {
	t := AssumeTrust(host, on.Socket, containerdVersion)
	settings, err := readSettingsOn(run, on)
	t.config, t.ConfigPath = settings.place, settings.hostsFolders()
	if t.ConfigPath == "" && t.version.AtLeast(version.MajorMinor(2, 2)) {
		t.ConfigPath = defaultHostsFolders
	}
	if err != nil || t.ConfigPath == "" {
		return t, err
	}
	folder, _, _ := strings.Cut(t.ConfigPath, ":")
	// containerd tries HOST_PORT_ before HOST:PORT.
	for _, spelling := range []string{strings.Replace(host, ":", "_", 1) + "_", host} {
		t.HostsFile = path.Join(folder, spelling, "hosts.toml")
		held, err := run(on.Privileged("LC_ALL=C "+shell.Command("cat", t.HostsFile)) + " 2>&1")
		// A file that cannot be read counts as someone else's.
		if err == nil || !bytes.Contains(held, []byte("No such file")) {
			t.Exists, t.Ours = true, bytes.HasPrefix(held, []byte(hostsMark))
			break
		}
	}
	return t, nil
}

// Entry is a hosts.toml for plain HTTP, or with a CA, for HTTPS.
func (t Trust) Entry(withCA bool) string {
	if withCA {
		return fmt.Sprintf("server = \"https://%s\"\n[host.\"https://%[1]s\"]\nca = %q\n", t.Host, t.caFile())
	}
	return fmt.Sprintf("server = \"http://%s\"\n[host.\"http://%[1]s\"]\n", t.Host)
}

func (t Trust) caFile() string { return path.Join(path.Dir(t.HostsFile), "devload-ca.pem") }

// WriteTrust puts the entry in place by rename, since containerd reads it anew for each pull.
func WriteTrust(run shell.Run, on machine.Machine, t Trust, ca []byte) error {
	script := shell.Command("mkdir", "-p", path.Dir(t.HostsFile))
	write := func(file string, content []byte) {
		draft := file + ".draft"
		encoded := shell.Script(base64.StdEncoding.EncodeToString(content))
		script += " && echo " + encoded + " | base64 -d >" + shell.Command(draft)
		script += " && " + shell.Command("mv", draft, file)
	}
	if len(ca) > 0 {
		write(t.caFile(), ca)
	}
	write(t.HostsFile, []byte(hostsMark+"\n"+t.Entry(len(ca) > 0)))
	_, err := run(on.AsRoot(script))
	return err
}

// RemoveTrust removes what WriteTrust wrote.
func RemoveTrust(run shell.Run, on machine.Machine, t Trust) error {
	files := shell.Command("rm", "-f", t.HostsFile, t.caFile())
	emptyFolder := shell.Command("rmdir", path.Dir(t.HostsFile))
	_, err := run(on.AsRoot(files + " && { " + emptyFolder + " || true; }"))
	return err
}

// Setting is the text that makes this version of containerd read hosts.toml files.
func (t Trust) Setting() string {
	section := `[plugins."io.containerd.grpc.v1.cri".registry]`
	if t.version.Major() > 1 {
		section = `[plugins."io.containerd.cri.v1.images".registry] (in a file of version 2: ` + section + `)`
	}
	return fmt.Sprintf("set config_path = %q under %s in %s, and restart containerd",
		usualHostsFolder, section, t.config.editable)
}

// Creation is the text that says how to write the entry by hand.
func (t Trust) Creation(withCA bool) string {
	text := fmt.Sprintf("put this in %s on the node", t.HostsFile)
	if withCA {
		text += ", and the CA in " + t.caFile()
	}
	return text + ":\n  " + strings.ReplaceAll(strings.TrimSpace(t.Entry(withCA)), "\n", "\n  ")
}

// Diagnose says why the node, as it was read, does not trust the registry, and what mends that.
func (t Trust) Diagnose(withCA bool) (cause, fix string) {
	creation := t.Creation(withCA)
	switch {
	case t.ConfigPath == "":
		return "containerd reads no hosts.toml, since its config_path is empty", t.Setting() + "; then " + creation
	case !t.Exists:
		return t.HostsFile + " is missing", creation
	case strings.Contains(t.ConfigPath, ":") && t.version.AtLeast(version.MajorMinor(2, 1)):
		const format = "containerd ignores %s, since its transfer service takes the list %q for one folder"
		return fmt.Sprintf(format, t.HostsFile, t.ConfigPath), t.Setting()
	case !t.Ours:
		return t.HostsFile + " is someone else's, and containerd ignores it or finds no fitting entry in it", creation
	}
	const format = "containerd ignores %s, so it runs with another config_path than %s gives"
	return fmt.Sprintf(format, t.HostsFile, t.config.file), t.Setting()
}
