// Package kind is a store that imports with kind's own code, and whole images as kind does.
// containerd.Ctr still does the probing, naming and verifying.
package kind

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	"sigs.k8s.io/kind/pkg/cluster"
	"sigs.k8s.io/kind/pkg/cluster/nodes"
	"sigs.k8s.io/kind/pkg/cluster/nodeutils"
	kindexec "sigs.k8s.io/kind/pkg/exec"

	"github.com/devload/devload/internal/format/ociarchive"
	"github.com/devload/devload/internal/store"
	"github.com/devload/devload/internal/store/containerd"
)

// Store is one node of a kind cluster.
type Store struct {
	*containerd.Ctr
	Cluster   string
	Provider  string // The program that runs the node's container.
	Container string
}

// Capabilities implements store.Store.
func (s *Store) Capabilities() store.Capabilities {
	capabilities := s.Ctr.Capabilities()
	capabilities.Deltas = false
	return capabilities
}

// Probe implements store.Store.
func (s *Store) Probe(ctx context.Context, wanted []store.Wanted) (store.State, error) {
	state, err := s.Ctr.Probe(ctx, wanted)
	state.WholeImages = true
	return state, err
}

// Begin implements store.Store.
func (s *Store) Begin(before store.State) store.Transaction { return store.BeginImport(s, before) }

// Import implements store.Importer.
func (s *Store) Import(ctx context.Context, batch store.Batch) error {
	node, err := s.findNode()
	if err != nil {
		return err
	}
	archive := batch.Archive()
	if err := loadArchive(ctx, node, archive); err != nil {
		return err
	}
	return errors.Join(s.Renew(ctx, batch.Wanted()), s.removeStrayNames(ctx, archive))
}

func loadArchive(ctx context.Context, node nodes.Node, archive ociarchive.Archive) error {
	reader, writer := io.Pipe()
	loaded := make(chan error, 1)
	// kind's command cannot be cancelled, so an interrupt does not wait for it. It ends with its input.
	go func() {
		err := nodeutils.LoadImageArchive(node, reader)
		_ = reader.Close()
		loaded <- err
	}()
	defer context.AfterFunc(ctx, func() { _ = reader.Close() })()
	writeErr := archive.Write(writer)
	_ = writer.CloseWithError(writeErr)
	var loadErr error
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case loadErr = <-loaded:
	}
	if writeErr != nil && !errors.Is(writeErr, io.ErrClosedPipe) {
		return writeErr
	}
	if run, ran := errors.AsType[*kindexec.RunError](loadErr); ran {
		return fmt.Errorf("kind's import failed: %s", strings.TrimSpace(string(run.Output)))
	}
	return loadErr
}

func (s *Store) findNode() (nodes.Node, error) {
	all, err := cluster.NewProvider(s.providerOption()).ListInternalNodes(s.Cluster)
	if err != nil {
		return nil, fmt.Errorf("list the nodes as kind does, which needs the %s program: %w", s.Provider, err)
	}
	at := slices.IndexFunc(all, func(node nodes.Node) bool { return node.String() == s.Container })
	if at < 0 {
		return nil, fmt.Errorf("kind finds no node %s in cluster %s; leave --via out", s.Container, s.Cluster)
	}
	return all[at], nil
}

func (s *Store) providerOption() cluster.ProviderOption {
	switch s.Provider {
	case "docker":
		return cluster.ProviderWithDocker()
	case "podman":
		return cluster.ProviderWithPodman()
	}
	return cluster.ProviderWithNerdctl(s.Provider)
}

// removeStrayNames removes the names import-DATE@DIGEST that kind's load adds,
// which can keep containers from starting.
func (s *Store) removeStrayNames(ctx context.Context, archive ociarchive.Archive) error {
	imported := []digest.Digest{archive.IndexDigest()}
	for _, image := range archive.Images {
		imported = append(imported, digest.FromBytes(image.Manifest))
	}
	names, err := s.Names(ctx)
	if err != nil {
		return err
	}
	var stray []string
	for _, name := range names {
		_, target, _ := strings.Cut(name, "@")
		if strings.HasPrefix(name, "import-") && slices.Contains(imported, digest.Digest(target)) {
			stray = append(stray, name)
		}
	}
	if len(stray) == 0 {
		return nil
	}
	return s.Remove(ctx, stray)
}
