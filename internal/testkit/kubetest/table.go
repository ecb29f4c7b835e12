package kubetest

import (
	"maps"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// table holds the objects of one resource by their keys. The cluster's lock guards it.
// A stored object is never changed, only replaced, so it may be read after the lock is released.
type table[Object metav1.Object] map[string]Object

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
	if object.GetUID() == "" {
		object.SetUID(newUID())
		object.SetCreationTimestamp(metav1.Now())
	}
	c.noteChange()
	object.SetResourceVersion(strconv.Itoa(c.version))
	objects[keyOf(object.GetNamespace(), object.GetName())] = object
}

// remove deletes an object at once. The caller holds the cluster's lock.
func remove[Object metav1.Object](c *Cluster, objects table[Object], object Object) {
	c.noteChange()
	delete(objects, keyOf(object.GetNamespace(), object.GetName()))
}

func (c *Cluster) noteChange() {
	c.version++
	close(c.changed)
	c.changed = make(chan struct{})
}
