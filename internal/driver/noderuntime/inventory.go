package noderuntime

import (
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"
	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/driver/ociarchive"
	reach "github.com/devload/devload/internal/driver/shell"
)

const (
	// loadedLabel, on a content reference, holds the time of its load in Unix milliseconds.
	loadedLabel = "dev.devload.loaded"
	pinLabel    = "io.cri-containerd.pinned"
	// Pinned is the label, as ctr takes it, that shields a name from the kubelet's collector.
	Pinned = pinLabel + "=pinned"
)

func loadStamp() string { return strconv.FormatInt(time.Now().UnixMilli(), 10) }

// Stored is one name on a node, with what housekeeping needs to know of it.
type Stored struct {
	Name      string
	ID        digest.Digest // Empty if the name stands for several platforms.
	Platforms string
	Size      int64 // Of its layers as they were packed.
	Loaded    time.Time
	Ours      bool // devload wrote it, and nobody has moved it since.
	Pinned    bool
}

var oneOffTag = regexp.MustCompile(`:([0-9a-f]{64}|tilt-(build-\d+|[0-9a-f]{16}))$`)

// IsOneOff tells the names that skaffold and Tilt make anew for each build. Only time says which of those is current.
func IsOneOff(name string) bool { return oneOffTag.MatchString(name) && !strings.Contains(name, "@") }

// Inventory lists every name.
func (c *Ctr) Inventory(ctx context.Context) ([]Stored, error) {
	table, err := c.run(ctx, "list the stored names", c.ctr("images", "ls"))
	if err != nil {
		return nil, err
	}
	ours, err := c.run(ctx, "list devload's names", c.ctr("images", "ls", "--quiet", `annotations."`+ociarchive.FormatAnnotation+`"==`+ociarchive.Format))
	if err != nil {
		return nil, err
	}
	content, err := c.run(ctx, "list the stored manifests", c.ctr("content", "ls"))
	return parseInventory(string(table), strings.Fields(string(ours)), configsByTarget(string(content))), err
}

// parseInventory reads the table REF TYPE DIGEST SIZE PLATFORMS LABELS, in which a size is two words.
func parseInventory(table string, ours []string, configs map[digest.Digest]digest.Digest) (all []Stored) {
	for line := range strings.Lines(table) {
		fields := strings.Fields(line)
		if len(fields) < 7 {
			continue
		}
		labels := parseLabels(strings.Join(fields[6:], " "))
		stored := Stored{
			Name: fields[0], ID: configs[digest.Digest(fields[2])], Platforms: fields[5],
			Ours: slices.Contains(ours, fields[0]), Pinned: labels[pinLabel] == "pinned",
		}
		stored.Size, _ = units.RAMInBytes(fields[3] + fields[4]) // Unknown is zero.
		if millis, err := strconv.ParseInt(labels[loadedLabel], 10, 64); err == nil {
			stored.Loaded = time.UnixMilli(millis)
		}
		all = append(all, stored)
	}
	return all
}

func (c *Ctr) label(ctx context.Context, step string, names []string, label string) error {
	var scripts []string
	for _, name := range names {
		scripts = append(scripts, string(c.ctr("images", "label", name, label)))
	}
	_, err := c.run(ctx, step, reach.Script(strings.Join(scripts, " && ")))
	return err
}

// Stamp implements Stamper. It also serves an import that cannot set labels.
func (c *Ctr) Stamp(ctx context.Context, refs []string) error {
	return c.label(ctx, "note the time of the load", refs, loadedLabel+"="+loadStamp())
}

// Pin shields names from the kubelet's collector. The label stays with a name when that moves.
func (c *Ctr) Pin(ctx context.Context, names []string) error {
	return c.label(ctx, "pin the image", names, Pinned)
}

// looksOurs is for stores that keep no mark of who wrote a name. There, only content references count as devload's.
func looksOurs(name string) bool { return strings.Contains(name, ":devload-") }

// Inventory lists every name.
func (e *Engine) Inventory(ctx context.Context) (all []Stored, _ error) {
	images, err := e.Driver.Images(ctx, nil)
	for _, image := range images {
		for _, name := range fullNames(image) {
			all = append(all, Stored{Name: name, ID: image.ID, Size: image.Size, Loaded: image.Tagged, Ours: looksOurs(name)})
		}
	}
	return all, failed("list the images", err)
}
