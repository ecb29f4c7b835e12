package manifests

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/devload/devload/internal/base/yamlfile"
	"github.com/devload/devload/internal/driver/buildtool"
	"github.com/devload/devload/pkg/event"
)

var kustomizationNames = []string{"kustomization.yaml", "kustomization.yml", "Kustomization"}

func isKustomization(path string) bool {
	_, err := os.Stat(path)
	return err == nil && slices.Contains(kustomizationNames, filepath.Base(path))
}

var errNoKustomize = errors.New("neither kubectl nor kustomize is on PATH")

// enter renders a folder that is kustomize's. The walk then reads only the files that its kustomization leaves out.
// A folder that the user did not name may be a part that cannot be rendered alone, so its failure is only a warning.
func (f *finder) enter(ctx context.Context, folder string, isNamed bool) error {
	isHere := func(name string) bool { return isKustomization(filepath.Join(folder, name)) }
	found := slices.IndexFunc(kustomizationNames, isHere)
	if found < 0 {
		return nil
	}
	rendered, err := render(ctx, folder)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err != nil && isNamed && !errors.Is(err, errNoKustomize) {
		return fmt.Errorf("render %s with kustomize: %w; if that takes flags, pipe its output in", folder, err)
	}
	if err != nil {
		event.Warnf(ctx, "the files in %s are read as they are, without what kustomize would change: %s", folder, err)
		return nil
	}
	f.markRendered(folder, kustomizationNames[found])
	documents, _ := yamlfile.ReadProjectFile(filepath.Join(folder, kustomizationNames[found])) // It has just been read.
	for _, document := range documents {
		f.markMentioned(folder, document.Root)
	}
	return f.read("kustomize's output for "+folder, rendered)
}

// markMentioned takes every value for a path, since a dozen keys can hold one.
func (f *finder) markMentioned(folder string, node *yaml.Node) {
	f.markRendered(folder, node.Value)
	for _, child := range node.Content {
		f.markMentioned(folder, child)
	}
}

func (f *finder) markRendered(folder, name string) {
	if f.rendered == nil {
		f.rendered = map[string]bool{}
	}
	f.rendered[filepath.Join(folder, name)] = true
}

func render(ctx context.Context, folder string) (io.Reader, error) {
	for _, command := range [][]string{{"kubectl", "kustomize"}, {"kustomize", "build"}} {
		if _, err := exec.LookPath(command[0]); err != nil {
			continue
		}
		rendered := &bytes.Buffer{}
		cmd := buildtool.Command(ctx, command[0], command[1], ".")
		cmd.Dir = folder
		cmd.Stdout = rendered
		return rendered, buildtool.Run(cmd, io.Discard)
	}
	return nil, errNoKustomize
}
