//go:build linux

package lab

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/devload/devload/integration/lab/process"
)

//go:embed cluster.yaml
var clusterConfig string

// Cluster is a kind cluster in the lab's main engine.
type Cluster struct {
	Name       string
	Context    string
	Kubeconfig string   // A file that holds this cluster alone.
	Nodes      []string // Names of the Nodes and of their containers, control plane first.
}

// CreateCluster adds a cluster of one control plane and some workers, and
// waits until it can run pods. The lab's own kubeconfig is untouched.
func (l *Lab) CreateCluster(ctx context.Context, name string, workers int) (Cluster, error) {
	cluster := DescribeCluster(name, workers, filepath.Join(runDir, name+".kubeconfig"))
	return cluster, cluster.create(ctx, l.Parts)
}

// DescribeCluster gives the names that kind chooses for a cluster of one control plane and some workers.
func DescribeCluster(name string, workers int, kubeconfig string) Cluster {
	nodes := []string{name + "-control-plane"}
	for number := 1; number <= workers; number++ {
		node := name + "-worker"
		if number > 1 {
			node += strconv.Itoa(number)
		}
		nodes = append(nodes, node)
	}
	return Cluster{Name: name, Context: "kind-" + name, Kubeconfig: kubeconfig, Nodes: nodes}
}

// KindConfig is kind's configuration for a cluster of one node, which needs NodeImage.
func KindConfig() string { return clusterConfig + "  - {role: control-plane}\n" }

func (c Cluster) create(ctx context.Context, from Parts) error {
	mounts := ""
	if from.Crun != "" {
		mounts = fmt.Sprintf("{hostPath: %q, containerPath: /opt/crun, readOnly: true}", from.Crun)
	}
	node := func(role string) string { return fmt.Sprintf("  - {role: %s, extraMounts: [%s]}\n", role, mounts) }
	create := c.kind(ctx, "create", "cluster", "--image", NodeImage, "--config", "-")
	workers := strings.Repeat(node("worker"), len(c.Nodes)-1)
	create.Stdin = strings.NewReader(clusterConfig + node("control-plane") + workers)
	if err := process.Run(create); err != nil {
		return err
	}
	// Only processes in the lab can see the file, or reach the cluster.
	if err := errors.Join(os.Chmod(c.Kubeconfig, 0o644), c.RemoveDNS(ctx), c.WaitReady(ctx)); err != nil {
		return errors.Join(err, c.Delete(ctx))
	}
	return nil
}

// RemoveDNS deletes CoreDNS, which kubeadm installs regardless. No test needs it, and the lab lacks its image.
func (c Cluster) RemoveDNS(ctx context.Context) error {
	return process.Run(c.Kubectl(ctx, "--namespace=kube-system",
		"delete", "deployment", "coredns", "--ignore-not-found", "--wait=false"))
}

// WaitReady waits until every node's runtime and kubelet answer and pods are
// admitted. Call it after restarting a node.
func (c Cluster) WaitReady(ctx context.Context) error {
	err := process.Retry(ctx, 2*time.Minute, func() error {
		// A Node stays Ready for a while after its kubelet has gone, so ask the kubelet too.
		for _, node := range c.Nodes {
			runningPods := c.Kubectl(ctx, "get", "--raw", "/api/v1/nodes/"+node+"/proxy/runningpods/")
			if err := process.Run(runningPods); err != nil {
				return err
			}
			awaitReady := c.Kubectl(ctx, "wait", "node", node, "--for=condition=Ready", "--timeout=10s")
			if err := process.Run(awaitReady); err != nil {
				return err
			}
		}
		return process.Run(c.Kubectl(ctx, "get", "serviceaccount", "default"))
	})
	if err != nil {
		return fmt.Errorf("wait for cluster %s: %w", c.Name, err)
	}
	return nil
}

// Delete removes the cluster, even if ctx is already cancelled.
func (c Cluster) Delete(ctx context.Context) error {
	if err := process.Run(c.kind(context.WithoutCancel(ctx), "delete", "cluster")); err != nil {
		return err
	}
	return os.RemoveAll(c.Kubeconfig)
}

// Kubectl prepares a kubectl command for this cluster.
func (c Cluster) Kubectl(ctx context.Context, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, "kubectl", append([]string{"--kubeconfig", c.Kubeconfig}, args...)...)
}

// OnNode prepares a command that runs as root on a node, with its standard input attached.
func (c Cluster) OnNode(ctx context.Context, node string, command ...string) *exec.Cmd {
	engine := Engine{Host: os.Getenv("DOCKER_HOST")} // In the lab, that is the main engine.
	return engine.Docker(ctx, append([]string{"exec", "--interactive", node}, command...)...)
}

func (c Cluster) kind(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "kind", append(args, "--name", c.Name, "--kubeconfig", c.Kubeconfig)...)
	cmd.Env = append(os.Environ(), "DOCKER_HOST="+mainDockerHost)
	return cmd
}
