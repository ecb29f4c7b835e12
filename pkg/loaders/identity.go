package loaders

import (
	"bytes"
	"context"
	"encoding/pem"
	"fmt"

	"github.com/devload/devload/internal/base/problem"
	reach "github.com/devload/devload/internal/driver/shell"
)

// prove accepts a machine only if it is this very node. Two clusters can share
// every name, so it must also hold this cluster's CA, or run one of the node's pods.
func (n *node) prove(ctx context.Context, hostname string, authorities []byte, runsAnyPod func(uids []string) bool) error {
	if n.loader.cluster.Context == "" {
		return nil // The user chose the containers themselves, by their labels.
	}
	named := reach.SameHost(hostname, n.Name)
	if named && n.loader.isOwnAuthority(ctx, authorities) {
		return nil
	}
	uids := n.podUIDs(ctx)
	if runsAnyPod(uids) {
		return nil
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	machine := fmt.Sprintf("calls itself %q", hostname)
	switch {
	case named && len(authorities) == 0:
		machine = "has this node's name but no CA file that devload can read,"
	case named:
		machine = "has this node's name but not this cluster's CA,"
	}
	pods := "runs none of the node's pods"
	if len(uids) == 0 {
		pods = "this context lists no pod on the node to know it by"
	}
	return problem.WrongNode.Errorf("the machine reached %s and %s, so nothing was written to it; "+
		"check --context, and the engine (--node-engine) or SSH target that leads to the node", machine, pods)
}

func (l *Loader) isOwnAuthority(ctx context.Context, held []byte) bool {
	api, err := l.host.api()
	if err != nil {
		return false
	}
	if trusted, err := api.Authorities(ctx); err == nil && shareCertificate(held, trusted) {
		return true
	}
	published, err := api.PublishedAuthorities(ctx)
	return err == nil && shareCertificate(held, published)
}

// podUIDs returns none if they cannot be read, which proves nothing.
func (n *node) podUIDs(ctx context.Context) []string {
	if n.loader.cluster.Context == "" {
		return nil
	}
	api, err := n.loader.host.api()
	if err != nil {
		return nil
	}
	uids, _ := api.PodUIDs(ctx, n.Name)
	return uids
}

func shareCertificate(these, those []byte) bool {
	for a, rest := pem.Decode(these); a != nil; a, rest = pem.Decode(rest) {
		for b, rest := pem.Decode(those); b != nil; b, rest = pem.Decode(rest) {
			if len(a.Bytes) > 0 && bytes.Equal(a.Bytes, b.Bytes) {
				return true
			}
		}
	}
	return false
}
