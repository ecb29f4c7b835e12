package store

import (
	"context"
	"slices"
)

// Importer is a Store that takes images as an archive. Such an import writes its names before it
// unpacks, and leaves them if that fails.
type Importer interface {
	Store
	Import(ctx context.Context, batch Batch) error
	Tag(ctx context.Context, images []Image) error
}

// BeginImport returns a Transaction that rolls a failed import back.
func BeginImport(to Importer, before State) Transaction {
	return &importTransaction{to: to, before: before}
}

type importTransaction struct {
	to     Importer
	before State
	failed []Wanted // The images of a commit that failed.
}

func (t *importTransaction) Commit(ctx context.Context, batch Batch) error {
	err := t.to.Import(ctx, batch)
	if err != nil {
		t.failed = batch.Wanted()
	}
	return err
}

func (t *importTransaction) Tag(ctx context.Context, images []Image) error {
	return t.to.Tag(ctx, images)
}

func (t *importTransaction) End(ctx context.Context) {
	if len(t.failed) == 0 {
		return
	}
	_ = t.rollBack(ctx) // The caller reports the commit's own failure.
}

// rollBack spares an image that has all its layers, since another load may have just committed it.
func (t *importTransaction) rollBack(ctx context.Context) error {
	state, err := t.to.Probe(ctx, t.failed)
	if err != nil {
		return err
	}
	var broken []string
	for _, image := range t.failed {
		if state.HasLayers(image) {
			continue
		}
		broken = append(broken, image.Ref)
		// CRI adds a name that is the image's ID. If the image was there before, that name is not this load's.
		if !t.before.HasImage(image.ID) {
			broken = append(broken, image.ID.String())
		}
	}
	if len(broken) == 0 {
		return nil
	}
	stored, err := t.to.Names(ctx)
	if err != nil {
		return err
	}
	toRemove := slices.DeleteFunc(stored, func(name string) bool { return !slices.Contains(broken, name) })
	if len(toRemove) == 0 {
		return nil
	}
	return t.to.Remove(ctx, toRemove)
}
