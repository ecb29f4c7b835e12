package containerd

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"

	contentapi "github.com/containerd/containerd/api/services/content/v1"
	imagesapi "github.com/containerd/containerd/api/services/images/v1"
	snapshotsapi "github.com/containerd/containerd/api/services/snapshots/v1"
	"github.com/docker/go-units"
	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/driver/shell"
	"github.com/devload/devload/internal/store"
)

// A name, a blob and a snapshot can all be called by one digest, so the keys of blobs and snapshots have a prefix.
const (
	blobPart     = "blob "
	snapshotPart = "snapshot "
	measureStep  = "measure the images"
)

// holdings follows the same references as containerd's garbage collector.
type holdings struct {
	store.Holdings
	snapshotter string
}

func (h holdings) add(key string, part store.Part, held labels) {
	for label, value := range held {
		switch {
		case strings.HasPrefix(label, contentReference):
			part.Holds = append(part.Holds, blobPart+value)
		case strings.HasPrefix(label+"/", snapshotReference+h.snapshotter+"/"):
			part.Holds = append(part.Holds, snapshotPart+value)
		case label == rootLabel:
			part.IsRoot = true
		}
	}
	h.Holdings[key] = part
}

func (h holdings) addName(name, target string, held labels) {
	h.add(name, store.Part{IsRoot: true, Holds: []string{blobPart + target}}, held)
}

// addSnapshot assumes that a snapshot which is not committed belongs to a container.
func (h holdings) addSnapshot(key, parent string, isCommitted bool, held labels) {
	h.add(snapshotPart+key, store.Part{IsRoot: !isCommitted, Holds: []string{snapshotPart + parent}}, held)
}

func (h holdings) setSize(key string, size int64) {
	part := h.Holdings[key]
	part.Size = size
	h.Holdings[key] = part
}

// among returns the keys that have a prefix, without it.
func among(keys []string, prefix string) (found []string) {
	for _, key := range keys {
		if own, has := strings.CutPrefix(key, prefix); has {
			found = append(found, own)
		}
	}
	return found
}

// Holdings implements store.Measurer.
func (a *API) Holdings(ctx context.Context, names []string) (store.Holdings, error) {
	h := holdings{store.Holdings{}, a.snapshotter}
	err := a.call(ctx, measureStep, func(ctx context.Context, c *connection) error {
		if err := c.listHoldings(ctx, h); err != nil {
			return err
		}
		freed := h.OnlyHeldBy(names)
		for _, blob := range among(freed, blobPart) {
			answer, err := c.content.Info(ctx, &contentapi.InfoRequest{Digest: blob})
			if err != nil {
				return err
			}
			h.setSize(blobPart+blob, answer.GetInfo().GetSize())
		}
		for _, key := range among(freed, snapshotPart) {
			usage, err := c.snapshots.Usage(ctx, &snapshotsapi.UsageRequest{Snapshotter: a.snapshotter, Key: key})
			if err != nil {
				return err
			}
			h.setSize(snapshotPart+key, usage.GetSize())
		}
		return nil
	})
	return h.Holdings, err
}

func (c *connection) listHoldings(ctx context.Context, h holdings) error {
	listed, err := c.images.List(ctx, &imagesapi.ListImagesRequest{})
	if err != nil {
		return err
	}
	for _, image := range listed.GetImages() {
		h.addName(image.GetName(), image.GetTarget().GetDigest(), image.GetLabels())
	}
	err = c.eachBlob(ctx, func(blob digest.Digest, held labels) { h.add(blobPart+blob.String(), store.Part{}, held) })
	if err != nil {
		return err
	}
	pages, err := c.snapshots.List(ctx, &snapshotsapi.ListSnapshotsRequest{Snapshotter: h.snapshotter})
	for err == nil {
		var page *snapshotsapi.ListSnapshotsResponse
		page, err = pages.Recv()
		for _, each := range page.GetInfo() {
			isCommitted := each.GetKind() == snapshotsapi.Kind_COMMITTED
			h.addSnapshot(each.GetName(), each.GetParent(), isCommitted, each.GetLabels())
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// Holdings implements store.Measurer. ctr rounds the size of a blob to four digits.
func (c *Ctr) Holdings(ctx context.Context, names []string) (store.Holdings, error) {
	h := holdings{store.Holdings{}, c.snapshotter}
	rows, err := c.imageRows(ctx)
	if err != nil {
		return nil, err
	}
	var builds []string
	for _, row := range rows {
		h.addName(row.name, row.target.String(), row.labels)
		if row.labels[loadedLabel] != "" {
			builds = append(builds, row.name)
		}
	}
	if err := c.listHoldings(ctx, h); err != nil {
		return nil, err
	}
	if err := c.addSnapshotLabels(ctx, h, builds); err != nil {
		return nil, err
	}
	for keys := range slices.Chunk(among(h.OnlyHeldBy(names), snapshotPart), snapshotsAtOnce) {
		table, err := c.run(ctx, measureStep, c.snapshots(append([]string{"usage", "-b"}, keys...)...))
		if err != nil {
			return nil, err
		}
		for _, row := range rowsOf(table) { // KEY SIZE INODES
			size, _ := strconv.ParseInt(row[1], 10, 64)
			h.setSize(snapshotPart+row[0], size)
		}
	}
	return h.Holdings, nil
}

// snapshotsAtOnce keeps a command short.
const snapshotsAtOnce = 32

func (c *Ctr) listHoldings(ctx context.Context, h holdings) error {
	blobs, err := c.run(ctx, measureStep, c.script("content", "ls"))
	if err != nil {
		return err
	}
	for _, row := range rowsOf(blobs) { // DIGEST SIZE AGE LABELS
		size, _ := units.FromHumanSize(row[1])
		h.add(blobPart+row[0], store.Part{Size: max(size, 0)}, parseLabels(row[len(row)-1]))
	}
	snapshots, err := c.run(ctx, measureStep, c.snapshots("ls"))
	for _, row := range rowsOf(snapshots) { // KEY PARENT KIND. A bottom layer, with no parent, holds only itself.
		h.addSnapshot(row[0], row[len(row)-2], row[len(row)-1] == "Committed", nil)
	}
	return err
}

// addSnapshotLabels reads labels only for the snapshots of devload's builds, since each read starts a program.
// No other snapshot holds anything but its parent.
func (c *Ctr) addSnapshotLabels(ctx context.Context, h holdings, builds []string) error {
	isRead := map[string]bool{}
	for {
		var scripts []shell.Script
		for part := range h.HeldBy(builds) {
			key, isSnapshot := strings.CutPrefix(part, snapshotPart)
			if isSnapshot && !isRead[key] && len(scripts) < snapshotsAtOnce {
				isRead[key] = true
				scripts = append(scripts, c.snapshots("info", key))
			}
		}
		if len(scripts) == 0 {
			return nil
		}
		printed, err := c.run(ctx, measureStep, inTurn(scripts))
		if err != nil {
			return err
		}
		for answers := json.NewDecoder(strings.NewReader(printed)); answers.More(); {
			var info struct {
				Name   string
				Labels labels
			}
			if err := answers.Decode(&info); err != nil {
				return store.Failed(measureStep, err)
			}
			h.add(snapshotPart+info.Name, h.Holdings[snapshotPart+info.Name], info.Labels)
		}
	}
}

// rowsOf returns the rows below a table's heading that have at least two columns.
func rowsOf(table string) (rows [][]string) {
	_, body, _ := strings.Cut(table, "\n")
	for line := range strings.Lines(body) {
		if row := strings.Fields(line); len(row) > 1 {
			rows = append(rows, row)
		}
	}
	return rows
}
