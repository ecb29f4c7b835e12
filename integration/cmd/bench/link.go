//go:build linux

package main

import (
	"context"
	"path/filepath"

	"github.com/devload/devload/integration/lab/process"
)

const throughLink = ", through a link named kind"

func (r *rig) link(ctx context.Context) error {
	linked, err := r.linkLoader(ctx, r.lab.Cluster.Nodes)
	if err != nil {
		return err
	}
	if err := r.keepBase(ctx); err != nil {
		return err
	}
	t := trial{situation: topLayerChanged + throughLink, targets: []target{timesAsFast(20)}}
	return r.compare(ctx, t,
		r.rebuilding(linked, r.workload.build, 1, 1), r.rebuilding(r.kindLoader(), r.workload.build, 1, 1))
}

// linkLoader gives kind's very command line to a link that is named kind.
func (r *rig) linkLoader(ctx context.Context, nodes []string) (loader, error) {
	folder := filepath.Join(r.user.Home, "links")
	linked := r.asKind(filepath.Join(folder, "kind"), nodes)
	linked.title, linked.prefix, linked.lag = "the link", "bench/devload", 0
	return linked, process.Run(r.asUser(ctx, r.devload, "link", folder, "kind"))
}
