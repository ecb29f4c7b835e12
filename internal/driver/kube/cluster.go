package kube

import (
	"context"
	"fmt"

	"github.com/opencontainers/go-digest"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/devload/devload/internal/base/problem"
)

// ListNodes is the first request of most commands, so its errors speak of the cluster as a whole.
func (c *Client) ListNodes(ctx context.Context) ([]corev1.Node, error) {
	nodes, err := Nodes.List(ctx, c, "", Selector{})
	switch {
	case apierrors.IsForbidden(err):
		return nil, problem.ClusterUnreachable.Errorf("context %q may not list nodes: %w; use a context that may",
			c.Context, err)
	case err != nil:
		return nil, problem.ClusterUnreachable.Errorf("%w", c.explain(err))
	}
	return nodes, nil
}

// Identity returns an ID that no other cluster has, not even one that is made anew at the same address.
func (c *Client) Identity(ctx context.Context) (string, error) {
	system, err := Namespaces.Get(ctx, c, "", "kube-system")
	if err == nil && system.UID != "" {
		return string(system.UID), nil
	}
	if err != nil && !apierrors.IsForbidden(err) {
		return "", fmt.Errorf("read the cluster's identity: %w", c.explain(err))
	}
	// The CA alone would not do: the clusters behind one proxy share it.
	authorities, err := c.authorities(ctx)
	return digest.FromString(c.Server() + "\n" + string(authorities)).String(), err
}
