//go:build linux

package main

import (
	"context"
	"path/filepath"

	"github.com/devload/devload/integration/lab/process"
)

// link gives kind's very command line to a link that is named kind.
func (r *rig) link(ctx context.Context) error {
	folder := filepath.Join(r.user.Home, "links")
	if err := process.Run(r.asUser(ctx, r.devload, "link", folder, "kind")); err != nil {
		return err
	}
	if err := r.keepBase(ctx); err != nil {
		return err
	}
	linked := r.devloadLoader()
	linked.title = "the link"
	linked.load = func(ctx context.Context, names ...string) (sample, error) {
		return timeProcess(r.asUser(ctx, filepath.Join(folder, "kind"), r.kindArguments(names)...))
	}
	t := trial{situation: topLayerChanged + ", through a link named kind", targets: []target{timesAsFast(20)}}
	return r.compare(ctx, t,
		r.rebuilding(linked, r.workload.build, 1, 1), r.rebuilding(r.kindLoader(), r.workload.build, 1, 1))
}
