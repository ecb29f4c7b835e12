package containerd

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/containerd/containerd/api/types"
	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/base/owner"
	"github.com/devload/devload/internal/driver/shell"
	"github.com/devload/devload/internal/store"
)

// draftPrefix starts the key of a copy's draft. With ctr, the time of its making and its owner follow.
const draftPrefix = "devload-copy-"

// abandonedAfter is the age at which a draft counts as the leftover of a killed load, if its owner is not known here.
const abandonedAfter = time.Hour

// ctrDrafts has no lease, since ctr cannot put a snapshot in one. Instead, each snapshot that it commits gets
// a draft on top. That keeps the snapshot from the collector, and is the draft that the next layer needs.
type ctrDrafts struct {
	ctr  *Ctr
	keys []string // The drafts that may be on the node.
	next draft    // An unused draft, if its key is set.
	// mayBeRooted means that a commit has failed, and may have left its snapshot with the root label.
	mayBeRooted bool
}

// chainMark comes before each chain ID in the key of a scratch draft.
const chainMark = "-of-"

// scratch names the copies in its key, so that a later load knows which snapshots may have kept their root label.
func (d *ctrDrafts) scratch(ctx context.Context, copies []store.Copy) (draft, error) {
	var suffix strings.Builder
	for _, each := range copies {
		suffix.WriteString(chainMark + each.Chain.String())
	}
	made, script := d.newDraft("", suffix.String())
	return d.run(ctx, made, script)
}

func (d *ctrDrafts) prepare(ctx context.Context, parent digest.Digest) (draft, error) {
	if d.next.key != "" && d.next.parent == parent {
		made := d.next
		d.next = draft{}
		return made, nil
	}
	made, script := d.newDraft(parent, "")
	return d.run(ctx, made, script)
}

func (d *ctrDrafts) commit(ctx context.Context, made draft, chain digest.Digest) (err error) {
	above, prepare := d.newDraft(chain, "")
	// It is one script, so that it ends with no root label even if devload is killed.
	commit := d.ctr.snapshots("commit", chain.String(), made.key)
	script := inTurn([]shell.Script{commit, prepare, d.unroot(chain.String())})
	d.next, err = d.run(ctx, above, script)
	d.mayBeRooted = err != nil
	if err == nil {
		d.keys = slices.DeleteFunc(d.keys, func(key string) bool { return key == made.key })
	}
	return err
}

func (d *ctrDrafts) unroot(chain string) shell.Script {
	return d.ctr.snapshots("label", chain, rootLabel+"=") + " >/dev/null"
}

func (d *ctrDrafts) newDraft(parent digest.Digest, suffix string) (draft, shell.Script) {
	key := fmt.Sprintf("%s%d-%s-%s%s", draftPrefix, time.Now().Unix(), owner.Name(), rand.Text(), suffix)
	made := draft{key: key, parent: parent}
	d.keys = append(d.keys, made.key)
	args := []string{"prepare", "--mounts", made.key}
	if parent != "" {
		args = append(args, parent.String())
	}
	return made, d.ctr.snapshots(args...)
}

// run runs a script that prints a draft's mounts.
func (d *ctrDrafts) run(ctx context.Context, made draft, script shell.Script) (draft, error) {
	printed, err := d.ctr.run(ctx, copyStep, script)
	if err != nil {
		return draft{}, err
	}
	var mounts []*types.Mount
	if err := json.Unmarshal([]byte(printed), &mounts); err != nil {
		return draft{}, fmt.Errorf("read a snapshot's mounts: %w", err)
	}
	made.Folders, err = foldersOf(mounts)
	return made, err
}

// remove removes this transaction's drafts, and those of killed loads. If it fails, a later load removes them.
func (d *ctrDrafts) remove(ctx context.Context) {
	keys := slices.Concat(d.keys, d.ctr.abandoned)
	if len(keys) == 0 || ctx.Err() != nil {
		return
	}
	var script shell.Script
	for _, key := range keys {
		if d.mayBeRooted || slices.Contains(d.ctr.abandoned, key) {
			for _, chain := range strings.Split(key, chainMark)[1:] {
				script += d.unroot(chain) + "; "
			}
		}
	}
	// ctr stops at the first draft that is not there, as after a failure. The last command fails if containerd is down.
	script += d.ctr.snapshots(append([]string{"rm"}, keys...)...) + " || { "
	for _, key := range keys {
		script += d.ctr.snapshots("rm", key) + "; "
	}
	script += d.ctr.snapshots("ls") + " >/dev/null; }"
	if _, err := d.ctr.run(ctx, removeStep, script); err == nil {
		*d, d.ctr.abandoned = ctrDrafts{ctr: d.ctr}, nil
	}
}

// abandonedDrafts picks the drafts of killed loads from the table of `ctr snapshots ls`.
func abandonedDrafts(table string) (keys []string) {
	for line := range strings.Lines(table) {
		var made int64
		var rest string
		_, err := fmt.Sscanf(line, draftPrefix+"%d-%s", &made, &rest)
		madeBy, _, _ := strings.Cut(rest, "-")
		if err == nil && (owner.HasEnded(madeBy) || time.Since(time.Unix(made, 0)) > abandonedAfter) {
			keys = append(keys, strings.Fields(line)[0])
		}
	}
	return keys
}

// Lend implements store.Lender.
func (t *ctrTransaction) Lend(ctx context.Context, chain digest.Digest) (store.Folders, error) {
	above, err := t.drafts.prepare(ctx, chain)
	return above.Folders, err
}
