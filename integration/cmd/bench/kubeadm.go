//go:build linux

package main

import (
	"context"
	"fmt"
	"os/exec"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/devload/devload/integration/lab/process"
	"github.com/devload/devload/integration/lab/replica"
)

// kubeadm is a case's own cluster. Both sides run as root: only root may open
// the socket, and ssh refuses the lab's user, who has no account.
type kubeadm struct {
	*replica.Replica

	devload string
}

type kubeadmLoad func(k kubeadm, ctx context.Context, name string) (sample, error)

func (r *rig) changedLocal(ctx context.Context) error {
	return r.onKubeadm(ctx, 1, kubeadm.devloadLocally, "`docker save \\| ctr import`", kubeadm.saveLocally)
}

func (r *rig) changedSSH(ctx context.Context) error {
	return r.onKubeadm(ctx, 2, kubeadm.devloadBySSH, "`docker save \\| ssh ctr import`", kubeadm.saveBySSH)
}

func (r *rig) onKubeadm(ctx context.Context, size int, ours kubeadmLoad, peerTitle string, theirs kubeadmLoad) error {
	r.log.Printf("%s: starting a kubeadm cluster", r.current)
	cluster, err := replica.Start(ctx, r.lab, replica.Options{Product: replica.Kubeadm, Nodes: make([]replica.NodeOptions, size)})
	if err != nil {
		return err
	}
	r.afterCase(cluster.Delete)
	sideOf := func(l loader, load kubeadmLoad) side {
		for _, node := range cluster.Nodes {
			l.nodes = append(l.nodes, node.Container)
		}
		l.load = func(ctx context.Context, names ...string) (sample, error) {
			return load(kubeadm{cluster, r.devload}, ctx, names[0])
		}
		return r.rebuilding(l, r.workload, 1, 1)
	}
	return r.compare(ctx, trial{situation: fmt.Sprintf("%s (%d-node kubeadm)", topLayerChanged, size), maxRounds: fewRounds},
		sideOf(loader{title: "devload", prefix: "bench/devload"}, ours),
		sideOf(loader{title: peerTitle, prefix: "bench/save", lag: importLag}, theirs))
}

func (k kubeadm) devloadLocally(ctx context.Context, name string) (sample, error) {
	return timeProcess(k.Nodes[0].Command(ctx, replica.Root, k.devload, "load", name, "--via", "local"))
}

func (k kubeadm) devloadBySSH(ctx context.Context, name string) (sample, error) {
	return timeProcess(k.beside(ctx, k.devload, "load", name,
		"--via", "ssh", "--ssh-user", string(replica.Admin), "--allow-context", k.Context))
}

func (k kubeadm) saveLocally(ctx context.Context, name string) (sample, error) {
	return timeProcess(k.Nodes[0].Command(ctx, replica.Root, saveInto(name)...))
}

// saveBySSH serves the nodes side by side, as devload does.
func (k kubeadm) saveBySSH(ctx context.Context, name string) (sample, error) {
	return timed(func() error {
		var imports errgroup.Group
		for _, node := range k.Nodes {
			command := saveInto(name, "ssh", string(replica.Admin)+"@"+node.Address, "sudo")
			imports.Go(func() error { return process.Run(k.beside(ctx, command...)) })
		}
		return imports.Wait()
	})
}

// saveInto is the pipeline, with the words that lead to ctr.
func saveInto(name string, way ...string) []string {
	return slices.Concat([]string{"bash", "-o", "pipefail", "-c", `docker save "$0" | "$@"`, name},
		way, []string{"ctr", "--namespace=k8s.io", "images", "import", "-"})
}

func (k kubeadm) beside(ctx context.Context, command ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Env = slices.Concat(cmd.Environ(), k.Environment(), []string{"XDG_CACHE_HOME=" + k.Shared, "XDG_CONFIG_HOME=" + k.Shared})
	return cmd
}
