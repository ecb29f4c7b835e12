package kubetest

import (
	"errors"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/watch"
)

// reader serves get, list and watch for one resource.
type reader[Object metav1.Object] struct {
	cluster *Cluster
	objects table[Object]
}

func serveReads[Object metav1.Object](mux *http.ServeMux, c *Cluster, root, plural string, objects table[Object]) {
	resource := reader[Object]{cluster: c, objects: objects}
	for _, collection := range []string{root + "/" + plural, root + "/namespaces/{namespace}/" + plural} {
		mux.HandleFunc("GET "+collection, resource.list)
		mux.HandleFunc("GET "+collection+"/{name}", resource.get)
	}
}

func (res reader[Object]) get(w http.ResponseWriter, r *http.Request) {
	res.cluster.mu.Lock()
	object, exists := res.objects[requestedKey(r)]
	res.cluster.mu.Unlock()
	if !exists {
		notFound(w, r)
		return
	}
	respond(w, object)
}

func (res reader[Object]) list(w http.ResponseWriter, r *http.Request) {
	wanted, err := parseSelection(r)
	if err != nil {
		badRequest(w, err)
		return
	}
	if r.URL.Query().Get("watch") == "true" {
		res.watch(w, r, wanted)
		return
	}
	objects, _ := res.selected(wanted)
	respond(w, map[string][]Object{"items": objects})
}

// selected also returns the channel that the next change to the cluster closes.
func (res reader[Object]) selected(wanted selection) (objects []Object, changed <-chan struct{}) {
	res.cluster.mu.Lock()
	defer res.cluster.mu.Unlock()
	for _, object := range res.objects.sorted() {
		if wanted.matches(object) {
			objects = append(objects, object)
		}
	}
	return objects, res.cluster.changed
}

// watch begins with an event for each object that exists. Its events hold only metadata, which is what devload
// asks for. Several quick changes to an object may come as one event.
func (res reader[Object]) watch(w http.ResponseWriter, r *http.Request, wanted selection) {
	known := table[Object]{}
	for {
		objects, changed := res.selected(wanted)
		current := table[Object]{}
		for _, object := range objects {
			key := keyOf(object.GetNamespace(), object.GetName())
			current[key] = object
			before, existed := known[key]
			delete(known, key)
			if !existed {
				sendEvent(w, watch.Added, object)
			} else if before.GetResourceVersion() != object.GetResourceVersion() {
				sendEvent(w, watch.Modified, object)
			}
		}
		for _, object := range known.sorted() {
			sendEvent(w, watch.Deleted, object)
		}
		known = current
		_ = http.NewResponseController(w).Flush() // If the client has left, the context ends below.
		select {
		case <-changed:
		case <-r.Context().Done():
			return
		}
	}
}

type watchEvent struct {
	Type   watch.EventType              `json:"type"`
	Object metav1.PartialObjectMetadata `json:"object"`
}

func sendEvent(w http.ResponseWriter, kind watch.EventType, object metav1.Object) {
	respond(w, watchEvent{Type: kind, Object: metav1.PartialObjectMetadata{
		TypeMeta: metav1.TypeMeta{APIVersion: "meta.k8s.io/v1", Kind: "PartialObjectMetadata"},
		ObjectMeta: metav1.ObjectMeta{
			Namespace:       object.GetNamespace(),
			Name:            object.GetName(),
			ResourceVersion: object.GetResourceVersion(),
		},
	}})
}

// selection is the namespace and the selectors of a request.
type selection struct {
	namespace string // Empty means all.
	labels    labels.Selector
	fields    fields.Selector
}

func parseSelection(r *http.Request) (selection, error) {
	byLabels, labelsErr := labels.Parse(r.URL.Query().Get("labelSelector"))
	byFields, fieldsErr := fields.ParseSelector(r.URL.Query().Get("fieldSelector"))
	wanted := selection{namespace: r.PathValue("namespace"), labels: byLabels, fields: byFields}
	return wanted, errors.Join(labelsErr, fieldsErr)
}

func (s selection) matches(object metav1.Object) bool {
	if s.namespace != "" && s.namespace != object.GetNamespace() {
		return false
	}
	values := fields.Set{"metadata.name": object.GetName()}
	switch object := object.(type) {
	case *corev1.Pod:
		values["spec.nodeName"] = object.Spec.NodeName
	case *corev1.Event:
		values["involvedObject.uid"] = string(object.InvolvedObject.UID)
	}
	return s.labels.Matches(labels.Set(object.GetLabels())) && s.fields.Matches(values)
}
