package noderuntime

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	reach "github.com/devload/devload/internal/driver/shell"
)

// hostsMark starts each hosts.toml that devload writes. It never touches one without.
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

// ReadTrust reads containerd's configuration files, which a running containerd may be older than.
func (s Site) ReadTrust(run Run, host, containerdVersion string) (Trust, error) {
	t := AssumeTrust(host, s.Socket, containerdVersion)
	settings, err := readSettings(func(script reach.Script) ([]byte, error) { return run(s.Privileged(script)) }, s.Socket)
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
		// A file that cannot be read is someone else's.
		if held, err := run(s.Privileged("LC_ALL=C "+reach.Command("cat", t.HostsFile)) + " 2>&1"); err == nil || !bytes.Contains(held, []byte("No such file")) {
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
func (s Site) WriteTrust(run Run, t Trust, ca []byte) error {
	script := reach.Command("mkdir", "-p", path.Dir(t.HostsFile))
	write := func(file string, content []byte) {
		script += " && echo " + reach.Script(base64.StdEncoding.EncodeToString(content)) + " | base64 -d >" + reach.Command(file+".draft") +
			" && " + reach.Command("mv", file+".draft", file)
	}
	if len(ca) > 0 {
		write(t.caFile(), ca)
	}
	write(t.HostsFile, []byte(hostsMark+"\n"+t.Entry(len(ca) > 0)))
	_, err := run(s.Root(script))
	return err
}

// RemoveTrust takes back what WriteTrust wrote.
func (s Site) RemoveTrust(run Run, t Trust) error {
	_, err := run(s.Root(reach.Command("rm", "-f", t.HostsFile, t.caFile()) + " && { " + reach.Command("rmdir", path.Dir(t.HostsFile)) + " || true; }"))
	return err
}

// Setting is the text that makes this version of containerd read hosts.toml files.
func (t Trust) Setting() string {
	section := `[plugins."io.containerd.grpc.v1.cri".registry]`
	if t.version.Major() > 1 {
		section = `[plugins."io.containerd.cri.v1.images".registry] (in a file of version 2: ` + section + `)`
	}
	return fmt.Sprintf("set config_path = %q under %s in %s, and restart containerd", usualHostsFolder, section, t.config.editable)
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
	switch {
	case t.ConfigPath == "":
		return "containerd reads no hosts.toml, since its config_path is empty", t.Setting() + "; then " + t.Creation(withCA)
	case !t.Exists:
		return t.HostsFile + " is missing", t.Creation(withCA)
	case strings.Contains(t.ConfigPath, ":") && t.version.AtLeast(version.MajorMinor(2, 1)):
		return fmt.Sprintf("containerd ignores %s, since its transfer service takes the list %q for one folder", t.HostsFile, t.ConfigPath), t.Setting()
	case !t.Ours:
		return t.HostsFile + " is someone else's, and containerd ignores it or finds no fitting entry in it", t.Creation(withCA)
	}
	return fmt.Sprintf("containerd ignores %s, so it runs with another config_path than %s gives", t.HostsFile, t.config.file), t.Setting()
}
