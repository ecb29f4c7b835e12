package kube

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// CustomObject is an object of a kind that a CustomResourceDefinition has added.
type CustomObject struct {
	Kind              string
	metav1.ObjectMeta `json:"metadata"`
	Spec              json.RawMessage
}

func (o CustomObject) String() string {
	return strings.ToLower(o.Kind) + "/" + o.Namespace + "/" + o.Name
}

type definition struct {
	Spec struct {
		Group    string
		Scope    string
		Names    struct{ Plural string }
		Versions []struct {
			Name    string
			Storage bool
		}
	}
}

// CustomObjects lists those of a namespace that the user may see. It costs a request for each kind.
func (c *Client) CustomObjects(ctx context.Context, namespace string) []CustomObject {
	const listsAtOnce = 8
	definitions := Resource[definition]{"apis/apiextensions.k8s.io/v1", "customresourcedefinitions"}
	kinds, _ := definitions.List(ctx, c, "", Selector{}) // Without them, none is found.
	lists := make([][]CustomObject, len(kinds))
	var listing errgroup.Group
	listing.SetLimit(listsAtOnce)
	for i, kind := range kinds {
		for _, version := range kind.Spec.Versions {
			if !version.Storage || kind.Spec.Scope != "Namespaced" {
				continue
			}
			resource := Resource[CustomObject]{"apis/" + kind.Spec.Group + "/" + version.Name, kind.Spec.Names.Plural}
			listing.Go(func() (err error) {
				lists[i], err = resource.List(ctx, c, namespace, Selector{})
				return err
			})
		}
	}
	_ = listing.Wait() // The other kinds are still worth having.
	return slices.Concat(lists...)
}
