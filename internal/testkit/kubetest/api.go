package kubetest

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// passiveResources are those that a test may add, and on which nothing in this cluster acts. Each has its API group.
var passiveResources = map[string]string{
	"services": "/api/v1", "events": "/api/v1",
	"daemonsets": "/apis/apps/v1", "replicasets": "/apis/apps/v1",
	"jobs": "/apis/batch/v1", "cronjobs": "/apis/batch/v1",
	"leases": "/apis/coordination.k8s.io/v1",
}

func (c *Cluster) handler() http.Handler {
	const (
		core = "/api/v1"
		apps = "/apis/apps/v1"
		pods = core + "/namespaces/{namespace}/pods"
	)
	mux := http.NewServeMux()
	serveReads(mux, c, core, "namespaces", c.namespaces)
	serveReads(mux, c, core, "nodes", c.nodes)
	serveReads(mux, c, core, "pods", c.pods)
	serveReads(mux, c, apps, "deployments", c.deployments)
	serveReads(mux, c, apps, "statefulsets", c.statefulSets)
	for plural, root := range passiveResources {
		serveReads(mux, c, root, plural, c.passive[plural])
		mux.HandleFunc("PATCH "+root+"/namespaces/{namespace}/"+plural+"/{name}", c.patchPassive(c.passive[plural]))
	}

	mux.HandleFunc("GET /apis", func(w http.ResponseWriter, _ *http.Request) { respond(w, metav1.APIGroupList{}) })
	mux.HandleFunc("POST "+pods, c.createPod)
	mux.HandleFunc("PATCH "+pods+"/{name}", c.annotatePod)
	mux.HandleFunc("DELETE "+pods+"/{name}", c.deletePod)
	mux.HandleFunc("GET "+pods+"/{name}/log", c.readLog)
	mux.HandleFunc("PATCH "+apps+"/namespaces/{namespace}/deployments/{name}", c.patchDeployment)
	mux.HandleFunc("PATCH "+apps+"/namespaces/{namespace}/statefulsets/{name}", c.patchStatefulSet)
	mux.HandleFunc("POST "+pods+"/{name}/portforward", c.forwardPort)
	mux.HandleFunc("/", notFound)

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c.mu.Lock()
		if r.Method != http.MethodGet {
			c.writes = append(c.writes, r.Method+" "+r.URL.Path)
		}
		intercept := c.intercept
		c.mu.Unlock()
		w.Header().Set("Content-Type", "application/json")
		if intercept == nil {
			mux.ServeHTTP(w, r)
		} else {
			intercept(w, r, mux)
		}
	})
}

// Interceptor answers a request itself, or passes it on to the API server.
type Interceptor func(w http.ResponseWriter, r *http.Request, server http.Handler)

// Intercept gives all later requests to a test, for faults and for kinds that the cluster does not have.
func (c *Cluster) Intercept(intercept Interceptor) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.intercept = intercept
}

func (c *Cluster) createPod(w http.ResponseWriter, r *http.Request) {
	pod := &corev1.Pod{}
	if err := json.NewDecoder(r.Body).Decode(pod); err != nil {
		badRequest(w, err)
		return
	}
	pod.Namespace = r.PathValue("namespace")
	pod.Status = corev1.PodStatus{Phase: corev1.PodPending}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pods[keyOf(pod.Namespace, pod.Name)] != nil {
		fail(w, http.StatusConflict, metav1.StatusReasonAlreadyExists, "pod "+pod.Name+" already exists")
		return
	}
	put(c, c.pods, pod)
	w.WriteHeader(http.StatusCreated)
	respond(w, pod)
}

// annotatePod merges only the annotations of a patch.
func (c *Cluster) annotatePod(w http.ResponseWriter, r *http.Request) {
	var patch corev1.Pod
	if err := json.NewDecoder(r.Body).Decode(&patch); err != nil {
		badRequest(w, err)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	pod := c.pods[requestedKey(r)].DeepCopy()
	if pod == nil {
		notFound(w, r)
		return
	}
	for key, value := range patch.Annotations {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, value)
	}
	put(c, c.pods, pod)
	respond(w, pod)
}

