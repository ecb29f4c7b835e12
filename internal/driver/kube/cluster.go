package kube

import (
	"context"
	"fmt"
	"slices"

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

// PodUIDs lists the UIDs of the pods on a node that this user may see.
func (c *Client) PodUIDs(ctx context.Context, node string) ([]string, error) {
	pods, err := c.podsOn(ctx, node)
	var uids []string
	for _, pod := range pods {
		// A static pod runs under a hash of its file, which two clusters can share.
		if pod.UID != "" && pod.Annotations[corev1.MirrorPodAnnotationKey] == "" {
			uids = append(uids, string(pod.UID))
		}
	}
	return uids, err
}

// NodeIsReady reports whether its kubelet says that a node can run pods.
func NodeIsReady(node corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}
