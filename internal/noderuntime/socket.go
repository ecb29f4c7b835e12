package noderuntime

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	containerd "github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/core/content"
	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/containerd/v2/core/snapshots"
	"github.com/containerd/errdefs"
	"github.com/containerd/platforms"
	"github.com/opencontainers/go-digest"
	"google.golang.org/grpc"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/devload/devload/internal/ociarchive"
)

// Socket drives a containerd on this machine through its Go client.
type Socket struct {
	client      *containerd.Client
	images      cri.ImageServiceClient
	runtime     cri.RuntimeServiceClient
	snapshotter string
}

// OpenSocket connects to containerd.
func OpenSocket(ctx context.Context, path string) (*Socket, error) {
	client, err := containerd.New(path, containerd.WithDefaultNamespace(Namespace))
	if err != nil {
		return nil, failed("connect to containerd", err)
	}
	connection, ok := client.Conn().(*grpc.ClientConn)
	if !ok {
		return nil, errors.Join(errors.New("containerd's client has no gRPC connection"), client.Close())
	}
	s := &Socket{client: client, images: cri.NewImageServiceClient(connection), runtime: cri.NewRuntimeServiceClient(connection)}
	info, err := s.images.ImageFsInfo(ctx, &cri.ImageFsInfoRequest{})
	if err == nil {
		s.snapshotter, err = snapshotterOf(info.String())
	}
	if err != nil {
		s.Close()
		return nil, failed("ask CRI for its snapshotter", err)
	}
	return s, nil
}

// Close implements Runtime.
func (s *Socket) Close() { _ = s.client.Close() }

// RunsAnyPod reports whether the runtime has a sandbox of one of the pods.
func (s *Socket) RunsAnyPod(ctx context.Context, uids []string) bool {
	listed, err := s.runtime.ListPodSandbox(ctx, &cri.ListPodSandboxRequest{})
	return err == nil && slices.ContainsFunc(listed.GetItems(), func(pod *cri.PodSandbox) bool {
		return slices.Contains(uids, pod.GetMetadata().GetUid())
	})
}

// Survey implements Runtime.
func (s *Socket) Survey(ctx context.Context, _ []Wanted) (Holdings, error) {
	has := Holdings{Names: map[string]digest.Digest{}, Chains: Digests{}}
	listed, err := s.images.ListImages(ctx, &cri.ListImagesRequest{})
	if err != nil {
		return has, failed("list CRI's images", err)
	}
	for _, image := range listed.GetImages() {
		for _, name := range slices.Concat(image.GetRepoTags(), image.GetRepoDigests()) {
			has.Names[name] = digest.Digest(image.GetId())
		}
	}
	err = s.client.SnapshotService(s.snapshotter).Walk(ctx, func(_ context.Context, snapshot snapshots.Info) error {
		if snapshot.Kind == snapshots.KindCommitted {
			has.Chains[digest.Digest(snapshot.Name)] = true
		}
		return nil
	})
	if errdefs.IsNotFound(err) {
		err = nil // The namespace has never had a snapshot.
	}
	return has, failed("list the unpacked layers", err)
}

// Blobs implements Runtime.
func (s *Socket) Blobs(ctx context.Context) (Digests, error) {
	blobs := Digests{}
	return blobs, failed("list the stored layers", s.client.ContentStore().Walk(ctx, func(blob content.Info) error {
		blobs[blob.Digest] = true
		return nil
	}))
}

// Import implements Runtime.
func (s *Socket) Import(ctx context.Context, archive ociarchive.Archive) error {
	return failed("import the image", s.leased(ctx, func(ctx context.Context) error {
		stored, err := s.store(ctx, archive, containerd.WithImageLabels(map[string]string{loadedLabel: loadStamp()}))
		for i, record := range stored {
			if err == nil && !archive.Images[i].Packed {
				err = containerd.NewImageWithPlatform(s.client, record, platforms.All).Unpack(ctx, s.snapshotter)
			}
		}
		return err
	}))
}

// Name implements Runtime.
func (s *Socket) Name(ctx context.Context, named []ociarchive.Image) error {
	return failed("name the image", s.leased(ctx, func(ctx context.Context) error {
		_, err := s.store(ctx, ociarchive.Archive{Images: named})
		return err
	}))
}

// leased releases its lease also after an interrupt, which containerd's client would not.
func (s *Socket) leased(ctx context.Context, work func(context.Context) error) error {
	leased, release, err := s.client.WithLease(ctx)
	if err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
		defer cancel()
		_ = release(ctx) // It also expires.
	}()
	return work(leased)
}

func (s *Socket) store(ctx context.Context, archive ociarchive.Archive, options ...containerd.ImportOpt) (stored []images.Image, err error) {
	err = piped(archive.Write, func(from io.Reader) (err error) {
		stored, err = s.client.Import(ctx, from, append(options, containerd.WithAllPlatforms(true))...)
		return err
	})
	return stored, err
}

// Records implements Runtime.
func (s *Socket) Records(ctx context.Context) ([]Record, error) {
	listed, err := s.client.ImageService().List(ctx)
	var records []Record
	for _, image := range listed {
		records = append(records, Record{Name: image.Name, Target: image.Target.Digest, Labels: image.Labels})
	}
	return records, failed("list the stored names", err)
}

// Remove implements Runtime.
func (s *Socket) Remove(ctx context.Context, names []string) error {
	for i, name := range names {
		var options []images.DeleteOpt
		if i == len(names)-1 {
			options = append(options, images.SynchronousDelete())
		}
		if err := s.client.ImageService().Delete(ctx, name, options...); err != nil && !errdefs.IsNotFound(err) {
			return fmt.Errorf("remove %s: %w", name, err)
		}
	}
	return nil
}
