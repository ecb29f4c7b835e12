package containerd

import (
	"context"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/driver/machine"
	"github.com/devload/devload/internal/driver/shell"
	"github.com/devload/devload/internal/format/ociarchive"
	"github.com/devload/devload/internal/store"
)

// Ctr is the store that drives containerd with the programs that the node has anyway.
type Ctr struct {
	shell   shell.Runner
	machine machine.Machine

	program     machine.Program
	version     string          // Empty until it is needed.
	crictl      machine.Program // Nil if the node has no crictl that answers.
	snapshotter string
	sync        syncer
	// abandoned are the drafts of killed loads, as the last probe has found them.
	abandoned []string
}

// Capabilities implements store.Store.
func (c *Ctr) Capabilities() store.Capabilities {
	can := capabilitiesWith(c.snapshotter)
	can.RunsPrograms = true
	return can
}

// Close implements store.Store.
func (*Ctr) Close() {}

func inNamespace(ctr machine.Program, socket, namespace string) machine.Program {
	return ctr.With("--address", socket, "--namespace", namespace)
}

// script is a ctr command in the kubelet's namespace.
func (c *Ctr) script(args ...string) shell.Script {
	return inNamespace(c.program, c.machine.Socket, Namespace).Script(args...)
}

// snapshots is a `ctr snapshots` command for CRI's snapshotter.
func (c *Ctr) snapshots(args ...string) shell.Script {
	return c.script(append([]string{"snapshots", "--snapshotter", c.snapshotter}, args...)...)
}

// inTurn runs each script only if the previous script has succeeded.
func inTurn(scripts []shell.Script) shell.Script {
	var lines []string
	for _, script := range scripts {
		lines = append(lines, string(script))
	}
	return shell.Script(strings.Join(lines, " && "))
}

func (c *Ctr) run(ctx context.Context, step string, script shell.Script) (string, error) {
	output, err := c.shell.Run(ctx, script)
	return string(output), store.Failed(step, shell.LastLine(err))
}

// Probe implements store.Store.
func (c *Ctr) Probe(ctx context.Context, wanted []store.Wanted) (store.State, error) {
	names, err := c.criNames(ctx)
	if err != nil {
		return store.State{}, err
	}
	table, err := c.run(ctx, "list the unpacked layers", c.snapshots("ls"))
	if err != nil {
		return store.State{}, err
	}
	c.abandoned = abandonedDrafts(table)
	parents := parseSnapshots(table)
	state := store.State{Names: names, Chains: parents.Chains(), Parents: parents}
	return state, addPackedLayers(ctx, c, wanted, state)
}

// Blobs implements store.BlobKeeper.
func (c *Ctr) Blobs(ctx context.Context) (store.Digests, error) {
	listed, err := c.run(ctx, listBlobsStep, c.script("content", "ls", "--quiet"))
	blobs := store.Digests{}
	for blob := range strings.FieldsSeq(listed) {
		blobs[digest.Digest(blob)] = true
	}
	return blobs, err
}

// Renew implements store.Renewer.
func (c *Ctr) Renew(ctx context.Context, images []store.Wanted) error {
	return c.label(ctx, renewStep, refsOf(images), loadedLabel+"="+loadedNow())
}

// Pin implements store.Store.
func (c *Ctr) Pin(ctx context.Context, names []string) error {
	return c.label(ctx, pinStep, names, Pinned)
}

func (c *Ctr) label(ctx context.Context, step string, names []string, label string) error {
	var scripts []shell.Script
	for _, name := range names {
		scripts = append(scripts, c.script("images", "label", name, label))
	}
	_, err := c.run(ctx, step, inTurn(scripts))
	return err
}

// Names implements store.Store.
func (c *Ctr) Names(ctx context.Context) ([]string, error) {
	listed, err := c.run(ctx, listNamesStep, c.script("images", "ls", "--quiet"))
	return strings.Fields(listed), err
}

// List implements store.Store.
func (c *Ctr) List(ctx context.Context) ([]store.Record, error) {
	rows, err := c.imageRows(ctx)
	if err != nil {
		return nil, err
	}
	const isOurs = `annotations."` + ociarchive.FormatAnnotation + `"==` + ociarchive.Format
	ours, err := c.run(ctx, "list devload's names", c.script("images", "ls", "--quiet", isOurs))
	if err != nil {
		return nil, err
	}
	blobs, err := c.blobLabels(ctx)
	if err != nil {
		return nil, err
	}
	records := recordsOf(rows, strings.Fields(ours), configsByTarget(blobs))
	for i, record := range records {
		records[i].Snapshot = topSnapshot(blobs[record.ID], c.snapshotter)
	}
	return records, nil
}

func (c *Ctr) imageRows(ctx context.Context) ([]imageRow, error) {
	table, err := c.run(ctx, listNamesStep, c.script("images", "ls"))
	return parseImageRows(table), err
}

func (c *Ctr) blobLabels(ctx context.Context) (map[digest.Digest]labels, error) {
	table, err := c.run(ctx, "list the stored manifests", c.script("content", "ls"))
	return parseBlobs(table), err
}

// Remove implements store.Store.
func (c *Ctr) Remove(ctx context.Context, names []string) error {
	if err := c.releaseSnapshots(ctx, names); err != nil {
		return err
	}
	args := append([]string{"images", "rm", "--sync", "--"}, names...)
	_, err := c.run(ctx, removeStep, c.script(args...))
	return err
}

// PruneMarks implements store.PruneMarker.
func (c *Ctr) PruneMarks(ctx context.Context) ([]store.PruneMark, error) {
	listed, err := c.run(ctx, store.ListMarksStep, c.script("leases", "ls", "--quiet"))
	return store.PruneMarksAmong(strings.Fields(listed)), err
}

// AddPruneMark implements store.PruneMarker.
func (c *Ctr) AddPruneMark(ctx context.Context, mark store.PruneMark) error {
	script := c.script("leases", "create", "--id", string(mark), "--expires", leaseLife.String())
	_, err := c.run(ctx, store.AddMarkStep, script)
	return err
}

// RemovePruneMark implements store.PruneMarker.
func (c *Ctr) RemovePruneMark(ctx context.Context, mark store.PruneMark) error {
	_, err := c.run(ctx, store.RemoveMarkStep, c.script("leases", "rm", string(mark)))
	return err
}
