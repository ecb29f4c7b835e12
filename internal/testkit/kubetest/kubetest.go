// Package kubetest runs a small Kubernetes cluster inside a test: an API server, a Deployment controller,
// a kubelet for each node, and a registry that the kubelets pull from.
//
// No container really runs. A container's output is the top layer of its image, as imagetest.Layer makes it.
// If that output begins with "crash", the container keeps crashing, and otherwise it becomes ready.
package kubetest

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/devload/devload/internal/base/sleep"
	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/testkit/containerdtest"
)

const (
	// Context is the only context in the kubeconfig, and the current one.
	Context = "test"
	// Namespace holds all pods and Deployments.
	Namespace = "default"
)

// Cluster is the state of the cluster. Its methods may be called from any goroutine.
type Cluster struct {
	Kubeconfig string // It is the path of the file.
	Server     string // It is the URL of the API server.
	Registry   *Registry
	server     *httptest.Server

	mu                sync.Mutex
	changed           chan struct{} // It is closed and replaced on every change.
	version           int
	history           []record
	startDelay        time.Duration
	namespaces        table[*corev1.Namespace]
	nodes             table[*corev1.Node]
	pods              table[*corev1.Pod]
	deployments       table[*appsv1.Deployment]
	statefulSets      table[*appsv1.StatefulSet]
	passive           map[string]table[metav1.Object] // The key is a resource.
	programs          map[string]Program              // The key is POD:PORT.
	areKubeletsPaused bool
	podRefusal        string
	kubelets          map[string]*kubelet // The key is a node's name.
	logs              map[types.UID]string
	writes            []string
	intercept         Interceptor
}

// Start returns a cluster without nodes, which stops when the test ends.
func Start(tb testing.TB) *Cluster {
	tb.Helper()
	c := &Cluster{
		Registry:     startRegistry(tb),
		changed:      make(chan struct{}),
		namespaces:   table[*corev1.Namespace]{},
		nodes:        table[*corev1.Node]{},
		pods:         table[*corev1.Pod]{},
		deployments:  table[*appsv1.Deployment]{},
		statefulSets: table[*appsv1.StatefulSet]{},
		passive:      map[string]table[metav1.Object]{},
		programs:     map[string]Program{},
		kubelets:     map[string]*kubelet{},
		logs:         map[types.UID]string{},
	}
	for plural := range passiveResources {
		c.passive[plural] = table[metav1.Object]{}
	}
	put(c, c.namespaces, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: Namespace}})
	// devload identifies a cluster by the UID of this namespace.
	put(c, c.namespaces, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: metav1.NamespaceSystem}})

	server := startServer(tb, c.handler())
	c.Server, c.server = server.URL, server
	c.Kubeconfig = writeKubeconfig(tb, server)

	var running sync.WaitGroup
	running.Go(func() { c.keepSyncing(tb.Context()) })
	tb.Cleanup(running.Wait)
	return c
}

// Client returns a new client of the cluster's API server.
func (c *Cluster) Client(tb testing.TB) *kube.Client {
	tb.Helper()
	return open(tb, c.Kubeconfig)
}

// BreakConnections ends every request that is under way, as a restart of the API server does.
func (c *Cluster) BreakConnections() { c.server.CloseClientConnections() }

// Serve returns the client of an API server that is only this handler.
func Serve(tb testing.TB, handler http.HandlerFunc) *kube.Client {
	tb.Helper()
	return open(tb, writeKubeconfig(tb, startServer(tb, handler)))
}

func open(tb testing.TB, kubeconfig string) *kube.Client {
	tb.Helper()
	api, err := kube.Open(kubeconfig, "")
	if err != nil {
		tb.Fatal(err)
	}
	return api
}

func startServer(tb testing.TB, handler http.Handler) *httptest.Server {
	tb.Helper()
	server := httptest.NewUnstartedServer(handler)
	server.EnableHTTP2 = true
	server.Config.ErrorLog = silentLog()
	server.StartTLS()
	tb.Cleanup(func() {
		server.CloseClientConnections() // Close would wait for the watches.
		server.Close()
	})
	return server
}

