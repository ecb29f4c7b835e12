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
// the CA in the kubeconfig, or if it names none, the CA that the cluster publishes.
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
// It differs from the kubeconfig's CA when a proxy stands in front of the API server.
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
func shareCertificate(first, second []byte) bool {
	inSecond := certificatesIn(second)
	return slices.ContainsFunc(certificatesIn(first), func(one string) bool { return slices.Contains(inSecond, one) })
}

// certificatesIn does not parse the certificates, so that one which Go rejects does not hide the others.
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
