package containerd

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

	"github.com/devload/devload/internal/driver/shell"
	"github.com/devload/devload/internal/store"
)

// runtimeSettings is one handler, as CRI's status and containerd's file give it.
type runtimeSettings struct {
	Type           string   `json:"runtimeType"    toml:"runtime_type"`
	PodAnnotations []string `json:"PodAnnotations" toml:"pod_annotations"`
	Snapshotter    string
	Options        struct{ BinaryName string }
}

// handlers asks each crun for its version, since only that shows whether it was built with a wasm engine.
// A crun that does not answer is assumed to have an engine.
func (s criSettings) handlers(versionOf func(program string) []byte) []store.Handler {
	var handlers []store.Handler
	for _, name := range slices.Sorted(maps.Keys(s.Containerd.Runtimes)) {
		runtime := s.Containerd.Runtimes[name]
		handler := store.Handler{
			Name: name, Type: runtime.Type, Binary: runtime.Options.BinaryName, PodAnnotations: runtime.PodAnnotations,
		}
		if strings.Contains(path.Base(handler.Binary), "crun") {
			said := versionOf(handler.Binary)
			handler.WithoutWasm = bytes.HasPrefix(said, []byte("crun version")) &&
				!bytes.Contains(said, []byte("+WASM"))
		}
		handlers = append(handlers, handler)
	}
	return handlers
}

func versionBehind(ctx context.Context, sh shell.Runner, program string) []byte {
	said, _ := sh.Run(ctx, shell.Command(program, "--version")) // A failure leaves the version unknown.
	return said
}

// Handlers implements store.HandlerLister.
func (a *API) Handlers(ctx context.Context) ([]store.Handler, error) {
	settings, err := a.criSettings(ctx)
	return settings.handlers(func(program string) []byte { return a.versionOf(ctx, program) }), err
}

func (a *API) criSettings(ctx context.Context) (settings criSettings, err error) {
	err = a.call(ctx, settingsStep, func(ctx context.Context, c *connection) error {
		status, err := c.criRuntime.Status(ctx, &cri.StatusRequest{Verbose: true})
		if err != nil {
			return err
		}
		return json.Unmarshal([]byte(cmp.Or(status.GetInfo()["config"], "{}")), &settings)
	})
	return settings, err
}

// Handlers implements store.HandlerLister.
func (c *Ctr) Handlers(ctx context.Context) ([]store.Handler, error) {
	settings, err := c.criSettings(ctx)
	return settings.handlers(func(program string) []byte { return versionBehind(ctx, c.shell, program) }), err
}

func (c *Ctr) criSettings(ctx context.Context) (criSettings, error) {
	if c.crictl == nil {
		file, err := c.settings(ctx)
		return file.runtimes(), err
	}
	said, err := c.run(ctx, settingsStep, c.crictl.Script("info"))
	if err != nil {
		return criSettings{}, err
	}
	var info struct{ Config criSettings }
	err = json.Unmarshal([]byte(said), &info)
	return info.Config, err
}