func writeKubeconfig(tb testing.TB, server *httptest.Server) (path string) {
	tb.Helper()
	const format = `current-context: %[1]s
contexts: [{name: %[1]s, context: {cluster: %[1]s, user: %[1]s}}]
clusters: [{name: %[1]s, cluster: {server: %[2]q, certificate-authority-data: %[3]s}}]
users: [{name: %[1]s, user: {}}]
`
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	text := fmt.Appendf(nil, format, Context, server.URL, base64.StdEncoding.EncodeToString(authority))
	path = filepath.Join(tb.TempDir(), "kubeconfig")
	if err := os.WriteFile(path, text, 0o600); err != nil {
		tb.Fatal(err)
	}
	return path
}

// AddNode adds a ready node whose kubelet uses this containerd.
// Like every real node it runs a pod already, whose UID is returned.
func (c *Cluster) AddNode(tb testing.TB, node corev1.Node, containerd *containerdtest.Server) (podUID string) {
	tb.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	put(c, c.nodes, &node)
	c.kubelets[node.Name] = &kubelet{containerd: containerd, registry: c.Registry, pulled: map[string]container{}}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "kube-proxy-" + node.Name},
		Spec:       corev1.PodSpec{NodeName: node.Name, Containers: []corev1.Container{{Name: "kube-proxy"}}},
		Status:     corev1.PodStatus{Phase: corev1.PodRunning},
	}
	put(c, c.pods, pod)
	containerd.AddSandbox(tb, string(pod.UID))
	return string(pod.UID)
}

// SetStartDelay sets how long each later pod stays pending. At first that is no time at all.
func (c *Cluster) SetStartDelay(delay time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.startDelay = delay
}

// AddPod adds a pod in Namespace, which its node then starts.
func (c *Cluster) AddPod(pod corev1.Pod) {
	pod.Namespace, pod.Status = Namespace, corev1.PodStatus{Phase: corev1.PodPending}
	c.mu.Lock()
	defer c.mu.Unlock()
	put(c, c.pods, &pod)
}

// PutPod creates or replaces a pod in Namespace, with its status and log. No kubelet starts a pod whose
// containers have statuses.
func (c *Cluster) PutPod(pod corev1.Pod, log string) {
	pod.Namespace = Namespace
	c.mu.Lock()
	defer c.mu.Unlock()
	put(c, c.pods, &pod)
	c.logs[pod.UID] = log
}

// PauseKubelets keeps pods from starting while isPaused is true, so that a test can give them their statuses.
func (c *Cluster) PauseKubelets(isPaused bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.areKubeletsPaused = isPaused
	c.noteChange()
}

// Add stores an object in Namespace: one of the services, events, daemonsets, replicasets, jobs, cronjobs or leases.
func (c *Cluster) Add(plural string, object metav1.Object) {
	object.SetNamespace(Namespace)
	c.mu.Lock()
	defer c.mu.Unlock()
	put(c, c.passive[plural], object)
}

// RemovePod deletes a pod in Namespace at once.
func (c *Cluster) RemovePod(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	remove(c, c.pods, c.pods[keyOf(Namespace, name)])
}

// RemovePodAs deletes a pod at once, with a last state that only the news of its removal shows.
func (c *Cluster) RemovePodAs(last *corev1.Pod) {
	c.mu.Lock()
	defer c.mu.Unlock()
	remove(c, c.pods, last)
}

// Pods lists the pods in Namespace.
func (c *Cluster) Pods() []*corev1.Pod {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(c.pods.sorted(), func(pod *corev1.Pod) bool { return pod.Namespace != Namespace })
}

// Log returns the output of a pod's last container.
func (c *Cluster) Log(pod *corev1.Pod) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.logs[pod.UID]
}

// Writes lists the requests to the API server that were not a GET, each as its method and path.
func (c *Cluster) Writes() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.writes)
}

// keepSyncing runs the controller and the kubelets after each change.
func (c *Cluster) keepSyncing(ctx context.Context) {
	for {
		c.mu.Lock()
		changed := c.changed
		startDelay := c.startDelay
		c.syncDeployments()
		c.mu.Unlock()
		for _, pod := range c.Pods() {
			if len(pod.Status.ContainerStatuses) > 0 {
				continue
			}
			if err := sleep.For(ctx, startDelay); err != nil {
				return
			}
			c.startPod(ctx, pod)
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

func newUID() types.UID { return types.UID(rand.Text()) }
