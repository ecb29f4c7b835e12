//go:build linux

package main

import (
	"context"
	"os/exec"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/devload/devload/integration/lab/process"
	"github.com/devload/devload/integration/lab/replica"
)

// The contenders on a kubeadm cluster. All run as root: only root may open the
// socket, and ssh refuses the lab's user, who has no account.
var (
	devloadLocally = contender{title: "devload", image: "bench/devload:dev", load: (*rig).devloadLocally}
	devloadBySSH   = contender{title: "devload", image: "bench/devload:dev", load: (*rig).devloadBySSH}
	saveLocally    = contender{
		title: "`docker save \\| ctr import`", image: "bench/save:dev", load: (*rig).saveLocally, settle: 5 * time.Second,
	}
	saveBySSH = contender{
		title: "`docker save \\| ssh ctr import`", image: "bench/save:dev", load: (*rig).saveBySSH, settle: 5 * time.Second,
	}
)

// useKubeadm puts a new kubeadm cluster in the place of the kind cluster.
func (r *rig) useKubeadm(ctx context.Context, nodes int) (restore func() error, err error) {
	r.kubeadm, err = replica.Start(ctx, r.lab, replica.Options{Product: replica.Kubeadm, Nodes: make([]replica.NodeOptions, nodes)})
	if err != nil {
		return nil, err
	}
	kind := r.containers
	r.containers = nil
	for _, node := range r.kubeadm.Nodes {
		r.containers = append(r.containers, node.Container)
	}
	return func() error {
		r.containers = kind
		return r.kubeadm.Delete(ctx)
	}, nil
}

func (r *rig) devloadLocally(ctx context.Context, image string) (int64, error) {
	return peakMemoryOf(r.kubeadm.Nodes[0].Command(ctx, replica.Root, r.devload, "load", image, "--via", "local"))
}

func (r *rig) devloadBySSH(ctx context.Context, image string) (int64, error) {
	return peakMemoryOf(r.besideKubeadm(ctx, r.devload, "load", image,
		"--via", "ssh", "--ssh-user", string(replica.Admin), "--allow-context", r.kubeadm.Context))
}

func (r *rig) saveLocally(ctx context.Context, image string) (int64, error) {
	return 0, process.Run(r.kubeadm.Nodes[0].Command(ctx, replica.Root, saveInto(image)...))
}

// saveBySSH serves the nodes side by side, as devload does.
func (r *rig) saveBySSH(ctx context.Context, image string) (int64, error) {
	var imports errgroup.Group
	for _, node := range r.kubeadm.Nodes {
		command := saveInto(image, "ssh", string(replica.Admin)+"@"+node.Address, "sudo")
		imports.Go(func() error { return process.Run(r.besideKubeadm(ctx, command...)) })
	}
	return 0, imports.Wait()
}

// saveInto is the pipeline, with the words that lead to ctr.
func saveInto(image string, way ...string) []string {
	return slices.Concat([]string{"bash", "-o", "pipefail", "-c", `docker save "$0" | "$@"`, image},
		way, []string{"ctr", "--namespace=k8s.io", "images", "import", "-"})
}

func (r *rig) besideKubeadm(ctx context.Context, command ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Env = slices.Concat(cmd.Environ(), r.kubeadm.Environment(),
		[]string{"XDG_CACHE_HOME=" + r.kubeadm.Shared, "XDG_CONFIG_HOME=" + r.kubeadm.Shared})
	return cmd
}
