package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/kubelet"
	"github.com/devload/devload/internal/store"
	"github.com/devload/devload/internal/store/containerd"
	"github.com/devload/devload/internal/workload/nodestate"
	"github.com/devload/devload/pkg/image"
)

// gcMargin is how many percent below the kubelet's threshold count as near it.
const gcMargin = 5

var strayName = regexp.MustCompile(`(^|/)import-\d{4}-\d\d-\d\d@sha256:`)

func (e *exam) examineNodes(ctx context.Context, registries []string) map[string]nodestate.Examination {
	if !e.ViaPod {
		return nodestate.Examine(ctx, e.Nodes, registries)
	}
	// A listing starts the pods, and the examination then finds them connected.
	inventories := nodestate.Inventories(ctx, e.Nodes)
	nodes := nodestate.Examine(ctx, e.Nodes, registries)
	for _, inventory := range inventories {
		node, examined := nodes[inventory.Node]
		if !examined {
			continue
		}
		node.Err = cmp.Or(inventory.Err, node.Err)
		node.Shell = "" // The pod is gone by the time that a fix is run.
		nodes[inventory.Node] = node
	}
	return nodes
}

func (e *exam) checkNode(ctx context.Context, node nodestate.Examination) {
	subject := "node/" + node.Node
	if node.Err != nil {
		severity := Error
		if errors.Is(node.Err, nodestate.ErrOnlyPod) || problem.CodeOf(node.Err) == problem.NotAllowed {
			severity = Warning
		}
		finding := Unreachable(subject, severity, node.Err)
		if errors.Is(node.Err, nodestate.ErrOnlyPod) {
			finding.Fix = "# pass --via pod, and doctor starts one"
		}
		e.add(finding)
		return
	}
	e.checkSandbox(node)
	var stray []string
	var exposed []image.Name
	for _, stored := range node.Images {
		name := image.Name(stored.Name)
		switch {
		case strayName.MatchString(stored.Name):
			stray = append(stray, stored.Name)
		case stored.Ours && name.Tag() != "" && !name.IsRef() && !strings.HasPrefix(stored.Name, "sha256:"):
			if !stored.Pinned {
				exposed = append(exposed, name)
			}
			if !e.OnlyPods {
				e.checkStaleOnNode(ctx, node, stored)
			}
		}
	}
	if len(stray) > 0 {
		e.add(Finding{
			Code: StrayImportName, Severity: Warning, Subject: subject, Evidence: stray,
			Cause: "another loader left names that keep old images on the disk, " +
				"and on containerd 2.1 to 2.3 can keep containers from being created",
			Fix: onNode(node, ctr(node, containerd.Namespace, append([]string{"rm"}, stray...)...)),
		})
	}
	e.checkDisk(ctx, node, exposed)
}

func (e *exam) checkStaleOnNode(ctx context.Context, node nodestate.Examination, stored store.Record) {
	name := image.Name(stored.Name)
	here := e.Local.Find(ctx, name)
	if here == nil || stored.ID == "" || e.isCurrent(ctx, name, node, stored.ID.String()) {
		return
	}
	e.add(Finding{
		Code: Stale, Severity: Warning, Subject: "node/" + node.Node, Fix: e.load(name),
		Cause:    fmt.Sprintf("the node has another build of %s than this machine", name.Short()),
		Evidence: []string{fmt.Sprintf("the node has %.19s; this machine has %.19s", stored.ID, here.ID())},
	})
}

func (e *exam) checkSandbox(node nodestate.Examination) {
	wanted, err := image.ParseName(node.SandboxImage)
	if _, has := find(node, string(wanted)); err != nil || has {
		return
	}
	isPause := func(name image.Name) bool { return strings.HasSuffix(name.Repository(), "pause") && name.Tag() != "" }
	finding := Finding{
		Code: SandboxMissing, Subject: "node/" + node.Node,
		Cause: fmt.Sprintf("containerd starts every pod from %s, which the node lacks and may be unable to pull",
			wanted),
		Fix: e.devload("load", image.RegistryPrefix+string(wanted), "--as", string(wanted)),
	}
	for _, stored := range node.Images {
		if isPause(image.Name(stored.Name)) {
			finding.Evidence = append(finding.Evidence, "the node has "+stored.Name)
			exported := onNode(node, export(node, containerd.Namespace, stored.Name))
			finding.Fix = exported + " | " + e.devload("load", "-", "--as", string(wanted))
		}
	}
	for _, name := range slices.Sorted(e.Local.Names) {
		if isPause(name) {
			finding.Fix = e.devload("load", name.Short(), "--as", string(wanted))
		}
	}
	e.add(finding)
}

func (e *exam) checkDisk(ctx context.Context, node nodestate.Examination, exposed []image.Name) {
	if e.API == nil || len(exposed) == 0 {
		return
	}
	settings, err := kubelet.SettingsOf(ctx, e.API, node.Node)
	threshold := settings.ImageGCHighThresholdPercent
	if err != nil || threshold >= 100 || node.DiskUsed < threshold-gcMargin {
		return
	}
	finding := Finding{
		Code: GCRisk, Severity: Warning, Subject: "node/" + node.Node, Fix: e.devload("prune"),
		Cause: fmt.Sprintf("its disk is %d%% full, and from %d%% the kubelet removes images that no pod uses",
			node.DiskUsed, threshold),
	}
	for _, name := range exposed {
		finding.Evidence = append(finding.Evidence, name.Short()+" is not pinned")
		if e.Local.Find(ctx, name) != nil {
			finding.Fix += "\n" + e.load(name, "--pin", "--nodes", node.Node)
		} else {
			pin := ctr(node, containerd.Namespace, "label", string(name), containerd.Pinned)
			finding.Fix += "\n" + onNode(node, pin)
		}
	}
	e.add(finding)
}
