package loaders

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/driver/noderuntime"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/image"
)

// Wasm has the settings for WebAssembly images.
type Wasm struct {
	RuntimeClass string // Picks among a node's wasm runtimes.
	// Format replaces the packaging that suits the node, and loads nodes that have no wasm runtime too.
	Format          image.WasmFormat
	KrustletDataDir string // Empty means where krustlet's variable or file says, or its default.
}

// wasmEngine is what runs wasm behind a handler.
type wasmEngine string

const (
	engineWasmtime wasmEngine = "wasmtime"
	engineSpin     wasmEngine = "spin"
	engineCrun     wasmEngine = "crun"
	engineRunwasi  wasmEngine = "wasm" // Any other shim.
)

func engineOf(handler noderuntime.Handler) wasmEngine {
	marks := handler.Type + " " + path.Base(handler.Options.BinaryName)
	if handler.Type == "" {
		marks = handler.Name // All that the API server knows.
	}
	for _, engine := range []wasmEngine{engineSpin, engineWasmtime, engineCrun, engineRunwasi} {
		if strings.Contains(marks, string(engine)) && !handler.WithoutWasm {
			return engine
		}
	}
	return ""
}

func (e wasmEngine) runs(binary *image.Wasm) bool {
	switch {
	case binary.Spin:
		return e == engineSpin
	case binary.Component:
		return e == engineSpin || e == engineWasmtime
	}
	return e != "" && e != engineSpin
}

func describeWasm(binary *image.Wasm) string {
	switch {
	case binary.Spin:
		return "a Spin application"
	case binary.Component:
		return "a wasm component"
	}
	return "a wasm module"
}

// packageWasm gives an item the packaging that its node runs, or settles it.
func (n *node) packageWasm(ctx context.Context, it *item) {
	if it.variant.Wasm == nil || it.id != "" {
		return
	}
	format, pod, refusal, err := n.wasmNeeds(ctx, it.variant.Wasm)
	var packaged *image.Variant
	if err == nil && refusal == "" {
		packaged, err = it.variant.Wasm.Package(ctx, format, n.Platform)
	}
	if err == nil && refusal == "" && n.Runtime == detect.KrustletRuntime && packaged.Wasm.Component {
		refusal = krustletRefusal(packaged.Wasm) // An ordinary image tells only now.
	}
	switch {
	case err != nil:
		it.report.fail(err)
	case refusal != "":
		it.report.Status, it.report.Reason = Skipped, refusal
	default:
		it.take(packaged)
		if it.report.Pod = pod; n.Runtime == detect.KrustletRuntime {
			it.id, it.report.ID = packaged.Blobs[0], packaged.Blobs[0]
		}
	}
}

func krustletRefusal(binary *image.Wasm) string {
	return fmt.Sprintf("krustlet runs only core modules, and this is %s; build it for wasip1", describeWasm(binary))
}

func (n *node) wasmNeeds(ctx context.Context, binary *image.Wasm) (format image.WasmFormat, pod, refusal string, err error) {
	options := n.loader.options.Wasm
	if n.Runtime == detect.KrustletRuntime {
		if binary.Component || binary.Spin {
			refusal = krustletRefusal(binary)
		}
		return image.WasmKrustlet, krustletPod, refusal, nil
	}
	classes, err := n.loader.runtimeClasses(ctx)
	if err != nil && options.RuntimeClass != "" { // Otherwise the node's own handlers still tell.
		return "", "", "", fmt.Errorf("look for RuntimeClass %q: %w", options.RuntimeClass, err)
	}
	handlers, err := n.handlers(ctx, classes)
	if err != nil {
		return "", "", "", err
	}
	classOf := func(handler noderuntime.Handler) string {
		for _, class := range classes {
			if class.Handler == handler.Name && cmp.Or(options.RuntimeClass, class.Name) == class.Name {
				return class.Name
			}
		}
		return ""
	}
	if options.RuntimeClass != "" {
		if !slices.ContainsFunc(classes, func(c nodev1.RuntimeClass) bool { return c.Name == options.RuntimeClass }) {
			return "", "", "", problem.Usage.Errorf("the cluster has no RuntimeClass %q; see `kubectl get runtimeclasses`", options.RuntimeClass)
		}
		handlers = slices.DeleteFunc(handlers, func(h noderuntime.Handler) bool { return classOf(h) == "" })
	}
	handlers = slices.DeleteFunc(handlers, func(h noderuntime.Handler) bool { return !engineOf(h).runs(binary) })
	if len(handlers) == 0 {
		if options.Format == "" {
			refusal = fmt.Sprintf("it has no wasm runtime for %s; install one, name it with --runtime-class, or insist with --wasm-format", describeWasm(binary))
		}
		return options.Format, "", refusal, nil
	}
	chosen := handlers[max(0, slices.IndexFunc(handlers, func(h noderuntime.Handler) bool { return classOf(h) != "" }))]
	if format = image.WasmImage; engineOf(chosen) == engineSpin {
		format = image.WasmCNCF
	}
	format = cmp.Or(options.Format, format)
	return format, podLines(chosen, classOf(chosen), format), "", nil
}

func podLines(handler noderuntime.Handler, class string, format image.WasmFormat) string {
	lines := []string{"runtimeClassName: " + cmp.Or(class, handler.Name)}
	if class == "" {
		lines[0] += fmt.Sprintf("  # Create it: {apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: %s}, handler: %[1]s}", handler.Name)
	}
	if format != image.WasmImage {
		lines = append(lines, "command: ["+image.WasmEntrypoint+"]  # In the container.")
	}
	if engineOf(handler) == engineCrun {
		// The smart forms leave the pod's pause container to run natively.
		annotation := "module.wasm.image/variant: compat-smart"
		if slices.ContainsFunc(handler.PodAnnotations, func(key string) bool { return strings.HasPrefix(key, "run.oci.") }) {
			annotation = "run.oci.handler: wasm-smart"
		}
		lines = append(lines, "annotations: {"+annotation+"}  # In the metadata.")
	}
	return strings.Join(lines, "\n")
}

func (l *Loader) runtimeClasses(ctx context.Context) ([]nodev1.RuntimeClass, error) {
	if l.cluster.Context == "" {
		return nil, problem.Usage.Errorf("that needs the API server, which --cluster does without; use --context")
	}
	api, err := l.host.api()
	if err != nil {
		return nil, err
	}
	return kube.RuntimeClasses.List(ctx, api, "", kube.Selector{})
}

// handlers asks the runtime, and where that is out of reach, believes the API server.
func (n *node) handlers(ctx context.Context, classes []nodev1.RuntimeClass) ([]noderuntime.Handler, error) {
	if lister, ok := n.runtime.(noderuntime.HandlerLister); ok {
		ctx, watch := n.loader.watch(ctx)
		defer watch.stop()
		return lister.Handlers(ctx)
	}
	var handlers []noderuntime.Handler
	for _, name := range n.Handlers {
		handlers = append(handlers, noderuntime.Handler{Name: name})
	}
	for _, class := range classes {
		// A class that selects no nodes proves nothing: k3s has several, with or without their shims.
		selected := class.Scheduling != nil && labels.SelectorFromSet(class.Scheduling.NodeSelector).Matches(labels.Set(n.Labels))
		if len(n.Handlers) == 0 && (selected || class.Scheduling == nil && class.Name != "" && class.Name == n.loader.options.Wasm.RuntimeClass) {
			handlers = append(handlers, noderuntime.Handler{Name: class.Handler})
		}
	}
	return handlers, nil
}
