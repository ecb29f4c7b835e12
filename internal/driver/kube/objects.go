package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
)

const listsAtOnce = 8

// Object is an object of any kind, for a caller that searches it.
type Object struct {
	Kind            string // It is in lower case.
	Namespace, Name string
	JSON            json.RawMessage
}

func (o Object) String() string {
	if o.Namespace == "" {
		return o.Kind + "/" + o.Name
	}
	return o.Kind + "/" + o.Namespace + "/" + o.Name
}

// UnmarshalJSON leaves Kind empty, since the items of a list need not have one.
func (o *Object) UnmarshalJSON(data []byte) error {
	var header struct {
		Metadata struct{ Namespace, Name string }
	}
	err := json.Unmarshal(data, &header)
	o.Namespace, o.Name, o.JSON = header.Metadata.Namespace, header.Metadata.Name, slices.Clone(data)
	return err
}

// Collection is all objects of one kind.
type Collection struct {
	kind          string
	plural        string
	roots         []string // There is one for each version that is served, and the preferred version comes first.
	isClusterWide bool
}

// All returns the collection of a built-in resource that has namespaces.
func (r Resource[Object]) All() Collection {
	return Collection{kind: strings.TrimSuffix(r.Plural, "s"), plural: r.Plural, roots: []string{r.Root}}
}

// Objects lists collections in a namespace, or in the whole cluster if that is empty.
// With an error, it still returns the objects of the collections that could be listed.
func (c *Client) Objects(ctx context.Context, namespace string, collections []Collection) ([]Object, error) {
	lists := make([][]Object, len(collections))
	failures := make([]error, len(collections))
	var listing errgroup.Group
	listing.SetLimit(listsAtOnce)
	for i, each := range collections {
		listing.Go(func() error {
			lists[i], failures[i] = each.list(ctx, c, namespace)
			return nil
		})
	}
	_ = listing.Wait() // The failures are kept in order, so that every run reports the same one.
	return slices.Concat(lists...), cmp.Or(failures...)
}

func (k Collection) list(ctx context.Context, c *Client, namespace string) ([]Object, error) {
	if k.isClusterWide && namespace != "" {
		return nil, nil
	}
	objects, err := k.listAnyVersion(ctx, c, namespace)
	if err != nil && !apierrors.IsNotFound(err) { // A kind that is not found has just been deleted.
		return nil, fmt.Errorf("list the %s: %w", k.plural, err)
	}
	for i := range objects {
		objects[i].Kind = k.kind
	}
	return objects, nil
}

// listAnyVersion tries each version before it repeats any. While a conversion webhook is down, only the stored version
// can be read, and for the other versions the server asks for longer and longer pauses.
func (k Collection) listAnyVersion(ctx context.Context, c *Client, namespace string) ([]Object, error) {
	type objectList struct{ Items []Object }
	var err error
	for _, sender := range []func(context.Context, *rest.Request) (objectList, error){
		sendOnce[objectList], send[objectList],
	} {
		for _, root := range k.roots {
			var list objectList
			list, err = sender(ctx, Resource[Object]{root, k.plural}.selection(c, namespace, Selector{}))
			if err == nil || apierrors.IsForbidden(err) {
				return list.Items, err
			}
		}
	}
	return nil, err
}
