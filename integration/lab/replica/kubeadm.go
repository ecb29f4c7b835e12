//go:build linux

package replica

import (
	"context"
	"errors"
	"os"

	"golang.org/x/sync/errgroup"

	"github.com/devload/devload/integration/lab/process"
)

func (r *Replica) bootstrapWithKubeadm(ctx context.Context) error {
	first := r.Nodes[0]
	if err := process.Run(first.Command(ctx, Root, "sh", "/lab/kubeadm.sh", "init")); err != nil {
		return err
	}
	kubeconfig, err := process.Output(first.Command(ctx, Root, "cat", "/etc/kubernetes/admin.conf"))
	if err := errors.Join(err, os.WriteFile(r.Kubeconfig, []byte(kubeconfig+"\n"), 0o644)); err != nil {
		return err
	}
	// kube-proxy runs beside the kubelet, with its credentials.
	if err := process.Run(r.Kubectl(ctx, "create", "clusterrolebinding", "kube-proxy",
		"--clusterrole=system:node-proxier", "--group=system:nodes")); err != nil {
		return err
	}
	var joins errgroup.Group
	for _, node := range r.Nodes[1:] {
		joins.Go(func() error { return process.Run(node.Command(ctx, Root, "sh", "/lab/kubeadm.sh", "join")) })
	}
	return joins.Wait()
}
