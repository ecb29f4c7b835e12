// Package kube reads a kubeconfig and talks to the Kubernetes API server.
//
// It uses client-go's transport without its generated clients, whose registry
// of every API group would slow the start of each run.
package kube

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/devload/devload/internal/problem"
)

// Client is one context of a kubeconfig.
type Client struct {
	Context   string
	Cluster   string // The name of the context's cluster entry.
	Namespace string

	config   *rest.Config
	http     *http.Client
	server   *url.URL
	answered atomic.Bool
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
	client := &Client{Context: name, Cluster: merged.Contexts[name].Cluster, Namespace: cmp.Or(merged.Contexts[name].Namespace, "default")}
	if err := client.configure(clientcmd.NewNonInteractiveClientConfig(*merged, name, &clientcmd.ConfigOverrides{}, rules)); err != nil {
		return nil, problem.Config.Errorf("use kubeconfig context %q: %w", name, err)
	}
	return client, nil
}

// Reopen is Open for a cluster that has just answered. Its silence then means a busy machine, and is borne longer.
func Reopen(path, name string) (*Client, error) {
	client, err := Open(path, name)
	if err == nil {
		client.answered.Store(true)
	}
	return client, err
}

func loadingRules(path string) *clientcmd.ClientConfigLoadingRules {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = path
	rules.MigrationRules = nil // They would copy files.
	rules.WarnIfAllMissing = false
	return rules
}

// Contexts lists the names in a kubeconfig, or none if it cannot be read.
func Contexts(path string) []string {
	merged, err := loadingRules(path).Load()
	if err != nil {
		return nil
	}
	return slices.Sorted(maps.Keys(merged.Contexts))
}

func (c *Client) configure(source clientcmd.ClientConfig) (err error) {
	if c.config, err = source.ClientConfig(); err != nil {
		return err
	}
	c.config.UserAgent = "devload"
	if c.server, _, err = rest.DefaultServerUrlFor(c.config); err != nil {
		return err
	}
	c.http, err = rest.HTTPClientFor(c.config)
	return err
}

func noSuchContext(name string, merged *clientcmdapi.Config, rules *clientcmd.ClientConfigLoadingRules) error {
	files := strings.Join(rules.GetLoadingPrecedence(), ", ")
	known := strings.Join(slices.Sorted(maps.Keys(merged.Contexts)), ", ")
	switch {
	case known == "":
		return problem.Config.Errorf("no cluster is configured in %s; create one, set KUBECONFIG, or pass --cluster kind/NAME", files)
	case name == "":
		return problem.Config.Errorf("no current context is set in %s; pass --context with one of: %s", files, known)
	}
	return problem.Config.Errorf("there is no context %q in %s; pass --context with one of: %s", name, files, known)
}

// Server is the API server's address, without any credentials in it.
func (c *Client) Server() string { return c.server.Redacted() }
