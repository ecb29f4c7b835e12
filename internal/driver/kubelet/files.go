package kubelet

import (
	"errors"
	"path"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/devload/devload/internal/driver/shell"
)

// Place is where a product's kubelet keeps its files.
type Place struct {
	root string
	// settings are shell patterns for its configuration. A later file overrides an earlier one.
	settings string
}

var (
	usual    = Place{"/var/lib/kubelet", "/var/lib/kubelet/config.yaml /etc/kubernetes/kubelet.conf.d/*.conf"}
	k3s      = Place{"/var/lib/kubelet", "/var/lib/rancher/*/agent/etc/kubelet.conf.d/*.conf"}
	k0s      = Place{"/var/lib/k0s/kubelet", "/run/k0s/kubelet/config.yaml"}
	microK8s = Place{root: "/var/snap/microk8s/common/var/lib/kubelet"}
)

// PlaceOf recognises the product by the path of its runtime's socket.
func PlaceOf(socket string) Place {
	switch {
	case strings.Contains(socket, "/microk8s/"):
		return microK8s
	case strings.Contains(socket, "/k3s/"):
		return k3s
	case strings.Contains(socket, "/k0s/"):
		return k0s
	}
	return usual
}

// Folder exists once the kubelet has run with pull verification. Only root may look into it.
func (p Place) Folder() string { return p.root + "/image_manager" }

// Records is the folder with one file for each image ID that the kubelet has pulled.
func (p Place) Records() string { return p.Folder() + "/pulled" }

// Folders lists the Folder of every product.
func Folders() []string { return []string{usual.Folder(), k0s.Folder(), microK8s.Folder()} }

// ErrUnreadable means that the records are not in their place, or are closed to this user.
var ErrUnreadable = errors.New("the kubelet's pull records cannot be read")

// Read reads the records and the policy, through a shell that runs its scripts as root.
// The policy is left empty if the kubelet has no configuration in its usual place.
func (p Place) Read(run shell.Run) (Pulls, error) {
	// One grep prints every file, with the file's name before each line.
	listing, err := run(shell.Command("cd", p.Records()) +
		shell.Script(" && { grep -s '' /dev/null sha256-* "+p.settings+"; [ $? -le 2 ]; }"))
	if shell.IsExit(err) {
		return Pulls{}, ErrUnreadable
	}
	if err != nil {
		return Pulls{}, err
	}
	return parseListing(string(listing)), nil
}

func parseListing(listing string) Pulls {
	files := map[string][]byte{}
	var settingsFiles []string
	for line := range strings.Lines(listing) {
		name, text, _ := strings.Cut(line, ":")
		if path.IsAbs(name) && files[name] == nil {
			settingsFiles = append(settingsFiles, name)
		}
		files[name] = append(files[name], text...)
	}
	var settings Settings
	for _, name := range settingsFiles {
		_ = yaml.Unmarshal(files[name], &settings) // The kubelet would not have started with a broken file.
		delete(files, name)
	}
	pulls := FromRecords(files)
	if len(settingsFiles) > 0 {
		const onByDefault = true // Otherwise the folder of the records would not exist.
		pulls.Verification = settings.PullVerification(onByDefault)
	}
	return pulls
}
