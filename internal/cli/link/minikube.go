package link

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"

	"github.com/devload/devload/internal/driver/registry"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/image"
)

func parseMinikube(flags *pflag.FlagSet, args []string) (load Load, _ bool) {
	profile := flags.StringP("profile", "p", "", "")
	fromDaemon := flags.Bool("daemon", false, "")
	fromRemote := flags.Bool("remote", false, "")
	pulls := flags.Bool("pull", false, "")
	overwrites := flags.Bool("overwrite", true, "")
	// A load by devload always moves the tag, so minikube itself must do a load with --overwrite=false.
	if flags.Parse(args) != nil || !*overwrites {
		return load, false
	}
	context := cmp.Or(*profile, os.Getenv("MINIKUBE_PROFILE"), activeProfile(), "minikube")
	load.Clusters = []detect.Options{{Context: context}}
	if exported := operands(flags, []string{"image"}, []string{"save", "push"}); len(exported) > 0 {
		load.EngineOrRegistry, load.ForExport = exported[:1], true
		return load, true
	}
	names := operands(flags, []string{"image"}, []string{"load"})
	for _, operand := range names {
		switch {
		case *pulls && isOnLoopback(operand):
			return load, false // minikube makes the node pull, and the node's localhost is not this machine.
		case *pulls, *fromRemote && !*fromDaemon:
			load.Sources = append(load.Sources, image.InRegistry(operand))
		case *fromDaemon && !*fromRemote:
			load.Sources = append(load.Sources, image.InEngine(operand))
		case !*fromDaemon && (isFile(operand) || inFile(operand).From == operand):
			load.Sources = append(load.Sources, inFile(operand))
		default:
			load.EngineOrRegistry = append(load.EngineOrRegistry, operand)
		}
	}
	return load, len(names) > 0
}

func isOnLoopback(name string) bool {
	host, _, hasHost := strings.Cut(name, "/")
	return hasHost && registry.IsLoopback(host)
}

// activeProfile is the one that `minikube profile NAME` has chosen, if any.
func activeProfile() string {
	folder := os.Getenv("MINIKUBE_HOME")
	if folder == "" {
		folder, _ = os.UserHomeDir() // With no home there is no such file.
	}
	if filepath.Base(folder) != ".minikube" {
		folder = filepath.Join(folder, ".minikube")
	}
	var settings struct {
		Profile string `json:"profile"`
	}
	data, _ := os.ReadFile(filepath.Join(folder, "config", "config.json"))
	_ = json.Unmarshal(data, &settings) // minikube too goes on without a file that it cannot read.
	return settings.Profile
}
