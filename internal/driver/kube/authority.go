package kube

import (
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// HasAuthority reports whether a PEM bundle, as from a node, holds this cluster's CA.
func (c *Client) HasAuthority(ctx context.Context, held []byte) bool {
	if trusted, err := c.authorities(ctx); err == nil && shareCertificate(held, trusted) {
		return true
	}
	published, err := c.publishedAuthorities(ctx)
	return err == nil && shareCertificate(held, published)
}

// authorities returns, as PEM, the CA that signed the API server's certificate:
// the kubeconfig's, or where that names none, the one that the cluster publishes.
func (c *Client) authorities(ctx context.Context) ([]byte, error) {
	if len(c.config.CAData) > 0 {
		return c.config.CAData, nil
	}
	if c.config.CAFile != "" {
		return os.ReadFile(c.config.CAFile)
	}
	return c.publishedAuthorities(ctx)
}

// publishedAuthorities returns, as PEM, the CA that the cluster gives its pods.
// It differs from the kubeconfig's when a proxy stands before the API server.
func (c *Client) publishedAuthorities(ctx context.Context) ([]byte, error) {
	const name = "kube-root-ca.crt"
	published, err := ConfigMaps.Get(ctx, c, "kube-public", name)
	if apierrors.IsForbidden(err) {
		published, err = ConfigMaps.Get(ctx, c, c.Namespace, name) // Every namespace has a copy.
	}
	if err != nil {
		return nil, fmt.Errorf("read the cluster's CA: %w", err)
	}
	if published.Data["ca.crt"] == "" {
		return nil, errors.New("the cluster publishes no CA")
	}
	return []byte(published.Data["ca.crt"]), nil
}

// shareCertificate reports whether two PEM bundles have a certificate in common.
func shareCertificate(these, those []byte) bool {
	theirs := certificatesIn(those)
	return slices.ContainsFunc(certificatesIn(these), func(one string) bool { return slices.Contains(theirs, one) })
}

func certificatesIn(bundle []byte) []string {
	var certificates []string
	for {
		block, rest := pem.Decode(bundle)
		if block == nil {
			return certificates
		}
		if len(block.Bytes) > 0 {
			certificates = append(certificates, string(block.Bytes))
		}
		bundle = rest
	}
}
