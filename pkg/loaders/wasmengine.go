package loaders

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/devload/devload/internal/store"
	"github.com/devload/devload/pkg/image"
)

// wasmEngine is what runs wasm behind a handler.
type wasmEngine string

const (
	noWasmEngine   wasmEngine = ""
	engineWasmtime wasmEngine = "wasmtime"
	engineSpin     wasmEngine = "spin"
	engineCrun     wasmEngine = "crun"
	engineRunwasi  wasmEngine = "wasm" // Any other shim.
)

func engineOf(handler store.Handler) wasmEngine {
	if handler.WithoutWasm {
		return noWasmEngine
	}
	names := handler.Type + " " + path.Base(handler.Binary)
	if handler.Type == "" {
		names = handler.Name // The API server knows no more of a handler.
	}
	for _, engine := range []wasmEngine{engineSpin, engineWasmtime, engineCrun, engineRunwasi} {
		if strings.Contains(names, string(engine)) {
			return engine
		}
	}
	return noWasmEngine
}

func (e wasmEngine) runs(binary *image.Wasm) bool {
	switch {
	case binary.Spin:
		return e == engineSpin
	case binary.Component:
		return e == engineSpin || e == engineWasmtime
	}
	return e != noWasmEngine && e != engineSpin
}

func (e wasmEngine) format() image.WasmFormat {
	if e == engineSpin {
		return image.WasmCNCF
	}
	return image.WasmImage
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

// podLines is the YAML that a pod needs to run wasm through a handler.
func podLines(handler store.Handler, class string, format image.WasmFormat) string {
	lines := []string{"runtimeClassName: " + class}
	if class == "" {
		lines[0] = fmt.Sprintf("runtimeClassName: %s  # Create it: "+
			"{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: %[1]s}, handler: %[1]s}", handler.Name)
	}
	if format != image.WasmImage {
		lines = append(lines, "command: ["+image.WasmEntrypoint+"]  # In the container.")
	}
	if engineOf(handler) == engineCrun {
		lines = append(lines, "annotations: {"+crunAnnotation(handler)+"}  # In the metadata.")
	}
	return strings.Join(lines, "\n")
}

// crunAnnotation has the "smart" form, which leaves the pod's pause container to run natively.
func crunAnnotation(handler store.Handler) string {
	passesOn := func(key string) bool { return strings.HasPrefix(key, "run.oci.") }
	if slices.ContainsFunc(handler.PodAnnotations, passesOn) {
		return "run.oci.handler: wasm-smart"
	}
	return "module.wasm.image/variant: compat-smart"
}

const krustletPod = `nodeSelector: {kubernetes.io/arch: wasm32-wasi}
tolerations:
  - {key: kubernetes.io/arch, operator: Equal, value: wasm32-wasi, effect: NoSchedule}
  - {key: kubernetes.io/arch, operator: Equal, value: wasm32-wasi, effect: NoExecute}`

func krustletPackaging(binary *image.Wasm) packaging {
	if binary.Component || binary.Spin {
		const format = "krustlet runs only core modules, and this is %s; build it for wasip1"
		return packaging{refusal: fmt.Sprintf(format, describeWasm(binary))}
	}
	return packaging{format: image.WasmKrustlet, pod: krustletPod}
}
