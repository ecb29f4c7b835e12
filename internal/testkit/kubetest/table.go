package kubetest

import (
	"maps"
	"reflect"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

// table holds the objects of one resource by their keys. The cluster's lock guards it.
// A stored object is never changed, only replaced, so it may be read after the lock is released.
type table[Object metav1.Object] map[string]Object

// record is one change to an object, which a watch may ask for later.
type record struct {
	table   uintptr
	version int
	kind    watch.EventType
	object  metav1.Object
}

func (t table[Object]) identity() uintptr { return reflect.ValueOf(t).Pointer() }

func keyOf(namespace, name string) string { return namespace + "/" + name }

func (t table[Object]) sorted() []Object {
	var objects []Object
	for _, key := range slices.Sorted(maps.Keys(t)) {
		objects = append(objects, t[key])
	}
	return objects
}

// put creates or replaces an object. The caller holds the cluster's lock.
func put[Object metav1.Object](c *Cluster, objects table[Object], object Object) {
	kind := watch.Modified
	if _, exists := objects[keyOf(object.GetNamespace(), object.GetName())]; !exists {
		kind = watch.Added
	}
	if object.GetUID() == "" {
		object.SetUID(newUID())
		object.SetCreationTimestamp(metav1.Now())
	}
	c.noteChange()
	object.SetResourceVersion(strconv.Itoa(c.version))
	objects[keyOf(object.GetNamespace(), object.GetName())] = object
	c.history = append(c.history, record{objects.identity(), c.version, kind, object})
}

// remove deletes an object at once. The caller holds the cluster's lock.
func remove[Object metav1.Object](c *Cluster, objects table[Object], object Object) {
	c.noteChange()
	delete(objects, keyOf(object.GetNamespace(), object.GetName()))
	last := copyOf(object)
	last.SetResourceVersion(strconv.Itoa(c.version))
	c.history = append(c.history, record{objects.identity(), c.version, watch.Deleted, last})
}

//nolint:errcheck // Every object of the API is of both types.
func copyOf(object metav1.Object) metav1.Object {
	return object.(runtime.Object).DeepCopyObject().(metav1.Object)
}

func (c *Cluster) noteChange() {
	c.version++
	close(c.changed)
	c.changed = make(chan struct{})
}
