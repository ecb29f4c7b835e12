package loaders

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	kind "sigs.k8s.io/kind/pkg/cluster"
	"sigs.k8s.io/kind/pkg/cluster/nodes"
	"sigs.k8s.io/kind/pkg/cluster/nodeutils"
	kindexec "sigs.k8s.io/kind/pkg/exec"

	"github.com/devload/devload/internal/driver/noderuntime"
	"github.com/devload/devload/internal/driver/ociarchive"
	"github.com/devload/devload/pkg/detect"
)

// kindRuntime imports with kind's own code, and whole images as kind does.
// Probing, naming and verifying stay devload's.
type kindRuntime struct {
	*noderuntime.Ctr
	cluster string
	route   detect.Route
}

func (k *kindRuntime) Survey(ctx context.Context, wanted []noderuntime.Wanted) (noderuntime.Holdings, error) {
	has, err := k.Ctr.Survey(ctx, wanted)
	has.WholeImages = true
	return has, err
}

func (k *kindRuntime) Import(ctx context.Context, archive ociarchive.Archive) error {
	target, err := k.findNode()
	if err != nil {
		return err
	}
	reader, writer := io.Pipe()
	imported := make(chan error, 1)
	go func() {
		err := nodeutils.LoadImageArchive(target, reader)
		_ = reader.Close()
		imported <- err
	}()
	defer context.AfterFunc(ctx, func() { _ = reader.Close() })()
	written := archive.Write(writer)
	_ = writer.CloseWithError(written)
	select {
	case <-ctx.Done(): // kind's command cannot be cancelled; it ends with its input.
		return context.Cause(ctx)
	case err = <-imported:
	}
	if written != nil && !errors.Is(written, io.ErrClosedPipe) {
		return written
	}
	if run, ok := errors.AsType[*kindexec.RunError](err); ok {
		return fmt.Errorf("kind's import failed: %s", strings.TrimSpace(string(run.Output)))
	}
	if err != nil {
		return err
	}
	return errors.Join(k.Stamp(ctx, ociarchive.Names(archive.Images)), k.removeStrayNames(ctx, archive))
}

func (k *kindRuntime) findNode() (nodes.Node, error) {
	provider := kind.ProviderWithDocker()
	switch k.route.Provider {
	case "docker":
	case "podman":
		provider = kind.ProviderWithPodman()
	default:
		provider = kind.ProviderWithNerdctl(k.route.Provider)
	}
	all, err := kind.NewProvider(provider).ListInternalNodes(k.cluster)
	if err != nil {
		return nil, fmt.Errorf("list the nodes as kind does, which needs the %s program: %w", k.route.Provider, err)
	}
	at := slices.IndexFunc(all, func(n nodes.Node) bool { return n.String() == k.route.Target })
	if at < 0 {
		return nil, fmt.Errorf("kind finds no node %s in cluster %s; leave --via out", k.route.Target, k.cluster)
	}
	return all[at], nil
}

// removeStrayNames takes back the names import-DATE@DIGEST that kind's load adds,
// which can keep containers from starting.
func (k *kindRuntime) removeStrayNames(ctx context.Context, archive ociarchive.Archive) error {
	var stray []string
	made := append([]digest.Digest{}, archive.IndexDigest())
	for _, each := range archive.Images {
		made = append(made, digest.FromBytes(each.Manifest))
	}
	records, err := k.Records(ctx)
	for _, record := range records {
		if strings.HasPrefix(record.Name, "import-") && slices.Contains(made, record.Target) {
			stray = append(stray, record.Name)
		}
	}
	if err != nil || len(stray) == 0 {
		return err
	}
	return k.Remove(ctx, stray)
}
