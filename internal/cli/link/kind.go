package link

import (
	"cmp"
	"os"

	"github.com/spf13/pflag"

	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/image"
)

func parseKind(flags *pflag.FlagSet, args []string) (load Load, _ bool) {
	name := flags.StringP("name", "n", cmp.Or(os.Getenv("KIND_CLUSTER_NAME"), "kind"), "")
	verbosity := flags.Int32P("verbosity", "v", 0, "")
	flags.StringSliceVar(&load.Nodes, "nodes", nil, "")
	flags.BoolVarP(&load.Quiet, "quiet", "q", false, "")
	if flags.Parse(args) != nil || *name == "" {
		return load, false
	}
	for _, reference := range operands(flags, []string{"load"}, []string{"docker-image"}) {
		load.Sources = append(load.Sources, image.InEngine(reference))
	}
	for _, path := range operands(flags, []string{"load"}, []string{"image-archive"}) {
		load.Sources = append(load.Sources, inFile(path))
	}
	load.Verbose = *verbosity > 0
	load.Clusters = []detect.Options{kindCluster(*name)}
	return load, len(load.Sources) > 0
}

// kindCluster needs no kubeconfig, as with kind, unless the nodes are in another engine than Docker.
func kindCluster(name string) detect.Options {
	switch os.Getenv("KIND_EXPERIMENTAL_PROVIDER") {
	case "podman", "nerdctl", "finch", "nerdctl.lima":
		return detect.Options{Context: "kind-" + name}
	}
	return detect.Options{Cluster: "kind/" + name}
}
