package loaders

import (
	"context"
	"errors"
	"strings"
	"testing"

	nodev1 "k8s.io/api/node/v1"

	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/driver/noderuntime"
	"github.com/devload/devload/pkg/image"
)

type withHandlers struct {
	*fakeRuntime
	handlers []noderuntime.Handler
}

func (w withHandlers) Handlers(context.Context) ([]noderuntime.Handler, error) {
	return w.handlers, nil
}

func TestPackagingSuitsTheRuntime(t *testing.T) {
	shim := func(name string) noderuntime.Handler {
		return noderuntime.Handler{Name: name, Type: "io.containerd." + name + ".v1"}
	}
	crun := shim("runc")
	crun.Name, crun.Options.BinaryName = "fast", "/usr/bin/crun"
	plainCrun := crun
	plainCrun.WithoutWasm = true
	module, component, spin := &image.Wasm{}, &image.Wasm{Component: true}, &image.Wasm{Spin: true}
	for _, c := range []struct {
		handler noderuntime.Handler
		binary  *image.Wasm
		format  image.WasmFormat // Empty for a refusal.
		line    string
	}{
		{crun, module, image.WasmImage, "compat-smart"},
		{crun, component, "", ""},
		{plainCrun, module, "", ""},
		{shim("wasmedge"), module, image.WasmImage, "runtimeClassName: wasmedge"},
		{shim("wasmedge"), component, "", ""},
		{shim("wasmtime"), component, image.WasmImage, "runtimeClassName: wasmtime"},
		{shim("wasmtime"), spin, "", ""},
		{shim("spin"), component, image.WasmCNCF, "command: [/module.wasm]"},
		{shim("spin"), module, "", ""},
	} {
		n := fakeLoader(newFakeRuntime()).nodes[0]
		n.runtime = withHandlers{handlers: []noderuntime.Handler{shim("runc"), c.handler}}
		format, pod, refusal, err := n.wasmNeeds(t.Context(), c.binary)
		if err != nil || format != c.format || (refusal == "") == (format == "") || !strings.Contains(pod, c.line) {
			t.Errorf("%s on %+v gives %q, %q, %q, %v", describeWasm(c.binary), c.handler, format, pod, refusal, err)
		}
	}
}

func TestRuntimeClassThatSelectsNoNodesProvesNothing(t *testing.T) {
	n := fakeLoader(newFakeRuntime()).nodes[0]
	n.Labels = map[string]string{"wasm": "yes"}
	handlers, err := n.handlers(t.Context(), []nodev1.RuntimeClass{
		{Handler: "wasmtime"},
		{Handler: "spin", Scheduling: &nodev1.Scheduling{NodeSelector: map[string]string{"wasm": "no"}}},
		{Handler: "wasmedge", Scheduling: &nodev1.Scheduling{NodeSelector: n.Labels}},
	})
	if err != nil || len(handlers) != 1 || handlers[0].Name != "wasmedge" {
		t.Errorf("got %+v, %v", handlers, err)
	}
}

func TestUnreadableRuntimeClassIsNotAnAbsentOne(t *testing.T) {
	l, unreachable := fakeLoader(newFakeRuntime()), errors.New("no API server")
	l.cluster.Context, l.options.Wasm.RuntimeClass = "lab", "wasmtime"
	l.host = &host{api: func() (*kube.Client, error) { return nil, unreachable }}
	if _, _, _, err := l.nodes[0].wasmNeeds(t.Context(), &image.Wasm{}); !errors.Is(err, unreachable) {
		t.Errorf("got %v", err)
	}
}
