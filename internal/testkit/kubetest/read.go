package kubetest

import (
	"errors"
	"net/http"
	"sort"
	"strconv"
	"strings"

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
	objects, version := res.selected(wanted)
	respond(w, map[string]any{"metadata": metav1.ListMeta{ResourceVersion: strconv.Itoa(version)}, "items": objects})
}

// selected also returns the cluster's version.
func (res reader[Object]) selected(wanted selection) (objects []Object, version int) {
	res.cluster.mu.Lock()
	defer res.cluster.mu.Unlock()
	for _, object := range res.objects.sorted() {
		if wanted.matches(object) {
			objects = append(objects, object)
		}
	}
	return objects, res.cluster.version
}

// watch sends the changes after the request's version. Without one, it begins with each object that exists.
func (res reader[Object]) watch(w http.ResponseWriter, r *http.Request, wanted selection) {
	version, err := strconv.Atoi(r.FormValue("resourceVersion"))
	if err != nil {
		var objects []Object
		objects, version = res.selected(wanted)
		for _, object := range objects {
			sendEvent(w, r, record{kind: watch.Added, object: object})
		}
	}
	for {
		news, changed := res.cluster.historyAfter(version)
		for _, each := range news {
			version = each.version
			if each.table == res.objects.identity() && wanted.matches(each.object) {
				sendEvent(w, r, each)
			}
		}
		_ = http.NewResponseController(w).Flush() // If the client has left, the context ends below.
		select {
		case <-changed:
		case <-r.Context().Done():
			return
		}
	}
}

// historyAfter also returns the channel that the next change to the cluster closes.
func (c *Cluster) historyAfter(version int) (_ []record, changed <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	first := sort.Search(len(c.history), func(i int) bool { return c.history[i].version > version })
	return c.history[first:], c.changed
}

// sendEvent sends only the object's metadata if the request asks for that.
func sendEvent(w http.ResponseWriter, r *http.Request, news record) {
	object := news.object
	if strings.Contains(r.Header.Get("Accept"), "PartialObjectMetadata") {
		object = &metav1.PartialObjectMetadata{
			TypeMeta: metav1.TypeMeta{APIVersion: "meta.k8s.io/v1", Kind: "PartialObjectMetadata"},
			ObjectMeta: metav1.ObjectMeta{
				Namespace: object.GetNamespace(), Name: object.GetName(), UID: object.GetUID(),
				ResourceVersion: strconv.Itoa(news.version),
			},
		}
	}
	respond(w, map[string]any{"type": news.kind, "object": object})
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
		values["involvedObject.kind"], values["type"] = object.InvolvedObject.Kind, object.Type
	}
	return s.labels.Matches(labels.Set(object.GetLabels())) && s.fields.Matches(values)
}
