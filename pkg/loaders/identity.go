package loaders

import (
	"bytes"
	"context"
	"encoding/pem"
	"strings"

	"github.com/devload/devload/internal/problem"
	"github.com/devload/devload/internal/reach"
)

// proveIdentity admits a shell only if it runs on this very node. Two clusters
// can share every name, so the node must also hold this cluster's CA.
func (n *node) proveIdentity(ctx context.Context, run func(reach.Script) ([]byte, error)) error {
	if n.loader.cluster.Context == "" {
		return nil // The user chose the containers themselves, by their labels.
	}
	answer, err := run(`read -r name </proc/sys/kernel/hostname; echo "$name"; cat /etc/kubernetes/pki/ca.crt 2>/dev/null; true`)
	if err != nil {
		return err
	}
	hostname, held, _ := bytes.Cut(answer, []byte("\n"))
	const fix = "name the engine that runs this cluster with --node-engine"
	if !strings.EqualFold(string(hostname), n.Name) {
		return problem.WrongNode.Errorf("the machine reached calls itself %q, so nothing was written to it; %s", hostname, fix)
	}
	api, err := n.loader.host.api()
	if err != nil {
		return err
	}
	if trusted, err := api.Authorities(ctx); err == nil && shareCertificate(held, trusted) {
		return nil
	}
	if published, err := api.PublishedAuthorities(ctx); err == nil && shareCertificate(held, published) {
		return nil
	}
	return problem.WrongNode.Errorf("the machine reached has this node's name but not this cluster's CA, so nothing was written to it; %s", fix)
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
