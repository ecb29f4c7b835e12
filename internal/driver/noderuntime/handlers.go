package noderuntime

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strings"

	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	reach "github.com/devload/devload/internal/driver/shell"
)

// Handler is one of the low-level runtimes that a RuntimeClass can choose.
type Handler struct {
	Name           string
	Type           string   `json:"runtimeType" toml:"runtime_type"`
	PodAnnotations []string `json:"PodAnnotations" toml:"pod_annotations"`
	Options        struct{ BinaryName string }
	// WithoutWasm marks a crun that says it was built with no wasm engine.
	WithoutWasm bool `json:"-" toml:"-"`
}

// HandlerLister is a Runtime that can tell its handlers.
type HandlerLister interface {
	Handlers(ctx context.Context) ([]Handler, error)
}

func (s criSettings) handlers(version func(program string) []byte) (handlers []Handler) {
	for _, name := range slices.Sorted(maps.Keys(s.Containerd.Runtimes)) {
		handler := s.Containerd.Runtimes[name]
		if handler.Name = name; strings.Contains(path.Base(handler.Options.BinaryName), "crun") {
			said := version(handler.Options.BinaryName)
			handler.WithoutWasm = bytes.HasPrefix(said, []byte("crun version")) && !bytes.Contains(said, []byte("+WASM"))
		}
		handlers = append(handlers, handler)
	}
	return handlers
}

// Handlers implements HandlerLister.
func (c *Ctr) Handlers(ctx context.Context) ([]Handler, error) {
	settings, err := c.criSettings(ctx)
	return settings.handlers(func(program string) []byte { return versionBehind(ctx, c.shell, program) }), err
}

func versionBehind(ctx context.Context, shell Shell, program string) []byte {
	said, _ := shell.Run(ctx, reach.Command(program, "--version")) // Silence is no evidence.
	return said
}

func (c *Ctr) criSettings(ctx context.Context) (criSettings, error) {
	if c.crictlWords != nil {
		var info struct{ Config criSettings }
		said, err := c.run(ctx, "ask CRI for its settings", c.crictl("info"))
		if err == nil {
			err = json.Unmarshal(said, &info)
		}
		return info.Config, err
	}
	file, err := c.settings(ctx)
	return file.runtimes(), err
}

// Handlers implements HandlerLister.
func (s *Socket) Handlers(ctx context.Context) ([]Handler, error) {
	var settings criSettings
	err := s.call(ctx, "ask CRI for its settings", func(ctx context.Context, api *api) error {
		status, err := api.criRuntime.Status(ctx, &cri.StatusRequest{Verbose: true})
		if err != nil {
			return err
		}
		return json.Unmarshal([]byte(cmp.Or(status.GetInfo()["config"], "{}")), &settings)
	})
	return settings.handlers(func(program string) []byte { return s.versionOf(ctx, program) }), err
}
