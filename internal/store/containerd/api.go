package containerd

import (
	"context"
	"errors"
	"io"
	"net"
	"os/exec"
	"slices"
	"sync"

	contentapi "github.com/containerd/containerd/api/services/content/v1"
	snapshotsapi "github.com/containerd/containerd/api/services/snapshots/v1"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/devload/devload/internal/driver/machine"
	"github.com/devload/devload/internal/driver/shell"
	"github.com/devload/devload/internal/store"
)

// callsAtOnce bounds the calls that are under way to one node.
const callsAtOnce = 32

// API is the store that drives containerd through its gRPC API.
type API struct {
	dial      func(context.Context) (net.Conn, error)
	versionOf func(ctx context.Context, program string) []byte
	platform  ocispec.Platform
	shell     *shell.Shell // Nil for a socket on this machine.
	machine   machine.Machine

	connection  *connection
	snapshotter string
	sync        syncer
	// leftLease is a lease that a broken link kept from being deleted. The next transaction takes it over.
	leftLease string
	// summaries holds what the last List read of each manifest or index.
	summaries map[digest.Digest]summary
}

// OpenSocket connects to a containerd on this machine.
func OpenSocket(ctx context.Context, path string, options Options) (*API, error) {
	api := &API{platform: options.Platform, machine: machine.Machine{Socket: path}}
	api.dial = func(ctx context.Context) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", path)
	}
	api.versionOf = func(ctx context.Context, program string) []byte {
		said, _ := exec.CommandContext(ctx, program, "--version").Output() // A failure leaves the version unknown.
		return said
	}
	return api.open(ctx)
}

func openTunnel(ctx context.Context, sh *shell.Shell, on machine.Machine, options Options) (*API, error) {
	relays := on.Programs("perl", shell.OwnRelay)
	if len(relays) == 0 {
		return nil, errors.New("the node has no perl")
	}
	api := &API{platform: options.Platform, shell: sh, machine: on}
	api.dial = func(ctx context.Context) (net.Conn, error) { return sh.Dial(ctx, relays[0], on.Socket) }
	api.versionOf = func(ctx context.Context, program string) []byte { return versionBehind(ctx, sh, program) }
	return api.open(ctx)
}

func (a *API) open(ctx context.Context) (*API, error) {
	err := a.call(ctx, "ask CRI for its snapshotter", func(ctx context.Context, c *connection) (err error) {
		a.snapshotter, err = c.findSnapshotter(ctx)
		return err
	})
	if err != nil {
		a.Close()
		return nil, err
	}
	return a, nil
}

// Capabilities implements store.Store.
func (a *API) Capabilities() store.Capabilities { return capabilitiesWith(a.snapshotter) }

// Close implements store.Store.
func (a *API) Close() {
	if a.connection != nil {
		a.connection.close()
		a.connection = nil
	}
}

// RunsAnyPod reports whether the runtime has a sandbox of one of the pods.
func (a *API) RunsAnyPod(ctx context.Context, uids []string) bool {
	var listed *cri.ListPodSandboxResponse
	err := a.call(ctx, "list the pods", func(ctx context.Context, c *connection) (err error) {
		listed, err = c.criRuntime.ListPodSandbox(ctx, &cri.ListPodSandboxRequest{})
		return err
	})
	isAskedFor := func(pod *cri.PodSandbox) bool { return slices.Contains(uids, pod.GetMetadata().GetUid()) }
	return err == nil && slices.ContainsFunc(listed.GetItems(), isAskedFor)
}

// Probe implements store.Store.
func (a *API) Probe(ctx context.Context, wanted []store.Wanted) (store.State, error) {
	var chains []digest.Digest
	for _, image := range wanted {
		chains = slices.Concat(chains, image.Chains, image.Bases)
	}
	state := store.NewState()
	err := a.call(ctx, "list the images and their layers", func(ctx context.Context, c *connection) error {
		listed, err := c.criImages.ListImages(ctx, &cri.ListImagesRequest{})
		if err != nil {
			return err
		}
		for _, image := range listed.GetImages() {
			for _, name := range slices.Concat(image.GetRepoTags(), image.GetRepoDigests()) {
				state.Names[name] = digest.Digest(image.GetId())
			}
		}
		state.Parents, err = c.committedChains(ctx, a.snapshotter, chains)
		state.Chains = state.Parents.Chains()
		return err
	})
	if err != nil {
		return state, err
	}
	return state, addPackedLayers(ctx, a, wanted, state)
}

// committedChains asks for each chain, since listing all takes longer the more a node holds.
func (c *connection) committedChains(
	ctx context.Context, snapshotter string, chains []digest.Digest,
) (store.Parents, error) {
	var mu sync.Mutex
	committed := store.Parents{}
	var asking errgroup.Group
	asking.SetLimit(callsAtOnce)
	for _, chain := range slices.Compact(slices.Sorted(slices.Values(chains))) {
		asking.Go(func() error {
			request := &snapshotsapi.StatSnapshotRequest{Snapshotter: snapshotter, Key: chain.String()}
			answer, err := c.snapshots.Stat(ctx, request)
			if status.Code(err) == codes.NotFound {
				return nil
			}
			if answer.GetInfo().GetKind() != snapshotsapi.Kind_COMMITTED {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			committed[chain] = digest.Digest(answer.GetInfo().GetParent())
			return nil
		})
	}
	return committed, asking.Wait()
}

// Blobs implements store.BlobKeeper.
func (a *API) Blobs(ctx context.Context) (store.Digests, error) {
	blobs := store.Digests{}
	err := a.call(ctx, listBlobsStep, func(ctx context.Context, c *connection) error {
		return c.eachBlob(ctx, func(blob digest.Digest, _ labels) { blobs[blob] = true })
	})
	return blobs, err
}

func (c *connection) eachBlob(ctx context.Context, visit func(digest.Digest, labels)) error {
	pages, err := c.content.List(ctx, &contentapi.ListContentRequest{})
	if err != nil {
		return err
	}
	for {
		page, err := pages.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		for _, blob := range page.GetInfo() {
			visit(digest.Digest(blob.GetDigest()), blob.GetLabels())
		}
	}
}
