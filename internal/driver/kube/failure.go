package kube

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/devload/devload/internal/base/netfault"
)

// explain turns a failed request into an error that speaks of the cluster as a whole, with a cause and advice.
func (c *Client) explain(err error) error {
	server := fmt.Sprintf("the API server of context %q at %s", c.Context, c.Server())
	switch status := statusOf(err); {
	case apierrors.IsUnauthorized(err):
		return fmt.Errorf("the API server at %s refuses the credentials of context %q; %s",
			c.Server(), c.Context, fetchKubeconfig)
	case status == http.StatusTooManyRequests:
		return fmt.Errorf("%s is busy: %w; try again when it has less to do", server, err)
	case status >= http.StatusInternalServerError:
		return fmt.Errorf("%s fails: %w; if the cluster is still starting, try again, or else read that server's log",
			server, err)
	}
	unreachable := fmt.Errorf("cannot reach the cluster of context %q at %s: %w", c.Context, c.Server(), err)
	_, byProxy := errors.AsType[*netfault.ProxyError](err)
	if byProxy {
		return unreachable // The proxy's error has its own advice.
	}
	return fmt.Errorf("%w; %s, or choose another cluster with --context", unreachable, adviceFor(err))
}

const fetchKubeconfig = "fetch the cluster's kubeconfig again"

// adviceFor says what to do about a request that got no answer from an API server.
func adviceFor(err error) string {
	_, unknownName := errors.AsType[*net.DNSError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case strings.HasPrefix(err.Error(), "getting credentials"): // client-go gives a plugin's failure no type.
		return "log in again with the kubeconfig's credential plugin"
	case untrusted || netfault.IsTLSAlert(err):
		return fetchKubeconfig
	case unknownName:
		return "check the server's name in the kubeconfig and your network or VPN"
	case isTimeout(err):
		return "check that the cluster is not paused or overloaded and that your network or VPN reaches it"
	case netfault.IsUnconnected(err):
		return "start the cluster"
	case netfault.IsBroken(err):
		return "the connection keeps breaking, as it does while a cluster starts; try again in a moment"
	}
	return "check that the kubeconfig has the address of an API server"
}
