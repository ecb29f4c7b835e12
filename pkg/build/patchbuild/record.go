package patchbuild

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/base/filestamp"
	"github.com/devload/devload/internal/base/sleep"
	"github.com/devload/devload/pkg/image"
)

// wholeBuild is what the cache keeps of an image's last whole build, beside a stamp for each file that it could read.
type wholeBuild struct {
	EngineID digest.Digest   `json:"engineID"`
	DiffIDs  []digest.Digest `json:"diffIDs"`
	Size     int64           `json:"size"`
	Settings settings        `json:"settings"`
	// Pulled is what each tag that the build read stood for.
	Pulled map[image.Name]digest.Digest `json:"pulled,omitempty"`
	// Refusal is why this build cannot be patched, whatever changes.
	Refusal string `json:"refusal,omitempty"`
}

const unsteadyRefusal = "files came or went during the last whole build"

func (w wholeBuild) refusal() error {
	if w.Refusal == "" {
		return nil
	}
	return errors.New(w.Refusal)
}

type record struct {
	wholeBuild
	*table
}

func openRecord(path string) (*record, error) {
	files, err := openTable(path)
	if err != nil {
		return nil, err
	}
	r := &record{table: files}
	if err := json.Unmarshal(files.get(headerKey), &r.wholeBuild); err != nil {
		files.close()
		return nil, err
	}
	return r, nil
}

// recordDraft is the record of a build that is under way.
type recordDraft struct {
	*tableWriter
	job     *Job
	folders map[string]stamp // By their place on the disk.
	refusal string
	// followsLink is true if the build may read files that no source names.
	followsLink bool
}

func (j *Job) startRecord(ctx context.Context) (*recordDraft, error) {
	writer, err := newTableWriter(j.cache)
	if err != nil {
		return nil, err
	}
	draft := &recordDraft{tableWriter: writer, job: j, folders: map[string]stamp{}}
	if err := draft.scan(ctx); err != nil {
		draft.discard()
		return nil, err
	}
	return draft, nil
}

func (d *recordDraft) scan(ctx context.Context) error {
	files := d.job.files
	top, err := filepath.EvalSymlinks(files.folder)
	if err != nil {
		return err
	}
	d.folders[top], err = stampOf(top)
	if err != nil {
		return err
	}
	settled := d.folders[top].settlesAt()
	err = files.walk(ctx, root, func(name string, found stamp) error {
		switch {
		case found.Kind == folderKind:
			d.folders[files.onDisk(name)] = found
		case found.Kind == linkKind && d.job.plan.sources.FollowsLink(name):
			d.followsLink = true
			d.refuse(name + " is a link that the build follows")
		}
		// A time far ahead says nothing of when the file was last written.
		if at := found.settlesAt(); at.After(settled) && time.Until(at) <= filestamp.LongestSettling {
			settled = at
		}
		return d.put(name, found.encode())
	})
	if err != nil {
		return err
	}
	if err := d.checkSpelling(); err != nil {
		return err
	}
	return sleep.For(ctx, min(time.Until(settled), filestamp.LongestSettling))
}

// checkSpelling refuses a source whose case differs from the disk's. On a file system that ignores case,
// BuildKit finds such a source, while the scan does not.
func (d *recordDraft) checkSpelling() error {
	for _, each := range d.job.plan.sources {
		folder := node{path: root, stamp: stamp{Kind: folderKind}}
		for _, part := range each.UpToWildcard() {
			next, err := d.job.files.child(folder, part)
			if err != nil {
				return err
			}
			if next.stamp.Kind != absentKind && !d.job.files.lists(folder, part) {
				d.refuse(fmt.Sprintf("the Dockerfile spells %s otherwise than the disk", path.Join(folder.path, part)))
			}
			folder = next
		}
	}
	return nil
}

func (d *recordDraft) refuse(reason string) { d.refusal = cmp.Or(d.refusal, reason) }

func (d *recordDraft) commit(
	ctx context.Context, id digest.Digest, pulled map[image.Name]digest.Digest,
) (wholeBuild, error) {
	// A changed file shows in its own stamp.
	// A file that came and went may be in the image, and only its folder shows it.
	for folder, before := range d.folders {
		if now, _ := stampOf(folder); now != before {
			d.refuse(unsteadyRefusal)
		}
	}
	stored, err := d.job.docker.Image(ctx, id.String())
	if err != nil {
		return wholeBuild{}, err
	}
	made := wholeBuild{
		EngineID: id, DiffIDs: stored.DiffIDs, Size: stored.Size, Settings: d.job.settings,
		Pulled: pulled, Refusal: d.refusal,
	}
	header, err := json.Marshal(made)
	if err != nil {
		return made, err
	}
	return made, d.tableWriter.commit(d.job.cache.NotePath(d.job.key), header)
}
