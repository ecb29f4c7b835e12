package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/devload/devload/internal/session"
	"github.com/devload/devload/pkg/loaders"
)

// showResult prints what was built and loaded.
func (c *console) showResult(result session.Result) {
	if result.PassedOver != nil {
		c.extra["passedOver"] = result.PassedOver
	}
	if result.Report == nil {
		return
	}
	c.result(func(to io.Writer) {
		for _, each := range result.Builds {
			fmt.Fprintf(to, "Built %s in %s (%.19s)", each.Name.Short(), formatDuration(each.Took), each.ID)
			if each.Patched != nil {
				fmt.Fprintf(to, ", as a patch build of %s", count(*each.Patched, "file"))
			}
			if len(each.Warm()) > 0 {
				fmt.Fprintf(to, ", as a warm build for %s", strings.Join(each.Warm(), ", "))
			}
			fmt.Fprintln(to)
		}
	})
	if result.Loaded {
		c.showReport(result.Report, result.LoadTook)
		return
	}
	c.document = map[string][]loaders.ImageReport{"images": result.Report.Images}
	for _, each := range result.Report.Images {
		c.ref(each.Ref)
	}
}

func (c *console) showReport(report *loaders.Report, took time.Duration) {
	c.document = report
	for _, each := range report.Images {
		// Only a reference that pods can use is printed. That includes a load that has lost its tag to another load.
		// A dry run prints the references that a real load would.
		if each.Usable() || slices.ContainsFunc(each.Nodes, wouldLoad) {
			c.ref(each.Ref)
		}
	}
	c.result(func(to io.Writer) {
		var sent int64
		for _, each := range report.Images {
			if each.Source == "" {
				fmt.Fprintln(to, each.Name.Short())
			} else {
				fmt.Fprintf(to, "%s, in the registry as %s\n", each.Source.Short(), each.Name.Short())
			}
			usable := false
			sent += session.BytesSent(each)
			for _, node := range each.Nodes {
				printNode(to, node)
				usable = usable || node.RefUsable
			}
			if usable {
				fmt.Fprintf(to, "  pods can name it %s\n", each.Ref.Short())
				printPodLines(to, each.Nodes)
			}
		}
		fmt.Fprintf(to, "Sent %s to %s in %s\n",
			formatSize(sent), describeCluster(report.Cluster), formatDuration(took))
	})
}

func printNode(to io.Writer, node loaders.NodeReport) {
	fmt.Fprintf(to, "  %s\t%s\t%s\n", node.Name, node.Status, describeOutcome(node))
	if node.RefUsable && node.Reason != "" {
		fmt.Fprintf(to, "  \t\t%s\n", node.Reason)
	}
}

// wouldLoad is true if only a dry run has skipped the node, and false if the image does not suit it.
func wouldLoad(node loaders.NodeReport) bool { return node.Status == loaders.Skipped && node.ID != "" }

func printPodLines(to io.Writer, nodes []loaders.NodeReport) {
	var needs []string
	where := map[string][]string{}
	for _, node := range nodes {
		if node.Pod != "" && node.RefUsable {
			where[node.Pod] = append(where[node.Pod], node.Name)
			if len(where[node.Pod]) == 1 {
				needs = append(needs, node.Pod)
			}
		}
	}
	for _, lines := range needs {
		fmt.Fprintf(to, "  on %s, a pod needs:\n    %s\n",
			strings.Join(where[lines], ", "), strings.ReplaceAll(lines, "\n", "\n    "))
	}
}

func describeOutcome(node loaders.NodeReport) string {
	there := count(node.LayersPresent, "layer") + " already there"
	switch {
	case node.Status == loaders.Failed:
		return "see below"
	case wouldLoad(node):
		return fmt.Sprintf("%s: would send %s; %s", node.Reason, formatSize(node.BytesToSend), there)
	case node.Status == loaders.Skipped:
		return node.Reason
	case node.LayersCopied > 0 && node.LayersPatched+node.LayersSent == 0:
		return fmt.Sprintf("copied %s; %d already there", count(node.LayersCopied, "layer"), node.LayersPresent)
	case node.LayersCopied > 0:
		copied := count(node.LayersCopied, "layer")
		node.LayersCopied = 0
		return fmt.Sprintf("copied %s; %s", copied, describeOutcome(node))
	case node.LayersPatched > 0 && node.LayersSent > 0:
		return fmt.Sprintf("%s as a delta and %s sent, %s; %d already there", count(node.FilesPatched, "file"),
			count(node.LayersSent, "layer"), formatSize(node.BytesSent), node.LayersPresent)
	case node.LayersPatched > 0:
		return fmt.Sprintf("%s as a delta, %s; %s",
			count(node.FilesPatched, "file"), formatSize(node.BytesSent), there)
	case node.LayersSent == 0:
		return "nothing sent; " + there
	}
	return fmt.Sprintf("sent %s, %s; %d already there",
		count(node.LayersSent, "layer"), formatSize(node.BytesSent), node.LayersPresent)
}
