//go:build linux

// Package replica starts clusters of other products than kind in the lab: real
// kubelets and containerds in containers, with a product's marks, paths,
// permissions and programs.
//
// Unlike the genuine products, replicas run no system pods, and their control planes are plain processes. Their k3s,
// k0s and microk8s are shell scripts, so k3s's real ctr may start more slowly. The k3d node has a C library and all of
// busybox's programs. Only the kubeadm cluster is made by its own installer.
//
// `bin/lab run -replica kubeadm,1.6,2.4/native bash` starts one whose nodes have those containerds and snapshotters.
// With `-as USER`, the command runs on the first node.
package replica

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/process"
)

// Options choose a replica.
type Options struct {
	Product Product
	// Nodes has the control plane first. Empty means one default node, or two for Kubeadm.
	Nodes []NodeOptions
}

// Replica is a running cluster.
type Replica struct {
	Product    Product
	Name       string // Unique in the lab; k3d's cluster name and minikube's profile.
	Context    string
	Kubeconfig string // Every user can read it, also on the nodes.
	Shared     string // A folder that the nodes have at the same path.
	Nodes      []*Node

	lab *lab.Lab
	dir string
}

// Start makes a replica in the lab's main engine, and waits until it can run pods.
func Start(ctx context.Context, in *lab.Lab, options Options) (*Replica, error) {
	if in.Parts.Replica == nil {
		return nil, fmt.Errorf("this lab has no parts for replicas; start a new one of the flavour %s",
			lab.FlavourCurrent)
	}
	if len(options.Nodes) == 0 {
		options.Nodes = []NodeOptions{{}}
		if options.Product == Kubeadm {
			options.Nodes = []NodeOptions{{}, {}}
		}
	}
	r := &Replica{Product: options.Product, Name: "dev" + strings.ToLower(rand.Text()[:5]), lab: in}
	if r.Product == K3d {
		r.Name = "my" + strings.ToUpper(r.Name) // k3d allows capitals: pkg/client/clusterName.go.
	}
	r.dir = filepath.Join(in.Dir, "replicas", r.Name)
	r.Shared = filepath.Join(r.dir, "shared")
	r.Kubeconfig = filepath.Join(r.Shared, "kubeconfig")
	for number, chosen := range options.Nodes {
		node, err := r.describeNode(number, chosen)
		if err != nil {
			return nil, err
		}
		r.Nodes, r.Context = append(r.Nodes, node), node.context
	}
	if err := r.start(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("start a replica of %s: %w\n%s", r.Product, err, r.logs(ctx)), r.Delete(ctx))
	}
	return r, nil
}

func (r *Replica) start(ctx context.Context) error {
	if err := errors.Join(os.MkdirAll(r.Shared, 0o755), r.loadMachineImage(ctx), r.makeSSHKeys(ctx)); err != nil {
		return err
	}
	var group errgroup.Group
	for _, node := range r.Nodes {
		group.Go(func() error { return node.start(ctx) })
	}
	if r.Product == K3d {
		group.Go(func() error { return r.startLoadBalancer(ctx) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	bootstrap := r.bootstrapPlainly
	if r.Product == Kubeadm {
		bootstrap = r.bootstrapWithKubeadm
	}
	if err := bootstrap(ctx); err != nil {
		return err
	}
	ready := lab.Cluster{Name: r.Name, Kubeconfig: r.Kubeconfig}
	for _, node := range r.Nodes {
		if node.HasKubelet() {
			ready.Nodes = append(ready.Nodes, node.Name)
		}
	}
	return ready.WaitReady(ctx)
}

// Kubectl prepares a kubectl command for this cluster.
func (r *Replica) Kubectl(ctx context.Context, args ...string) *exec.Cmd {
	return lab.Cluster{Kubeconfig: r.Kubeconfig}.Kubectl(ctx, args...)
}

// Delete removes the replica, even if ctx is already cancelled.
func (r *Replica) Delete(ctx context.Context) error {
	remove := []string{"rm", "--force", "--volumes", r.loadBalancer()} // --force also forgives an absent one.
	for _, node := range r.Nodes {
		remove = append(remove, node.Container)
	}
	return errors.Join(process.Run(r.lab.Engine.Docker(context.WithoutCancel(ctx), remove...)), os.RemoveAll(r.dir))
}

func (r *Replica) loadBalancer() string { return "k3d-" + r.Name + "-serverlb" }

// startLoadBalancer adds the container of a k3d cluster that is no node.
func (r *Replica) startLoadBalancer(ctx context.Context) error {
	run := r.lab.Engine.Docker(ctx, "run", "--detach", "--network=none", "--name", r.loadBalancer())
	run.Args = append(run.Args, labelFlags(k3dLabels(r.Name, "loadbalancer"))...)
	run.Args = append(run.Args, lab.BaseImage, "sleep", "86400")
	return process.Run(run)
}

// logs returns the end of every log on every node.
func (r *Replica) logs(ctx context.Context) string {
	ctx = context.WithoutCancel(ctx)
	var text strings.Builder
	for _, node := range r.Nodes {
		// Only ever added to another error.
		boot, _ := r.lab.Engine.Docker(ctx, "logs", "--tail=10", node.Container).CombinedOutput()
		tail := r.lab.Engine.Docker(ctx, "exec", node.Container, "sh", "-c", "tail -n 5 /var/log/*.log")
		services, _ := tail.CombinedOutput()
		fmt.Fprintf(&text, "On %s:\n%s%s", node.Name, boot, services)
	}
	return text.String()
}