func (c *Cluster) deletePod(w http.ResponseWriter, r *http.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	pod := c.pods[requestedKey(r)]
	if pod == nil {
		notFound(w, r)
		return
	}
	remove(c, c.pods, pod)
	respond(w, pod)
}

func (c *Cluster) readLog(w http.ResponseWriter, r *http.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	pod := c.pods[requestedKey(r)]
	if pod == nil {
		notFound(w, r)
		return
	}
	w.Header().Set("Content-Type", "text/plain")
	fmt.Fprintln(w, c.logs[pod.UID])
}

func (c *Cluster) patchDeployment(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Content-Type") != string(types.StrategicMergePatchType) {
		const message = "only a strategic merge patch is supported"
		fail(w, http.StatusUnsupportedMediaType, metav1.StatusReasonUnsupportedMediaType, message)
		return
	}
	var patch appsv1.Deployment
	if err := json.NewDecoder(r.Body).Decode(&patch); err != nil {
		badRequest(w, err)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	deployment := c.deployments[requestedKey(r)]
	if deployment == nil {
		notFound(w, r)
		return
	}
	if patch.ResourceVersion != "" && patch.ResourceVersion != deployment.ResourceVersion {
		fail(w, http.StatusConflict, metav1.StatusReasonConflict, "the object has been modified")
		return
	}
	merged, err := mergePatch(deployment, &patch)
	if err != nil {
		badRequest(w, err)
		return
	}
	put(c, c.deployments, merged)
	respond(w, merged)
}

// patchStatefulSet merges the template, and marks the change as seen. No controller replaces the pods.
func (c *Cluster) patchStatefulSet(w http.ResponseWriter, r *http.Request) {
	var patch appsv1.StatefulSet
	if err := json.NewDecoder(r.Body).Decode(&patch); err != nil {
		badRequest(w, err)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	merged := c.statefulSets[requestedKey(r)].DeepCopy()
	if merged == nil {
		notFound(w, r)
		return
	}
	if err := mergeTemplate(&merged.Spec.Template, patch.Spec.Template); err != nil {
		badRequest(w, err)
		return
	}
	merged.Generation++
	merged.Status.ObservedGeneration = merged.Generation
	merged.Status.UpdateRevision = fmt.Sprint("revision-", merged.Generation)
	put(c, c.statefulSets, merged)
	respond(w, merged)
}

// patchPassive sets the fields that a patch has.
func (c *Cluster) patchPassive(objects table[metav1.Object]) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		c.mu.Lock()
		defer c.mu.Unlock()
		stored := objects[requestedKey(r)]
		if stored == nil {
			notFound(w, r)
			return
		}
		merged := copyOf(stored)
		if err := json.NewDecoder(r.Body).Decode(merged); err != nil {
			badRequest(w, err)
			return
		}
		if merged.GetResourceVersion() != stored.GetResourceVersion() {
			fail(w, http.StatusConflict, metav1.StatusReasonConflict, "the object has been modified")
			return
		}
		if !r.URL.Query().Has("dryRun") {
			put(c, objects, merged)
		}
		respond(w, merged)
	}
}

func requestedKey(r *http.Request) string {
	return keyOf(r.PathValue("namespace"), r.PathValue("name"))
}

func respond[Body any](w http.ResponseWriter, body Body) {
	_ = json.NewEncoder(w).Encode(body) // It fails only if the client has left.
}

func fail(w http.ResponseWriter, code int32, reason metav1.StatusReason, message string) {
	w.WriteHeader(int(code))
	respond(w, metav1.Status{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
		Status:   metav1.StatusFailure,
		Code:     code,
		Reason:   reason,
		Message:  message,
	})
}

func notFound(w http.ResponseWriter, r *http.Request) {
	fail(w, http.StatusNotFound, metav1.StatusReasonNotFound, r.URL.Path+" not found")
}

func badRequest(w http.ResponseWriter, err error) {
	fail(w, http.StatusBadRequest, metav1.StatusReasonBadRequest, err.Error())
}

// silentLog keeps the servers' own logs out of a test's output.
func silentLog() *log.Logger { return log.New(io.Discard, "", 0) }
