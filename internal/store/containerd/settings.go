package containerd

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/devload/devload/internal/driver/machine"
	"github.com/devload/devload/internal/driver/shell"
	"github.com/devload/devload/internal/store"
)

const usualConfigFile = "/etc/containerd/config.toml"

// configPlace is where a containerd has its settings.
type configPlace struct {
	file string
	// editable says where a lasting change goes. Most products write the file anew at each start.
	editable string
}

// configPlaceOf finds the settings of the product that a socket belongs to.
func configPlaceOf(socket string) configPlace {
	switch {
	case strings.Contains(socket, "/microk8s/"):
		const folder = "/var/snap/microk8s/current/args/"
		return configPlace{folder + "containerd.toml", folder + "containerd-template.toml"}
	case strings.Contains(socket, "/k3s/"):
		const file = "/var/lib/rancher/k3s/agent/etc/containerd/config.toml"
		return configPlace{file, file + ".tmpl (a copy of config.toml there, if it is missing)"}
	case strings.Contains(socket, "/k0s/"):
		return configPlace{"/etc/k0s/containerd.toml", "a new file /etc/k0s/containerd.d/registry.toml"}
	}
	return configPlace{usualConfigFile, usualConfigFile}
}

// settings is what devload needs of containerd's configuration, in each version of its format.
type settings struct {
	place configPlace

	Imports []string
	GRPC    listener
	Plugins struct {
		CRIVersion1 criSettings `toml:"cri"`
		CRIVersion2 criSettings `toml:"io.containerd.grpc.v1.cri"`
		Images      criSettings `toml:"io.containerd.cri.v1.images"`
		Runtime     criSettings `toml:"io.containerd.cri.v1.runtime"`
		GRPC        listener    `toml:"io.containerd.server.v1.grpc"`
	}
}

type listener struct{ Address string }

// criSettings is a section of containerd's file. CRI's verbose status has Containerd in the same form.
type criSettings struct {
	Containerd struct {
		Snapshotter string
		Runtimes    map[string]runtimeSettings
	}
	Snapshotter  string
	SandboxImage string                   `toml:"sandbox_image"`
	PinnedImages struct{ Sandbox string } `toml:"pinned_images"`
	Registry     struct {
		ConfigPath string `toml:"config_path"`
	}
}

func (s settings) snapshotter() string {
	p := s.Plugins
	return cmp.Or(p.Images.Snapshotter, p.CRIVersion2.Containerd.Snapshotter, p.CRIVersion1.Containerd.Snapshotter)
}

func (s settings) sandboxImage() string {
	p := s.Plugins
	return cmp.Or(p.Images.PinnedImages.Sandbox, p.CRIVersion2.SandboxImage, p.CRIVersion1.SandboxImage)
}

func (s settings) hostsFolders() string {
	p := s.Plugins
	return cmp.Or(p.Images.Registry.ConfigPath, p.CRIVersion2.Registry.ConfigPath, p.CRIVersion1.Registry.ConfigPath)
}

func (s settings) runtimes() criSettings {
	for _, section := range []criSettings{s.Plugins.Runtime, s.Plugins.CRIVersion2} {
		if len(section.Containerd.Runtimes) > 0 {
			return section
		}
	}
	return s.Plugins.CRIVersion1
}

// readSettings reads the files of the containerd at a socket, which may have changed since it started.
func readSettings(run shell.Run, socket string) (settings, error) {
	usual, own := configPlaceOf(""), configPlaceOf(socket)
	if own != usual {
		// A product's socket may be served from the usual file, as Rancher Desktop serves k3s's.
		found, err := readSettingsAt(run, usual)
		if err == nil && cmp.Or(found.Plugins.GRPC.Address, found.GRPC.Address) == socket {
			return found, nil
		}
	}
	return readSettingsAt(run, own)
}

// readSettingsAt lets each imported file override what came before it.
func readSettingsAt(run shell.Run, place configPlace) (settings, error) {
	found := settings{place: place}
	if err := found.add(run, place.file); err != nil {
		return found, err
	}
	imports := found.Imports
	found.Imports = nil
	for _, pattern := range imports {
		if !path.IsAbs(pattern) {
			pattern = path.Join(path.Dir(place.file), pattern)
		}
		// With IFS empty, the shell expands the pattern's wildcards and does nothing else with it.
		files, err := run(shell.Command("sh", "-c", `IFS=; printf '%s\n' $0`, pattern))
		if err != nil {
			return found, store.Failed("list containerd's configuration files", err)
		}
		for file := range strings.Lines(string(files)) {
			if err := found.add(run, strings.TrimSpace(file)); err != nil {
				return found, err
			}
		}
	}
	return found, nil
}

// add treats a file as empty if it is missing or this user may not read it.
func (s *settings) add(run shell.Run, file string) error {
	text, err := run(shell.Command("cat", file))
	if shell.IsExit(err) {
		return nil
	}
	if err == nil {
		err = toml.Unmarshal(text, s)
	}
	if err != nil {
		return fmt.Errorf("read containerd's configuration in %s: %w", file, err)
	}
	return nil
}

func (c *Ctr) settings(ctx context.Context) (settings, error) {
	return readSettingsOn(shell.Bind(ctx, c.shell), c.machine)
}

// readSettingsOn reads with the rights that the machine's runtime needs.
func readSettingsOn(run shell.Run, on machine.Machine) (settings, error) {
	privileged := func(script shell.Script) ([]byte, error) { return run(on.Privileged(script)) }
	return readSettings(privileged, on.Socket)
}
