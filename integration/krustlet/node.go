package krustlet

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/devload/devload/integration/lab/process"
	"github.com/devload/devload/internal/driver/kube"
)

const (
	pollInterval      = 200 * time.Millisecond
	heartbeatInterval = 10 * time.Second
)

// Options describe a node. With the defaults, it is on this machine.
type Options struct {
	Kubeconfig string // Empty means KUBECONFIG.
	Name       string // Empty means "krustlet".
	Hostname   string // Empty means this machine's.
	InternalIP string // Empty means one of this machine's.

	Settings Settings // DataDir is required, unless there is a Fetcher.
	Fetcher  Fetcher  // Nil means a Store with the Settings.
}

func (o *Options) fillIn() (err error) {
	o.Name = cmp.Or(o.Name, "krustlet")
	if o.Hostname == "" {
		o.Hostname, err = os.Hostname()
		if err != nil {
			return err
		}
	}
	if o.InternalIP == "" {
		o.InternalIP, err = ownAddress()
		if err != nil {
			return err
		}
	}
	if o.Fetcher == nil {
		if o.Settings.DataDir == "" {
			return errors.New("a krustlet node needs a data folder or a fetcher")
		}
		o.Fetcher, err = NewStore(o.Settings)
	}
	return err
}

// Node is a running replica.
type Node struct {
	Options // With the defaults filled in.

	client  *kube.Client
	cancel  context.CancelFunc
	workers sync.WaitGroup

	mu   sync.Mutex
	pods []*podRun // In the order of their arrival, deleted ones too.
}

// Start registers the Node, which is ready at once. It runs pods until Stop, also after ctx has ended.
func Start(ctx context.Context, options Options) (*Node, error) {
	if err := options.fillIn(); err != nil {
		return nil, err
	}
	client, err := kube.Open(options.Kubeconfig, "")
	if err != nil {
		return nil, err
	}
	if _, err := kube.Nodes.Create(ctx, client, "", nodeObject(options)); err != nil {
		return nil, fmt.Errorf("register node %s: %w", options.Name, err)
	}
	n := &Node{Options: options, client: client}
	ctx, n.cancel = context.WithCancel(context.WithoutCancel(ctx))
	// If a round fails, the next round does its work.
	n.workers.Go(func() {
		for sleep(ctx, heartbeatInterval) {
			_ = n.patchStatus(ctx, map[string]any{"conditions": readyNow()}, "node", n.Name)
		}
	})
	n.workers.Go(func() {
		active := map[types.UID]context.CancelFunc{}
		for sleep(ctx, pollInterval) {
			if pods, err := kube.Pods.List(ctx, client, "", kube.Selector{Fields: n.ownPods()}); err == nil {
				n.reconcile(ctx, pods, active)
			}
		}
	})
	return n, nil
}

// Stop ends the pods, and removes them and the Node from the cluster. It works with a ctx that has ended.
func (n *Node) Stop(ctx context.Context) error {
	n.cancel()
	n.workers.Wait()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	return errors.Join(
		kube.Nodes.Delete(ctx, n.client, "", n.Name),
		n.kubectl(ctx, "delete", "pods", "--all-namespaces", "--field-selector="+n.ownPods(),
			"--force", "--wait=false", "--ignore-not-found"),
	)
}

func (n *Node) ownPods() string { return "spec.nodeName=" + n.Name }

// reconcile starts the pods that are new, and ends those that are deleted.
func (n *Node) reconcile(ctx context.Context, pods []corev1.Pod, active map[types.UID]context.CancelFunc) {
	wanted := map[types.UID]bool{}
	for _, pod := range pods {
		if pod.DeletionTimestamp != nil {
			// A failure leaves the pod in the next list.
			_ = n.kubectl(ctx, "delete", "pod", pod.Name, "--namespace="+pod.Namespace, "--force", "--wait=false")
			continue
		}
		wanted[pod.UID] = true
		if active[pod.UID] == nil {
			active[pod.UID] = n.admit(ctx, pod)
		}
	}
	for uid, cancel := range active {
		if !wanted[uid] {
			cancel()
			delete(active, uid)
		}
	}
}

func (n *Node) admit(ctx context.Context, pod corev1.Pod) context.CancelFunc {
	ctx, cancel := context.WithCancel(ctx)
	run := &podRun{node: n, pod: pod, record: Record{Namespace: pod.Namespace, Name: pod.Name}}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.pods = append(n.pods, run)
	n.workers.Go(func() { run.live(ctx) })
	return cancel
}

func (n *Node) patchStatus(ctx context.Context, status any, object ...string) error {
	patch, err := json.Marshal(map[string]any{"status": status})
	if err != nil {
		return err
	}
	return n.kubectl(ctx, append([]string{"patch", "--subresource=status", "--patch=" + string(patch)}, object...)...)
}

func (n *Node) kubectl(ctx context.Context, args ...string) error {
	_, err := n.ask(ctx, args...)
	return err
}

func (n *Node) ask(ctx context.Context, args ...string) (string, error) {
	return process.Output(exec.CommandContext(ctx, "kubectl", append(args, "--kubeconfig="+n.Kubeconfig)...))
}

// sleep reports whether ctx outlasted the time.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}
