package containerdtest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/containerd/containerd/v2/core/containers"
	"github.com/containerd/containerd/v2/core/leases"
	"github.com/containerd/containerd/v2/core/metadata"
	"github.com/containerd/errdefs"
	"github.com/containerd/platforms"
	"github.com/distribution/reference"
	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/identity"
	"google.golang.org/protobuf/types/known/anypb"
)

// AddSandbox makes CRI list a sandbox of the pod with this UID.
// The sandbox also gets a container record, as in internal/cri/server/podsandbox/sandbox_run.go.
func (s *Server) AddSandbox(tb testing.TB, podUID string) {
	tb.Helper()
	_, err := metadata.NewContainerStore(s.db).Create(inNamespace(tb.Context()), containers.Container{
		ID:          sandboxID(podUID),
		Labels:      map[string]string{podUIDLabel: podUID, "io.cri-containerd.kind": "sandbox"},
		Runtime:     containers.RuntimeInfo{Name: "io.containerd.runc.v2"},
		Spec:        &anypb.Any{TypeUrl: "types.containerd.io/opencontainers/runtime-spec/1/Spec", Value: []byte("{}")},
		Snapshotter: Snapshotter,
	})
	check(tb, err)
	s.cri.mu.Lock()
	defer s.cri.mu.Unlock()
	s.cri.podUIDs = append(s.cri.podUIDs, podUID)
}

const podUIDLabel = "io.kubernetes.pod.uid"

func sandboxID(podUID string) string { return digest.FromString(podUID).Encoded() }

// ReadFile returns an image's ID, and a file as a new container of that image would see it.
// It fails unless CRI lists the name, and the manifest, the config and the unpacked layers are all there.
// If CRI does not list the name, the error is errdefs.ErrNotFound and the ID is empty.
func (s *Server) ReadFile(ctx context.Context, name, path string) (id digest.Digest, data []byte, err error) {
	ctx = inNamespace(ctx)
	image, err := s.cri.find(name)
	if err != nil {
		return "", nil, err
	}
	chainID, err := s.chainID(ctx, image)
	if err == nil {
		data, err = s.readFromSnapshot(ctx, chainID, path)
	}
	if err != nil {
		return image.id, nil, fmt.Errorf("create a container of %s: %w", name, err)
	}
	return image.id, data, nil
}

// readFromSnapshot reads through a view of the snapshot. The view is left to the collector once its lease is deleted.
func (s *Server) readFromSnapshot(ctx context.Context, chainID digest.Digest, path string) (_ []byte, err error) {
	manager := metadata.NewLeaseManager(s.db)
	lease, err := manager.Create(ctx, leases.WithRandomID())
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, manager.Delete(ctx, lease)) }()
	mounts, err := s.db.Snapshotter(Snapshotter).View(leases.WithLease(ctx, lease.ID), rand.Text(), chainID.String())
	if err != nil {
		return nil, err
	}
	return os.ReadFile(filepath.Join(mounts[0].Source, path))
}

// RemoveTopSnapshot breaks an image as `ctr snapshots rm` would. CRI goes on listing it.
func (s *Server) RemoveTopSnapshot(ctx context.Context, name string) error {
	ctx = inNamespace(ctx)
	image, err := s.cri.find(name)
	if err != nil {
		return err
	}
	chainID, err := s.chainID(ctx, image)
	if err != nil {
		return err
	}
	// The views of ReadFile are children of the snapshot, and would keep it from being removed.
	if err := s.CollectGarbage(ctx); err != nil {
		return err
	}
	return s.db.Snapshotter(Snapshotter).Remove(ctx, chainID.String())
}

func (s *Server) chainID(ctx context.Context, image criImage) (digest.Digest, error) {
	diffIDs, err := image.record.RootFS(ctx, s.db.ContentStore(), platforms.All)
	return identity.ChainID(diffIDs), err
}

// find takes a name as a pod has it, such as app:dev.
func (c *cri) find(name string) (criImage, error) {
	normalized, err := reference.ParseDockerRef(name)
	if err != nil {
		return criImage{}, err
	}
	image, isListed := c.cachedImages()[normalized.String()]
	if !isListed {
		return criImage{}, fmt.Errorf("CRI does not list %s: %w", name, errdefs.ErrNotFound)
	}
	return image, nil
}
