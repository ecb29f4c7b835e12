package loaders

import (
	"context"
	"fmt"
	"time"

	"github.com/devload/devload/internal/noderuntime"
	"github.com/devload/devload/internal/problem"
	"github.com/devload/devload/internal/sleep"
)

// CRI learns of an import by an event, usually within milliseconds.
const (
	criPatience  = 10 * time.Second
	firstRecheck = 4 * time.Millisecond
)

// verify settles each image that the node can run, or that it will not come to.
// What it returns concerns the images that are left.
func (j *job) verify(ctx context.Context) error {
	defer j.loader.step(j.Name, "verify")()
	deadline := time.Now().Add(min(criPatience, j.loader.options.StallTimeout))
	for pause := firstRecheck; ; pause = min(pause*3/2, time.Second) {
		has, err := j.survey(ctx)
		if err != nil {
			return err
		}
		lost := false
		for _, it := range j.items {
			switch current := has.Names[it.name]; {
			case it.runsFrom(has):
				it.report.Status, it.report.RefUsable = Loaded, true
			case !it.unpackedIn(has):
				lost = true
			case has.Names[it.ref] == it.id && current != "" && (current != j.before.Names[it.name] || time.Now().After(deadline)):
				it.report.RefUsable = true
				it.report.fail(problem.NameTaken.Errorf("another load gave the name to image %.19s meanwhile; this image is on the node as %s", current, it.ref))
			case time.Now().After(deadline):
				it.report.fail(fmt.Errorf("the image was imported, but CRI does not list it as %s; see the log of the node's runtime", it.name))
			}
		}
		if j.settle(); lost {
			return fmt.Errorf("the imported image is not unpacked: %w; load again", noderuntime.ErrLayerMissing)
		}
		if len(j.items) == 0 {
			return nil
		}
		if err := sleep.For(ctx, pause); err != nil {
			return err
		}
	}
}
