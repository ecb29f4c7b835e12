package loaders

import (
	"strings"
	"testing"

	nodev1 "k8s.io/api/node/v1"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/store"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders/access"
)

func TestPackagingSuitsTheRuntime(t *testing.T) {
	shim := func(name string) store.Handler {
		return store.Handler{Name: name, Type: "io.containerd." + name + ".v1"}
	}
	crun := shim("runc")
	crun.Name, crun.Binary = "fast", "/usr/bin/crun"
	plainCrun := crun
	plainCrun.WithoutWasm = true
	module, component, spin := &image.Wasm{}, &image.Wasm{Component: true}, &image.Wasm{Spin: true}
	for _, c := range []struct {
		handler store.Handler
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
		got, err := packagingFor(c.binary, []store.Handler{shim("runc"), c.handler}, nil, access.Wasm{})
		isRefused := got.refusal != ""
		if err != nil || got.format != c.format || isRefused != (c.format == "") || !strings.Contains(got.pod, c.line) {
			t.Errorf("%s on %+v gives %+v, %v", describeWasm(c.binary), c.handler, got, err)
		}
	}
}

func TestRuntimeClassThatSelectsNoNodesProvesNothing(t *testing.T) {
	node := detect.Node{Labels: map[string]string{"wasm": "yes"}}
	handlers := advertisedHandlers(node, []nodev1.RuntimeClass{
		{Handler: "wasmtime"},
		{Handler: "spin", Scheduling: &nodev1.Scheduling{NodeSelector: map[string]string{"wasm": "no"}}},
		{Handler: "wasmedge", Scheduling: &nodev1.Scheduling{NodeSelector: node.Labels}},
	}, "")
	if len(handlers) != 1 || handlers[0].Name != "wasmedge" {
		t.Errorf("got %+v", handlers)
	}
}

func TestUnreadableRuntimeClassIsNotAnAbsentOne(t *testing.T) {
	detected := &detect.Cluster{Kubeconfig: t.TempDir() + "/absent", Context: "lab", Nodes: []detect.Node{{Name: "a"}}}
	options := Options{Options: access.Options{Wasm: access.Wasm{RuntimeClass: "wasmtime"}}}
	loader, err := Connect(t.Context(), detected, options)
	if err != nil {
		t.Fatal(err)
	}
	defer loader.Close()
	wasm := &target{node: loader.cluster.Nodes[0], variant: &image.Variant{Wasm: &image.Wasm{}}}
	loader.packageWasm(t.Context(), wasm, nil)
	if problem.CodeOf(wasm.err) != problem.Config || !strings.Contains(wasm.err.Error(), "read the kubeconfig") {
		t.Errorf("got %v", wasm.err)
	}
}
