package noderuntime

import (
	"context"
	"errors"
	"io"
	"net"
	"os/exec"
	"slices"
	"sync"

	contentapi "github.com/containerd/containerd/api/services/content/v1"
	imagesapi "github.com/containerd/containerd/api/services/images/v1"
	snapshotsapi "github.com/containerd/containerd/api/services/snapshots/v1"
	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	reach "github.com/devload/devload/internal/driver/shell"
)

// Socket drives containerd through its API. Unlike Ctr, it starts no process for each question.
type Socket struct {
	dial      func(context.Context) (net.Conn, error)
	versionOf func(ctx context.Context, program string) []byte // Silence is no evidence.

	api         *api
	snapshotter string
	lease       lease
}

// OpenSocket connects to a containerd on this machine.
func OpenSocket(ctx context.Context, path string) (*Socket, error) {
	return open(ctx, &Socket{
		dial: func(ctx context.Context) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "unix", path) },
		versionOf: func(ctx context.Context, program string) []byte {
			said, _ := exec.CommandContext(ctx, program, "--version").Output()
			return said
		},
	})
}

// OpenTunnel connects to the containerd behind a shell, which stays open after Close.
func OpenTunnel(ctx context.Context, shell *reach.Shell, tools Tools) (*Socket, error) {
	if tools.perl == nil {
		return nil, errors.New("the node has no perl")
	}
	return open(ctx, &Socket{
		dial:      func(ctx context.Context) (net.Conn, error) { return shell.Dial(ctx, tools.perl, tools.Socket) },
		versionOf: func(ctx context.Context, program string) []byte { return versionBehind(ctx, shell, program) },
	})
}

func open(ctx context.Context, s *Socket) (*Socket, error) {
	err := s.call(ctx, "ask CRI for its snapshotter", func(ctx context.Context, api *api) (err error) {
		s.snapshotter, err = api.findSnapshotter(ctx)
		return err
	})
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Close implements Runtime.
func (s *Socket) Close() {
	if s.api != nil {
		s.api.close()
		s.api = nil
	}
}

// RunsAnyPod reports whether the runtime has a sandbox of one of the pods.
func (s *Socket) RunsAnyPod(ctx context.Context, uids []string) (runs bool) {
	err := s.call(ctx, "list the pods", func(ctx context.Context, api *api) error {
		listed, err := api.criRuntime.ListPodSandbox(ctx, &cri.ListPodSandboxRequest{})
		runs = slices.ContainsFunc(listed.GetItems(), func(pod *cri.PodSandbox) bool { return slices.Contains(uids, pod.GetMetadata().GetUid()) })
		return err
	})
	return err == nil && runs
}

// askAtOnce bounds the questions that are under way to one node.
const askAtOnce = 32

// Survey implements Runtime.
func (s *Socket) Survey(ctx context.Context, wanted []Wanted) (Holdings, error) {
	has := Holdings{Names: map[string]digest.Digest{}}
	var chains []digest.Digest
	for _, w := range wanted {
		chains = append(chains, w.Chains...)
	}
	err := s.call(ctx, "list the images and their layers", func(ctx context.Context, api *api) error {
		listed, err := api.criImages.ListImages(ctx, &cri.ListImagesRequest{})
		if err != nil {
			return err
		}
		for _, image := range listed.GetImages() {
			for _, name := range slices.Concat(image.GetRepoTags(), image.GetRepoDigests()) {
				has.Names[name] = digest.Digest(image.GetId())
			}
		}
		has.Chains, err = s.unpacked(ctx, api, chains)
		return err
	})
	return has, err
}

// unpacked asks for each chain, since listing all takes longer the more a node holds.
func (s *Socket) unpacked(ctx context.Context, api *api, chains []digest.Digest) (Digests, error) {
	var mu sync.Mutex
	found := Digests{}
	var asking errgroup.Group
	asking.SetLimit(askAtOnce)
	for _, chain := range slices.Compact(slices.Sorted(slices.Values(chains))) {
		asking.Go(func() error {
			answer, err := api.snapshots.Stat(ctx, &snapshotsapi.StatSnapshotRequest{Snapshotter: s.snapshotter, Key: chain.String()})
			if status.Code(err) == codes.NotFound {
				return nil
			}
			mu.Lock()
			defer mu.Unlock()
			found[chain] = answer.GetInfo().GetKind() == snapshotsapi.Kind_COMMITTED
			return err
		})
	}
	return found, asking.Wait()
}

// Blobs implements Runtime.
func (s *Socket) Blobs(ctx context.Context) (Digests, error) {
	blobs := Digests{}
	return blobs, s.call(ctx, "list the stored layers", func(ctx context.Context, api *api) error {
		pages, err := api.content.List(ctx, &contentapi.ListContentRequest{})
		for err == nil {
			var page *contentapi.ListContentResponse
			page, err = pages.Recv()
			for _, blob := range page.GetInfo() {
				blobs[digest.Digest(blob.GetDigest())] = true
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		return err
	})
}

// Records implements Runtime.
func (s *Socket) Records(ctx context.Context) (records []Record, err error) {
	err = s.call(ctx, "list the stored names", func(ctx context.Context, api *api) error {
		listed, err := api.images.List(ctx, &imagesapi.ListImagesRequest{})
		for _, image := range listed.GetImages() {
			records = append(records, Record{Name: image.GetName(), Target: digest.Digest(image.GetTarget().GetDigest()), Labels: image.GetLabels()})
		}
		return err
	})
	return records, err
}

// Remove implements Runtime. The last removal waits for the collector.
func (s *Socket) Remove(ctx context.Context, names []string) error {
	return s.call(ctx, "remove names", func(ctx context.Context, api *api) error {
		for i, name := range names {
			_, err := api.images.Delete(ctx, &imagesapi.DeleteImageRequest{Name: name, Sync: i == len(names)-1})
			if err != nil && status.Code(err) != codes.NotFound {
				return err
			}
		}
		return nil
	})
}
