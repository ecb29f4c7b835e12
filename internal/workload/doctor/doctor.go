// Package doctor explains why an image will not start. It joins what a pod asks
// for, what its node holds and what this machine has, and changes nothing.
package doctor

import (
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/driver/shell"
	"github.com/devload/devload/internal/store"
	"github.com/devload/devload/internal/workload/nodestate"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders/access"
)

// Code names a kind of finding. Codes never change.
type Code string

// The kinds of finding.
const (
	OnlyOnHost         Code = "image-only-on-host"
	OnOtherNodes       Code = "image-on-other-nodes"
	PullPolicyAlways   Code = "pull-policy-always"
	Stale              Code = "image-stale"
	NameMismatch       Code = "name-mismatch"
	StrayImportName    Code = "stray-import-name"
	PlatformMismatch   Code = "platform-mismatch"
	RegistryPlainHTTP  Code = "registry-plain-http"
	RegistryUntrusted  Code = "registry-untrusted"
	RegistryAuth       Code = "registry-auth"
	RegistryOutOfReach Code = "registry-unreachable"
	SandboxMissing     Code = "sandbox-image-missing"
	ContainerOnWasm    Code = "container-on-krustlet"
	WasmOnContainer    Code = "wasm-on-container-node"
	TolerationMissing  Code = "krustlet-toleration-missing"
	InsecureRegistry   Code = "krustlet-insecure-registry"
	GCRisk             Code = "image-gc-risk"
	NoAccess           Code = "no-access"
	NotFound           Code = "image-not-found"
	Broken             Code = "image-broken"

	DigestMismatch       Code = "digest-mismatch"
	PulledUnderOtherName Code = "image-pulled-under-other-name"
	UserRefused          Code = "image-user-refused"
	CommandCannotRun     Code = "command-cannot-run"
	NotStarted           Code = "container-not-started"
)

// Severity distinguishes a fault from a risk.
type Severity string

// The severities.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
)

// Finding is one fault and its fix.
type Finding struct {
	Code     Code     `json:"code"`
	Severity Severity `json:"severity"`
	Subject  string   `json:"subject"`
	Cause    string   `json:"cause"`
	Evidence []string `json:"evidence"`
	Fix      string   `json:"fix"` // It holds shell commands. A step that no command can do is a comment.
}

// Local is the images on this machine.
type Local interface {
	Names(yield func(image.Name) bool)
	// Find returns nil if there is no such image, or it cannot be read.
	Find(ctx context.Context, name image.Name) *image.Image
	// Failure says why an image that is among the Names cannot be read. It is nil for any other name.
	Failure(ctx context.Context, name image.Name) error
	// Matches reports whether the image of that name has the ID, or one of the content references.
	Matches(ctx context.Context, name image.Name, id string, refs ...image.Name) bool
	// Source is what `devload load` takes to read the image.
	Source(name image.Name) string
}

// Input is what there is to look at.
type Input struct {
	Cluster  *detect.Cluster
	Nodes    *access.Cluster
	API      *kube.Client // It is nil if the nodes were found through the engine.
	Local    Local
	NoEngine error // It says why Local lacks the engine's images, if it does.
	Pods     []corev1.Pod
	// OnlyPods leaves out the nodes that none of the pods is on.
	OnlyPods bool
	// AccessFlags are the flags with which the nodes were reached. The devload commands in a fix repeat them.
	AccessFlags []string
	// ViaPod says that the user asked to reach the nodes through pods, which a diagnosis otherwise never starts.
	ViaPod bool
}

type exam struct {
	Input
	nodes    map[string]nodestate.Examination
	findings []Finding
}

// Examine returns the errors, and then the warnings. Among each, those about the nodes come before those about pods.
func Examine(ctx context.Context, input Input) []Finding {
	e := &exam{Input: input, findings: []Finding{}}
	var cases []podCase
	var registries []string
	for _, pod := range e.Pods {
		for _, c := range e.casesOf(ctx, pod) {
			cases = append(cases, c)
			if c.stuckAt == gettingImage && !slices.Contains(registries, c.host()) {
				registries = append(registries, c.host())
			}
		}
	}
	e.nodes = e.examineNodes(ctx, registries)
	if e.NoEngine != nil {
		e.add(Unreachable("engine", Warning, e.NoEngine))
	}
	for _, name := range slices.Sorted(maps.Keys(e.nodes)) {
		if !e.OnlyPods || slices.ContainsFunc(e.Pods, func(pod corev1.Pod) bool { return pod.Spec.NodeName == name }) {
			e.checkNode(ctx, e.nodes[name])
		}
	}
	for _, c := range cases {
		e.checkPod(ctx, c)
	}
	return errorsFirst(e.findings)
}

func errorsFirst(findings []Finding) []Finding {
	order := []Severity{Error, Warning}
	slices.SortStableFunc(findings, func(one, other Finding) int {
		return slices.Index(order, one.Severity) - slices.Index(order, other.Severity)
	})
	return findings
}

// Unreachable turns one of devload's errors, which end with their advice, into a finding.
func Unreachable(subject string, severity Severity, err error) Finding {
	lines := strings.Split(err.Error(), "\n")
	cause, advice := lines[0], "see `devload detect`"
	if at := strings.LastIndex(cause, "; "); at >= 0 {
		cause, advice = cause[:at], cause[at+2:]
	}
	fix := "# " + advice
	if command := problem.RemedyOf(err); command != nil {
		fix = string(shell.Command(command...))
	}
	return Finding{Code: NoAccess, Severity: severity, Subject: subject, Cause: cause, Evidence: lines[1:], Fix: fix}
}

// add drops a finding that has the code, the subject and the fix of an earlier finding.
func (e *exam) add(finding Finding) {
	if finding.Severity == "" {
		finding.Severity = Error
	}
	isEmpty := func(fact string) bool { return fact == "" }
	finding.Evidence = slices.DeleteFunc(append([]string{}, finding.Evidence...), isEmpty)
	if !slices.ContainsFunc(e.findings, func(f Finding) bool {
		return f.Code == finding.Code && f.Subject == finding.Subject && f.Fix == finding.Fix
	}) {
		e.findings = append(e.findings, finding)
	}
}

func (e *exam) detected(name string) detect.Node {
	for _, node := range e.Cluster.Nodes {
		if node.Name == name {
			return node
		}
	}
	return detect.Node{}
}

func (e *exam) nodeOf(c podCase) nodestate.Examination { return e.nodes[c.pod.Spec.NodeName] }

func find(node nodestate.Examination, name string) (store.Record, bool) {
	at := slices.IndexFunc(node.Images, func(s store.Record) bool { return s.Name == name })
	if at < 0 {
		return store.Record{}, false
	}
	return node.Images[at], true
}

// isCurrent reports whether an image on a node is the one that this machine has under the name.
func (e *exam) isCurrent(ctx context.Context, name image.Name, node nodestate.Examination, id string) bool {
	var refs []image.Name
	for _, stored := range node.Images {
		if stored.ID.String() == id {
			refs = append(refs, image.Name(stored.Name))
		}
	}
	return e.Local.Matches(ctx, name, id, refs...)
}
