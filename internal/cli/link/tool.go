// Package link lets devload run under the name of kind, k3d or minikube.
// It reads their command lines for a load, and leaves every other command to the real tool.
package link

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/image"
)

// Tool is a program under whose name devload can be linked.
type Tool string

// The tools.
const (
	Kind     Tool = "kind"
	K3d      Tool = "k3d"
	Minikube Tool = "minikube"
)

// Tools returns every Tool.
func Tools() []Tool { return []Tool{Kind, K3d, Minikube} }

// Named returns the tool of this name, if there is one.
func Named(name string) (Tool, bool) { return Tool(name), slices.Contains(Tools(), Tool(name)) }

// LinkedAs returns the tool whose name a program was started under, if any.
func LinkedAs(program string) (Tool, bool) {
	return Named(strings.TrimSuffix(strings.ToLower(filepath.Base(program)), ".exe"))
}

// Load is what a tool's command line asks for.
type Load struct {
	Tool     Tool
	Clusters []detect.Options
	Nodes    []string
	Sources  []image.Source
	// EngineOrRegistry are names that are fetched only if the engine lacks them.
	EngineOrRegistry []string
	Quiet, Verbose   bool
	// ForExport marks a command of the real tool that reads the image back from the node. devload only sends
	// the blobs that its own load has left out, if the node has that very image, and then hands over.
	ForExport bool
	// Notes are warnings of the flags that have no effect in devload.
	Notes []string
}

// Parse returns false for a command line that is the real tool's to run.
func (t Tool) Parse(args []string) (load Load, isLoad bool) {
	flags := pflag.NewFlagSet(string(t), pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	switch t {
	case Kind:
		load, isLoad = parseKind(flags, args)
	case K3d:
		load, isLoad = parseK3d(flags, args)
	case Minikube:
		load, isLoad = parseMinikube(flags, args)
	}
	load.Tool = t
	return load, isLoad
}

// CanRepeat is false if a source is a pipe, which a first attempt may have read already.
func (l Load) CanRepeat() bool {
	return !slices.ContainsFunc(l.Sources, func(source image.Source) bool {
		info, err := os.Stat(source.From)
		return source.Kind() == image.StdinSource || err == nil && !info.Mode().IsRegular()
	})
}

// operands returns what follows a command of two words, each of which may have several spellings.
func operands(flags *pflag.FlagSet, first, second []string) []string {
	if flags.NArg() < 3 || !slices.Contains(first, flags.Arg(0)) || !slices.Contains(second, flags.Arg(1)) {
		return nil
	}
	if slices.Contains(flags.Args(), "") {
		return nil // The real tool has its own error for an empty argument.
	}
	return flags.Args()[2:]
}

// inFile spells a path so that it cannot be taken for an image's name.
func inFile(path string) image.Source {
	if path == "-" || filepath.IsAbs(path) || strings.HasPrefix(path, ".") {
		return image.Source{From: path}
	}
	return image.Source{From: "." + string(filepath.Separator) + path}
}

// isFile is how k3d and minikube distinguish an archive from a name. A folder of the image's name is not one.
func isFile(operand string) bool {
	info, err := os.Stat(operand)
	return operand == "-" || err == nil && !info.IsDir()
}
