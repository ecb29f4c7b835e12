package rollout

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/workload"
	"github.com/devload/devload/internal/workload/spelling"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders"
)

// searchTimeout bounds the requests that only serve for advice.
const searchTimeout = 10 * time.Second

// NoWorkload explains a plan that has no Rollouts.
func (p Plan) NoWorkload(ctx context.Context) error {
	if p.contents.Forbidden != nil && len(p.contents.Workloads) == 0 {
		return fmt.Errorf("list the workloads: %w", p.contents.Forbidden)
	}
	ctx, cancel := context.WithTimeout(event.Drop(ctx, event.Waiting), searchTimeout)
	defer cancel()
	var names []string
	for _, each := range p.images {
		if p.options.includes(each) {
			names = append(names, each.OwnName().Short())
		}
	}
	where := "any namespace"
	if p.options.Namespace != "" {
		where = "namespace " + p.options.Namespace
	}
	if advice := p.adviceOnBystanders(ctx); advice != "" {
		return problem.NoWorkload.Errorf("there is nothing in %s that devload can roll out:\n%s", where, advice)
	}
	return problem.NoWorkload.Errorf("no Deployment, StatefulSet or DaemonSet in %s uses %s, nor a CronJob or pod; %s",
		where, strings.Join(names, " or "), p.advice(ctx))
}

var quotedWord = regexp.MustCompile(`"([^"\s]+)"`)

func (p Plan) adviceOnBystanders(ctx context.Context) string {
	var lines []string
	for _, each := range p.bystanders(ctx) {
		lines = append(lines, each.advice)
	}
	if len(lines) > 0 {
		return strings.Join(lines, "\n")
	}
	// A custom resource may have no pods now. Its fields are unknown, so any text in it may be the image.
	kinds, _ := p.api.CustomKinds(ctx) // What cannot be read only makes the advice less exact.
	objects, _ := p.api.Objects(ctx, p.options.Namespace, kinds)
	for _, object := range objects {
		var fields struct{ Spec json.RawMessage }
		_ = json.Unmarshal(object.JSON, &fields) // It has been decoded before.
		for _, match := range quotedWord.FindAllSubmatch(fields.Spec, -1) {
			word := string(match[1])
			meant := p.options.meantBy(parsed(word), "", p.images)
			if len(meant) > 0 && p.options.includes(meant[0]) && strings.ContainsAny(word, ":/") {
				lines = append(lines, adviceOnCustom(object.String(), meant[0]))
			}
		}
	}
	return strings.Join(slices.Compact(lines), "\n")
}

// advice gives the likeliest reason why nothing uses the images.
func (p Plan) advice(ctx context.Context) string {
	everywhere, _ := workload.List(ctx, p.api, "") // After a failure, the advice is only less exact.
	var namespaces []string
	for _, r := range NewPlan(p.api, everywhere, p.images, p.options).Rollouts {
		namespaces = append(namespaces, r.Workload.Namespace)
	}
	if len(namespaces) > 0 {
		return "these namespaces have one, so pass -n or -A: " +
			strings.Join(slices.Compact(slices.Sorted(slices.Values(namespaces))), ", ")
	}
	workloads := slices.Concat(p.contents.Workloads, barePods(p.contents.Pods))
	for _, w := range workloads {
		if advice := p.adviceOnNearMiss(w); advice != "" {
			return advice
		}
	}
	if p.options.Namespace != "" {
		if _, err := kube.Namespaces.Get(ctx, p.api, "", p.options.Namespace); apierrors.IsNotFound(err) {
			return "that namespace does not exist, so apply your manifests, or choose with -n"
		}
	}
	if others := imagesOf(workloads); len(others) > 0 {
		return "those there use " + strings.Join(others, ", ") +
			", so give the image one of these names, or deploy a workload that uses it"
	}
	return "apply your manifests first"
}

func (p Plan) adviceOnNearMiss(w workload.Workload) string {
	switch {
	case len(Options{ByTag: p.options.ByTag, only: p.options.only}.usesOf(w, p.images)) > 0:
		return w.String() +
			" names another tag of it, which a restart would keep; use plain --rollout"
	case len(Options{only: p.options.only}.usesOf(w, p.images)) > 0:
		return w.String() + " names another tag of it, which may be another program; give the image that tag"
	}
	if len(Options{}.usesOf(w, p.images)) > 0 {
		return "" // It has another of the images, so its name is no typo.
	}
	for _, each := range p.images {
		if advice := adviceOnSpelling(w, each); advice != "" && p.options.includes(each) {
			return advice
		}
	}
	return ""
}

func adviceOnSpelling(w workload.Workload, report loaders.ImageReport) string {
	for _, field := range workload.ImageFields(w.Spec.Template.Spec) {
		if named := parsed(field.Image); named != "" && isNear(named, report.OwnName()) {
			return fmt.Sprintf("did you mean %s, which %s names? Use one name in both places", named.Short(), w)
		}
	}
	return ""
}

// isNear reports whether two repositories differ only by their registry and folders, or by a typo.
func isNear(a, b image.Name) bool {
	last := func(name image.Name) image.Name { return parsed(path.Base(name.Repository())) }
	return spelling.Closest(last(a), []image.Name{last(b)}) != ""
}

// imagesOf lists the first few of the images that the user's workloads name.
func imagesOf(workloads []workload.Workload) (names []string) {
	const most = 5
	for _, w := range workloads {
		for _, field := range workload.ImageFields(w.Spec.Template.Spec) {
			if w.Namespace != metav1.NamespaceSystem && len(names) < most && !slices.Contains(names, field.Image) {
				names = append(names, field.Image)
			}
		}
	}
	return names
}
