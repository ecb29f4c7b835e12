package containerd

import (
	"context"
	"regexp"
	"slices"

	"github.com/devload/devload/internal/driver/shell"
	"github.com/devload/devload/internal/format/ociarchive"
	"github.com/devload/devload/internal/store"
)

// These match the versions of ctr whose import lacks a flag.
var (
	withoutLocalFlag = regexp.MustCompile(`(^|[\sv])1\.[0-6]\.`)
	withoutLabelFlag = regexp.MustCompile(`(^|[\sv])1\.\d+\.`)
)

// Begin implements store.Store.
func (c *Ctr) Begin(before store.State) store.Transaction {
	return &ctrTransaction{Transaction: store.BeginImport(c, before), ctr: c, drafts: &ctrDrafts{ctr: c}}
}

// Import implements store.Importer.
func (c *Ctr) Import(ctx context.Context, batch store.Batch) error {
	if err := c.learnVersion(ctx); err != nil {
		return err
	}
	if !withoutLabelFlag.MatchString(c.version) {
		return c.importBatch(ctx, batch, "--label="+loadedLabel+"="+loadedNow())
	}
	if err := c.importBatch(ctx, batch); err != nil {
		return err
	}
	return c.Renew(ctx, batch.Wanted())
}

func (c *Ctr) importBatch(ctx context.Context, batch store.Batch, flags ...string) error {
	isPacked := func(image store.Image) bool { return image.Packed }
	if slices.ContainsFunc(batch.Images, isPacked) {
		// Before 1.6.25, containerd fails on trying to unpack such an artifact. So all is stored first,
		// and a second import with no layers unpacks the other images.
		if err := c.importArchive(ctx, importStep, batch.Archive(), append(flags, "--no-unpack")...); err != nil {
			return err
		}
		batch = store.Batch{Images: slices.DeleteFunc(slices.Clone(batch.Images), isPacked)}
	}
	if len(batch.Images) == 0 {
		return nil
	}
	return c.importArchive(ctx, importStep, batch.Archive(), append(flags, "--snapshotter", c.snapshotter)...)
}

// Tag implements store.Importer. It imports an archive with no layers, since
// `ctr images tag --force` deletes the old name before it makes the new one.
func (c *Ctr) Tag(ctx context.Context, images []store.Image) error {
	var archive ociarchive.Archive
	var names []string
	for _, image := range images {
		archive.Images = append(archive.Images, image.Under(image.Name))
		names = append(names, image.Name)
	}
	if err := c.importArchive(ctx, tagStep, archive, "--no-unpack"); err != nil {
		return err
	}
	if c.crictl != nil {
		return nil
	}
	// CRI puts its label back once it has seen the move, so a probe without crictl can see that CRI has caught up.
	return c.label(ctx, "hand the names to CRI", names, managedLabel+"=")
}

func (c *Ctr) learnVersion(ctx context.Context) (err error) {
	if c.version == "" {
		c.version, err = c.run(ctx, "ask for ctr's version", c.program.Script("--version"))
	}
	return err
}

// importArchive avoids containerd's transfer service, which on 1.7 hides images
// from CRI and on 2.x silently leaves foreign platforms packed.
func (c *Ctr) importArchive(ctx context.Context, step string, archive ociarchive.Archive, flags ...string) error {
	if err := c.learnVersion(ctx); err != nil {
		return err
	}
	if !withoutLocalFlag.MatchString(c.version) {
		flags = append(flags, "--local")
	}
	args := slices.Concat([]string{"images", "import"}, flags, []string{"-"})
	// ctr stops reading at the archive's end marker, so the shell stays usable.
	_, err := c.shell.Feed(ctx, c.script(args...)+" >/dev/null", archive.Write)
	return store.Failed(step, shell.LastLine(err))
}
