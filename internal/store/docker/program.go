package docker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/internal/driver/machine"
	"github.com/devload/devload/internal/driver/shell"
)

// Open returns the store of the Docker behind a shell.
func Open(sh shell.Runner, on machine.Machine) (*Store, error) {
	program := on.Program("docker")
	if program == nil {
		return nil, NoProgram("docker")
	}
	if on.Socket == "" {
		return nil, errors.New("the socket of its Docker is not there; check that Docker runs on the node")
	}
	return &Store{client: programClient{sh, atSocket(program, on.Socket)}, runtime: "docker"}, nil
}

// OfPodman returns the store that a node's podman shares with the named runtime.
func OfPodman(sh shell.Runner, podman machine.Program, runtime string) *Store {
	return &Store{client: programClient{sh, podman}, runtime: runtime, wholeImages: true}
}

// NoProgram is the failure of a node that lacks its engine's program.
func NoProgram(name string) error {
	return fmt.Errorf("the node has no %s program, through which its runtime takes images; "+
		"install it there, or use `devload load --via registry`", name)
}

// atSocket names the socket, since the Docker context of the node's user may be another engine.
func atSocket(docker machine.Program, socket string) machine.Program {
	return docker.With("--host", "unix://"+socket)
}

// AskForPods asks the Docker at a socket whether it has a container of one of the pods.
func AskForPods(run shell.Run, on machine.Machine, socket string, uids []string) machine.PodAnswer {
	program := on.Program("docker")
	if program == nil {
		return machine.AskCRIForPods(run, on, socket, uids)
	}
	listing := atSocket(program, socket).Script("ps", "--all", "--format", `{{.Label "`+machine.PodUIDLabel+`"}}`)
	return machine.FindPods(run, []shell.Script{listing}, uids)
}

// TrustAdvice says how to make Docker trust a registry, which devload leaves to the user.
func TrustAdvice(host string, withCA bool) string {
	if withCA {
		return fmt.Sprintf("put the CA in /etc/docker/certs.d/%s/ca.crt on the node", host)
	}
	const format = `add "insecure-registries": [%q] to /etc/docker/daemon.json on the node, and reload Docker`
	return fmt.Sprintf(format, host)
}

type programClient struct {
	shell   shell.Runner
	program machine.Program
}

func (c programClient) run(ctx context.Context, args ...string) (string, error) {
	output, err := c.shell.Run(ctx, c.program.Script(args...))
	return string(output), shell.LastLine(err)
}

// inspected is one image in the answer of `image inspect`.
type inspected struct {
	ID       string `json:"Id"`
	RepoTags []string
	Size     int64
	Metadata struct{ LastTagTime time.Time }
	RootFS   struct{ Layers []digest.Digest }
	// Docker's containerd store has a descriptor, or before Docker 28, a snapshotter's name as its driver.
	Descriptor  *struct{}
	GraphDriver struct{ Name string }
}

func (i inspected) image() engine.Image {
	image := engine.Image{
		// podman leaves out the algorithm.
		ID:      digest.NewDigestFromEncoded(digest.SHA256, strings.TrimPrefix(i.ID, "sha256:")),
		Tags:    i.RepoTags,
		Size:    i.Size,
		Tagged:  i.Metadata.LastTagTime,
		DiffIDs: i.RootFS.Layers,
	}
	if i.Descriptor != nil || i.GraphDriver.Name == "overlayfs" {
		image.Store = engine.ContainerdStore
	}
	return image
}

func (c programClient) Images(ctx context.Context, _ []string) ([]engine.Image, error) {
	listed, err := c.run(ctx, "image", "ls", "--quiet", "--no-trunc")
	ids := slices.Compact(slices.Sorted(strings.FieldsSeq(listed)))
	if err != nil || len(ids) == 0 {
		return nil, err
	}
	// It fails if an image was removed meanwhile, and still describes the others.
	described, inspectErr := c.run(ctx, append([]string{"image", "inspect"}, ids...)...)
	var all []inspected
	if err := json.Unmarshal([]byte(described), &all); err != nil {
		return nil, errors.Join(inspectErr, fmt.Errorf("read the description of the images: %w", err))
	}
	var images []engine.Image
	for _, each := range all {
		images = append(images, each.image())
	}
	return images, nil
}

// Load pipes the archive through head, since the program reads to the end of its input and the shell's has none.
func (c programClient) Load(ctx context.Context, size int64, archive func(io.Writer) error) error {
	head := shell.Command("head", "-c", strconv.FormatInt(size, 10))
	said, err := c.shell.Feed(ctx, head+" | "+c.program.Script("load", "--quiet"), archive)
	if err != nil {
		return shell.LastLine(err)
	}
	_, cause, failed := strings.Cut(string(said), engine.UnpackFailure)
	if failed {
		return errors.New(engine.UnpackFailure + strings.TrimSpace(cause))
	}
	return nil
}

func (c programClient) Tag(ctx context.Context, source, name string) error {
	_, err := c.run(ctx, "tag", source, name)
	return err
}

func (c programClient) Untag(ctx context.Context, name string) error {
	_, err := c.run(ctx, "rmi", name)
	return err
}

func (c programClient) Volumes(ctx context.Context, _ string) ([]string, error) {
	listed, err := c.run(ctx, "volume", "ls", "--quiet")
	return strings.Fields(listed), err
}

func (c programClient) CreateVolume(ctx context.Context, name string) error {
	_, err := c.run(ctx, "volume", "create", name)
	return err
}

func (c programClient) RemoveVolume(ctx context.Context, name string) error {
	_, err := c.run(ctx, "volume", "rm", name)
	return err
}
