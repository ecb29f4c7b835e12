package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/containerd/platforms"
	"github.com/spf13/cobra"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/session"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/loaders"
)

type detection struct {
	loaders.ClusterReport
	Evidence []string       `json:"evidence"`
	Nodes    []detectedNode `json:"nodes"`
}

type detectedNode struct {
	Name     string         `json:"name"`
	Platform string         `json:"platform"`
	Runtime  detect.Runtime `json:"runtime"`
	Route    string         `json:"route"`
	Error    string         `json:"error,omitempty"`
}

func (a *app) detectCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "detect",
		Short:   "Show which cluster this is, the evidence, and the route to each node",
		Example: "  devload detect\n  devload detect --context kind-dev -o json",
		Args:    cobra.NoArgs,
		RunE:    func(command *cobra.Command, _ []string) error { return a.runDetect(command.Context()) },
	}
	a.registerAccess(command.Flags())
	return command
}

func (a *app) runDetect(ctx context.Context) error {
	found := &detection{Evidence: []string{}, Nodes: []detectedNode{}}
	found.Type = detect.Unknown
	a.document = found
	if err := a.needNodes(); err != nil {
		return err
	}
	s := session.New(a.options)
	defer s.Close()
	cluster, err := s.Cluster(ctx)
	if err != nil {
		return err
	}
	found.ClusterReport = loaders.ClusterReport{Type: cluster.Type, Name: cluster.Name, Context: cluster.Context}
	found.Evidence = append(found.Evidence, cluster.Evidence...)
	if err := s.Connect(ctx); err != nil {
		return err
	}
	var failures []error
	var refusal error
	for i, access := range s.Connections().Check(ctx) {
		node := cluster.Nodes[i]
		entry := detectedNode{Name: node.Name, Platform: platforms.Format(node.Platform), Runtime: node.Runtime}
		entry.Route = cmp.Or(access.Route.String(), "none")
		if access.Err != nil {
			entry.Error = access.Err.Error()
		}
		switch {
		case access.Err == nil:
		case node.Runtime == detect.KrustletRuntime:
			entry.Route = string(detect.ViaRegistry)
		case problem.CodeOf(access.Err) == problem.NotAllowed:
			entry.Route, refusal = routesOnceAllowed(node), access.Err
		default:
			failures = append(failures, fmt.Errorf("reach %s: %w", node.Name, access.Err))
		}
		found.Nodes = append(found.Nodes, entry)
	}
	a.result(found.print)
	if refusal != nil {
		a.warn("%s", refusal)
	}
	return problem.NodeFailed.Default(errors.Join(failures...))
}

func routesOnceAllowed(node detect.Node) string {
	var routes []string
	for _, route := range node.Routes {
		if !route.OnRequest && (route.Via == detect.ViaSSH || route.Via == detect.ViaPod) {
			routes = append(routes, route.String())
		}
	}
	return strings.Join(routes, " or ") + ", once allowed"
}

func (d *detection) print(to io.Writer) {
	fmt.Fprintln(to, describeCluster(d.ClusterReport))
	for _, fact := range d.Evidence {
		fmt.Fprintf(to, "  %s\n", fact)
	}
	fmt.Fprintln(to, "\nNODE\tPLATFORM\tRUNTIME\tROUTE")
	for _, node := range d.Nodes {
		fmt.Fprintf(to, "%s\t%s\t%s\t%s\n", node.Name, node.Platform, node.Runtime, node.Route)
	}
}

func describeCluster(cluster loaders.ClusterReport) string {
	text := fmt.Sprintf("%s cluster %s", cluster.Type, cluster.Name)
	if cluster.Context != "" && cluster.Context != cluster.Name {
		text += fmt.Sprintf(" (context %s)", cluster.Context)
	}
	return text
}
