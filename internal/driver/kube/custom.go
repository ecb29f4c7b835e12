package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ownGroups are Kubernetes' own API groups, without their ending .k8s.io. Some custom groups have that ending too.
var ownGroups = []string{
	"admissionregistration", "apiextensions", "apiregistration", "authentication", "authorization", "certificates",
	"coordination", "custom.metrics", "discovery", "events", "external.metrics", "flowcontrol.apiserver",
	"internal.apiserver", "metrics", "networking", "node", "rbac.authorization", "resource", "scheduling", "storage",
	"storagemigration",
}

func isCustom(group string) bool {
	return strings.Contains(group, ".") && !slices.Contains(ownGroups, strings.TrimSuffix(group, ".k8s.io"))
}

// CustomKinds lists the kinds that have been added to the cluster.
// It asks the discovery API, which every user may read, and whose answers are far smaller than the definitions.
// client-go's discovery client is not used, since it registers every API group at the start of each run.
func (c *Client) CustomKinds(ctx context.Context) ([]Collection, error) {
	listed, err := send[metav1.APIGroupList](ctx, c.rest.Get().AbsPath("apis"))
	if err != nil {
		return nil, fmt.Errorf("list the API groups: %w", err)
	}
	groups := slices.DeleteFunc(listed.Groups, func(group metav1.APIGroup) bool { return !isCustom(group.Name) })
	kinds := make([][]Collection, len(groups))
	var asking errgroup.Group
	asking.SetLimit(listsAtOnce)
	for i, group := range groups {
		asking.Go(func() (err error) {
			kinds[i], err = c.kindsIn(ctx, group)
			return err
		})
	}
	err = asking.Wait()
	return slices.Concat(kinds...), err
}

// kindsIn looks at every version, since a kind need not be served in the preferred one.
func (c *Client) kindsIn(ctx context.Context, group metav1.APIGroup) (kinds []Collection, _ error) {
	for _, version := range group.Versions {
		root := "apis/" + version.GroupVersion
		served, err := send[metav1.APIResourceList](ctx, c.rest.Get().AbsPath(root))
		if apierrors.IsNotFound(err) || apierrors.IsServiceUnavailable(err) {
			continue // It has just been deleted, or it belongs to an extension server that is gone.
		}
		if err != nil {
			return nil, fmt.Errorf("list the kinds of %s: %w", version.GroupVersion, err)
		}
		for _, resource := range served.APIResources {
			// What cannot be watched is computed on request, as metrics are, so no controller acts on it.
			if !slices.Contains(resource.Verbs, "list") || !slices.Contains(resource.Verbs, "watch") {
				continue
			}
			at := slices.IndexFunc(kinds, func(known Collection) bool { return known.plural == resource.Name })
			if at < 0 {
				at = len(kinds)
				kinds = append(kinds, Collection{
					kind:          strings.ToLower(resource.Kind),
					plural:        resource.Name,
					isClusterWide: !resource.Namespaced,
				})
			}
			kinds[at].roots = append(kinds[at].roots, root)
		}
	}
	return kinds, nil
}
