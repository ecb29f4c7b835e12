package loaders

import (
	"context"
	"fmt"
	"strings"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/testkit/imagetest"
	"github.com/devload/devload/internal/testkit/kubetest"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders/access"
)

func TestKrustletGetsItsOwnRepositoryOnlyBesideOtherNodes(t *testing.T) {
	cluster := kubetest.Start(t)
	module := imagetest.Save(t, []byte("\x00asm\x01\x00\x00\x00"))
	sources := []image.Source{{From: module, As: "one:dev"}, {From: module, As: "two:dev"}}
	modules, err := image.Open(t.Context(), image.Options{}, sources...)
	if err != nil {
		t.Fatal(err)
	}
	defer modules.Close()
	linux := ocispec.Platform{OS: "linux", Architecture: "amd64"}
	detected := &detect.Cluster{Kubeconfig: cluster.Kubeconfig, Context: cluster.Client(t).Context}
	detected.Nodes = []detect.Node{
		{Name: "krustlet", Runtime: detect.KrustletRuntime},
		{Name: "shim", Runtime: detect.Containerd, Platform: linux, Handlers: []string{"wasmtime"}},
		{Name: "plain", Runtime: detect.Containerd, Platform: linux},
	}
	for nodes, want := range map[string]string{
		"krustlet":       "krustlet=one:dev krustlet=two:dev",
		"shim":           "shim=one:dev shim=two:dev",
		"krustlet plain": "krustlet=one:dev krustlet=two:dev",
		"krustlet shim":  "krustlet=one-krustlet:dev krustlet=two-krustlet:dev shim=one:dev shim=two:dev",
	} {
		report, err := Load(t.Context(), detected, modules.Images, Options{
			Options: access.Options{
				Nodes: strings.Fields(nodes), Via: detect.ViaRegistry,
				Allowed: func(context.Context, *detect.Cluster) bool { return true },
			},
			Registry: Registry{Push: cluster.Registry.Host},
			DryRun:   true,
		})
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, each := range report.Images {
			name := strings.TrimPrefix(string(each.Name), cluster.Registry.Host+"/")
			for _, node := range each.Nodes {
				if node.ID != "" { // A node that cannot run wasm has none.
					got = append(got, fmt.Sprintf("%s=%s", node.Name, name))
				}
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("on %s, got %v, want %s", nodes, got, want)
		}
	}
}
