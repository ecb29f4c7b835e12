package loaders

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/store"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders/access"
)

// packaging is how a node takes a wasm binary.
type packaging struct {
	format  image.WasmFormat
	pod     string // The lines of YAML that a pod needs there.
	refusal string // Why the node cannot run the binary, if it cannot.
}

// needsPackaging reports whether the target is wasm that has yet to get the packaging that its node runs.
func (t *target) needsPackaging() bool { return !t.isDone() && t.report.ID == "" }

// packageWasm readies a wasm target for its node, or skips or fails it. from is the node's
// store, which knows its runtime handlers best. If from is nil, the API server's list of handlers is used.
func (l *Loader) packageWasm(ctx context.Context, t *target, from store.Store) {
	if !t.needsPackaging() {
		return
	}
	chosen, err := l.choosePackaging(ctx, t, from)
	if err != nil {
		t.fail(err)
		return
	}
	if chosen.refusal != "" {
		t.skip(chosen.refusal)
		return
	}
	packaged, err := t.variant.Wasm.Package(ctx, chosen.format, t.node.Platform)
	if err != nil {
		t.fail(err)
		return
	}
	id := packaged.ID
	if t.isOnKrustlet() {
		// A binary inside a container image shows that it is a component only when it is taken out.
		if packaged.Wasm.Component {
			t.skip(krustletPackaging(packaged.Wasm).refusal)
			return
		}
		id = packaged.Blobs[0] // Krustlet keeps nothing but the module.
	}
	t.variant, t.report.ID = packaged, id
	t.report.Pod = chosen.pod
}

func (l *Loader) choosePackaging(ctx context.Context, t *target, from store.Store) (packaging, error) {
	options := l.options.Wasm
	if t.isOnKrustlet() {
		return krustletPackaging(t.variant.Wasm), nil
	}
	classes, err := runtimeClasses(ctx, l.cluster)
	// Where no class is asked for, the node's own handlers are enough to decide.
	if err != nil && options.RuntimeClass != "" {
		return packaging{}, fmt.Errorf("look for RuntimeClass %q: %w", options.RuntimeClass, err)
	}
	handlers, err := t.handlers(ctx, from, classes, options.RuntimeClass)
	if err != nil {
		return packaging{}, err
	}
	return packagingFor(t.variant.Wasm, handlers, classes, options)
}

func runtimeClasses(ctx context.Context, cluster *access.Cluster) ([]nodev1.RuntimeClass, error) {
	if cluster.Detected.Context == "" {
		return nil, problem.Usage.Errorf(
			"that needs the API server, which --cluster does without; use --context")
	}
	api, err := cluster.Clients.API()
	if err != nil {
		return nil, err
	}
	return kube.RuntimeClasses.List(ctx, api, "", kube.Selector{})
}

func (t *target) handlers(
	ctx context.Context, from store.Store, classes []nodev1.RuntimeClass, askedFor string,
) ([]store.Handler, error) {
	lister, canList := from.(store.HandlerLister)
	if !canList {
		return advertisedHandlers(t.node.Node, classes, askedFor), nil
	}
	ctx, watch := t.node.Watch(ctx)
	defer watch.Stop()
	return lister.Handlers(ctx)
}

// advertisedHandlers returns the handlers that the API server knows of: the node's own list, or else the handlers of
// the classes that select the node.
func advertisedHandlers(node detect.Node, classes []nodev1.RuntimeClass, askedFor string) []store.Handler {
	var handlers []store.Handler
	for _, name := range node.Handlers {
		handlers = append(handlers, store.Handler{Name: name})
	}
	if len(handlers) > 0 {
		return handlers
	}
	for _, class := range classes {
		// A class with no node selector proves nothing: k3s has several, with or without their shims.
		applies := askedFor != "" && class.Name == askedFor
		if class.Scheduling != nil {
			applies = labels.SelectorFromSet(class.Scheduling.NodeSelector).Matches(labels.Set(node.Labels))
		}
		if applies {
			handlers = append(handlers, store.Handler{Name: class.Handler})
		}
	}
	return handlers
}

// packagingFor takes a handler that runs the binary, and prefers one that has a RuntimeClass.
func packagingFor(
	binary *image.Wasm, handlers []store.Handler, classes []nodev1.RuntimeClass, options access.Wasm,
) (packaging, error) {
	if options.RuntimeClass != "" {
		at := slices.IndexFunc(classes, func(c nodev1.RuntimeClass) bool { return c.Name == options.RuntimeClass })
		if at < 0 {
			return packaging{}, problem.Usage.Errorf(
				"the cluster has no RuntimeClass %q; see `kubectl get runtimeclasses`", options.RuntimeClass)
		}
		classes = classes[at : at+1]
	}
	var withClass, withoutClass []store.Handler
	for _, handler := range handlers {
		switch {
		case !engineOf(handler).runs(binary):
		case classOf(handler, classes) != "":
			withClass = append(withClass, handler)
		case options.RuntimeClass == "":
			withoutClass = append(withoutClass, handler)
		}
	}
	suitable := slices.Concat(withClass, withoutClass)
	if len(suitable) == 0 && options.Format != "" {
		return packaging{format: options.Format}, nil
	}
	if len(suitable) == 0 {
		return packaging{refusal: fmt.Sprintf("it has no wasm runtime for %s; install one, name it with "+
			"--runtime-class, or insist with --wasm-format", describeWasm(binary))}, nil
	}
	handler := suitable[0]
	format := cmp.Or(options.Format, engineOf(handler).format())
	return packaging{format: format, pod: podLines(handler, classOf(handler, classes), format)}, nil
}

func classOf(handler store.Handler, classes []nodev1.RuntimeClass) string {
	for _, class := range classes {
		if class.Handler == handler.Name {
			return class.Name
		}
	}
	return ""
}
