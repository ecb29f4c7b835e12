package copier

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/devload/devload/internal/base/owner"
	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/internal/driver/shell"
)

// Options say what a helper is to reach.
type Options struct {
	Nodes []string // The names of their containers.
	// Image is the engine's image whose layers are to be copied. It is nil for copies between nodes.
	Image *engine.Image
	// RootMount is any node's machine.Machine.RootMount. It is the only place where the engine names its folders.
	RootMount string
}

// capabilities let the helper read and write any file with its owner and attributes.
// SYS_ADMIN is for the attributes by which overlayfs marks an opaque folder.
var capabilities = []string{"CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "MKNOD", "SETFCAP", "SYS_ADMIN"}

// Start starts a helper from the nodes' own image. An error says why layers cannot be copied here.
// If the cause is a lasting one, later calls give it again at no cost, also in other runs.
func Start(ctx context.Context, docker *engine.Engine, options Options) (*Helper, error) {
	var sweeping sync.WaitGroup
	defer sweeping.Wait()
	sweeping.Go(func() { removeAbandoned(ctx, docker) })

	s := &starter{docker: docker}
	if err := s.describe(ctx, options); err != nil {
		return nil, err
	}
	s.note = refusalNote(docker.Host(), s.container.Binds, s.container.Volumes, s.request.Program)
	if err := s.note.read(); err != nil {
		return nil, err
	}
	helper, err := s.withMountedProgram(ctx)
	if isLasting(ctx, err) {
		// The engine does not see this program's file, as in a development container that has only its socket.
		helper, err = s.withUploadedProgram(ctx)
	}
	if isLasting(ctx, err) {
		s.note.write(err)
	}
	return helper, err
}

type starter struct {
	docker    *engine.Engine
	container engine.HelperOptions
	request   OpenRequest
	note      note
}

func (s *starter) describe(ctx context.Context, options Options) (err error) {
	s.request.Program, err = programStamp()
	if err != nil {
		return err
	}
	s.container = engine.HelperOptions{
		Program: programPath, Capabilities: capabilities, Labels: map[string]string{ownerLabel: owner.Name()},
		Volumes: map[string]string{}, Binds: map[string]string{},
	}
	for _, name := range options.Nodes {
		if err := s.addNode(ctx, name); err != nil {
			return err
		}
	}
	if options.Image == nil {
		return nil
	}
	return s.addImage(*options.Image, options.RootMount)
}

func (s *starter) addNode(ctx context.Context, name string) error {
	node, err := s.docker.Container(ctx, name)
	if err != nil {
		return err
	}
	if node == nil {
		return fmt.Errorf("the engine has no container %s", name)
	}
	s.container.Image = node.Image
	// The products keep containerd's folders in a volume at /var, or below it.
	maps.DeleteFunc(node.Volumes, func(at, _ string) bool { return !strings.HasPrefix(at+"/", "/var/") })
	if len(node.Volumes) == 0 {
		return fmt.Errorf("%s keeps its layers in no volume", name)
	}
	for at, volume := range node.Volumes {
		s.container.Volumes[onNode(name, at)] = volume
		s.request.Volumes = append(s.request.Volumes, onNode(name, at))
	}
	slices.Sort(s.request.Volumes)
	// A k3d node has no perl for a tunnel to containerd, so each step there would start ctr.
	// Other nodes lack the relay's folder, and get none.
	if isDevload() {
		s.request.Relays = append(s.request.Relays, onNode(name, shell.OwnRelay))
	}
	return nil
}

func (s *starter) addImage(image engine.Image, rootMount string) error {
	layers, err := layersFolder(s.docker, image.Store, rootMount)
	if err != nil {
		return err
	}
	s.container.Binds[layersPath] = layers
	s.request.DiffIDs = image.DiffIDs
	if s.docker.CanMountImages() {
		s.container.MountedImage, s.container.ImagePath = image.ID.String(), imagePath
	}
	if image.Store == engine.ClassicStore {
		s.container.Binds[recordsPath] = path.Join(path.Dir(layers), "image", "overlay2")
		s.request.ClassicID = image.ID
	}
	return nil
}

// layersFolder returns the folder in which the engine keeps a folder for each layer.
// It fails if devload cannot copy from that engine.
func layersFolder(docker *engine.Engine, kind engine.Store, rootMount string) (string, error) {
	top := mountOption(rootMount, "upperdir")
	layers := path.Dir(path.Dir(top))
	switch {
	case kind == engine.ClassicStore && path.Base(layers) == "overlay2" && path.Base(top) == "diff":
		return layers, nil
	case kind == engine.ClassicStore || path.Base(layers) != "snapshots" || path.Base(top) != "fs":
		return "", errors.New("the engine is not Docker with overlayfs")
	case !docker.CanMountImages():
		return "", errors.New("before Docker 28, the containerd store does not show an image's folders")
	}
	return layers, nil
}

// mountOption returns the value of one of a mount's options, which commas separate.
func mountOption(options, name string) string {
	_, rest, _ := strings.Cut(","+options, ","+name+"=")
	value, _, _ := strings.Cut(rest, ",")
	return value
}

func (s *starter) withMountedProgram(ctx context.Context) (*Helper, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	container := s.container
	container.Binds = maps.Clone(container.Binds)
	container.Binds[programPath] = program
	return s.start(ctx, container)
}

func (s *starter) withUploadedProgram(ctx context.Context) (*Helper, error) {
	archive, packing := io.Pipe()
	defer archive.Close()
	go func() { _ = packing.CloseWithError(packProgram(packing)) }()
	container := s.container
	container.Files = archive
	return s.start(ctx, container)
}

func (s *starter) start(ctx context.Context, options engine.HelperOptions) (*Helper, error) {
	container, err := s.docker.StartHelper(ctx, options)
	if err != nil {
		return nil, err
	}
	helper := connect(container, s.request.DiffIDs, s.note)
	if err := helper.call(ctx, "Open", s.request, &helper.image); err != nil {
		helper.Close()
		return nil, err
	}
	return helper, nil
}
