// Package kube reads a kubeconfig and talks to the Kubernetes API server.
//
// It uses client-go's REST client without the generated clients, whose registry
// of every API group would slow the start of each run.
package kube

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/devload/devload/internal/base/problem"
)

// Client is one context of a kubeconfig.
type Client struct {
	Context   string
	Cluster   string // It is the name of the context's cluster entry.
	User      string // It is the name of the context's user entry.
	Namespace string

	config *rest.Config
	rest   *rest.RESTClient
	server *url.URL
}

// Open reads the kubeconfig by kubectl's rules, and sends nothing. An empty
// path means KUBECONFIG or ~/.kube/config; an empty name, the current context.
func Open(path, name string) (*Client, error) {
	rules := loadingRules(path)
	merged, err := rules.Load()
	if err != nil {
		return nil, problem.Config.Errorf("read the kubeconfig: %w; check --kubeconfig and KUBECONFIG", err)
	}
	if name == "" {
		name = merged.CurrentContext
	}
	if merged.Contexts[name] == nil {
		return nil, noSuchContext(name, merged, rules)
	}
	chosen := merged.Contexts[name]
	client := &Client{
		Context: name, Cluster: chosen.Cluster, User: chosen.AuthInfo, Namespace: cmp.Or(chosen.Namespace, "default"),
	}
	source := clientcmd.NewNonInteractiveClientConfig(*merged, name, &clientcmd.ConfigOverrides{}, rules)
	if err := client.configure(source); err != nil {
		return nil, unusableContext(name, err)
	}
	return client, nil
}

func loadingRules(path string) *clientcmd.ClientConfigLoadingRules {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = path
	rules.MigrationRules = nil // They would copy files.
	rules.WarnIfAllMissing = false
	return rules
}

// Files lists the files that make up a kubeconfig, in the order in which they win.
func Files(path string) []string { return loadingRules(path).GetLoadingPrecedence() }

// Contexts lists the names in a kubeconfig, or none if it cannot be read.
func Contexts(path string) []string {
	merged, err := loadingRules(path).Load()
	if err != nil {
		return nil
	}
	return slices.Sorted(maps.Keys(merged.Contexts))
}

// CurrentContext is empty if the kubeconfig names none, or cannot be read.
func CurrentContext(path string) string {
	merged, err := loadingRules(path).Load()
	if err != nil {
		return ""
	}
	return merged.CurrentContext
}

func (c *Client) configure(source clientcmd.ClientConfig) (err error) {
	c.config, err = source.ClientConfig()
	if err != nil {
		return err
	}
	c.server, _, err = rest.DefaultServerUrlFor(c.config)
	if err != nil {
		return err
	}
	c.config.UserAgent = "devload"
	proxy := proxyFor(c.server, c.config)
	c.config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return reportingTransport{next: next, server: c.Server(), proxy: proxy}
	})
	c.rest, err = newRESTClient(c.config)
	return err
}

func unusableContext(name string, err error) error {
	// client-go quotes a bad proxy-url whole, with any password in it.
	if strings.Contains(err.Error(), "invalid 'proxy-url'") {
		return problem.Config.Errorf("use kubeconfig context %q: its proxy-url is not valid; "+
			"write it as http://, https:// or socks5://[USER:PASSWORD@]HOST:PORT", name)
	}
	return problem.Config.Errorf("use kubeconfig context %q: %w", name, err)
}

func noSuchContext(name string, merged *clientcmdapi.Config, rules *clientcmd.ClientConfigLoadingRules) error {
	files := strings.Join(rules.GetLoadingPrecedence(), ", ")
	known := strings.Join(slices.Sorted(maps.Keys(merged.Contexts)), ", ")
	switch {
	case known == "":
		return problem.Config.Errorf("no cluster is configured in %s; "+
			"create one, set KUBECONFIG, or do without one, as in `devload load --cluster kind/NAME`", files)
	case name == "":
		return problem.Config.Errorf("no current context is set in %s; pass --context with one of: %s", files, known)
	}
	return problem.Config.Errorf("there is no context %q in %s; pass --context with one of: %s", name, files, known)
}

// Server is the API server's address, without any credentials in it.
func (c *Client) Server() string { return c.server.Redacted() }
