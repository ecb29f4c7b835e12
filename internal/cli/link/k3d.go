package link

import (
	"slices"

	"github.com/spf13/pflag"

	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/image"
)

func parseK3d(flags *pflag.FlagSet, args []string) (load Load, _ bool) {
	clusters := flags.StringArrayP("cluster", "c", []string{"k3s-default"}, "")
	// Each mode ends with the same images on the nodes.
	mode := flags.StringP("mode", "m", "auto", "")
	keepsTarball := flags.BoolP("keep-tarball", "k", false, "")
	keepsTools := flags.BoolP("keep-tools", "t", false, "")
	isVerbose := flags.Bool("verbose", false, "")
	traces := flags.Bool("trace", false, "")
	flags.Bool("timestamps", false, "")
	if flags.Parse(args) != nil || slices.Contains(*clusters, "") {
		return load, false
	}
	if !slices.Contains([]string{"auto", "direct", "tools", "tools-node"}, *mode) {
		return load, false
	}
	for _, operand := range operands(flags, []string{"image", "images"}, []string{"import", "load"}) {
		source := image.InEngine(operand)
		if isFile(operand) {
			source = inFile(operand)
		}
		load.Sources = append(load.Sources, source)
	}
	for _, name := range *clusters {
		load.Clusters = append(load.Clusters, detect.Options{Cluster: "k3d/" + name})
	}
	if *keepsTarball {
		load.Notes = append(load.Notes, "--keep-tarball has no effect, since devload makes no tarball")
	}
	if *keepsTools {
		load.Notes = append(load.Notes, "--keep-tools has no effect, since devload starts no tools node")
	}
	load.Verbose = *isVerbose || *traces
	return load, len(load.Sources) > 0 && (len(load.Clusters) == 1 || load.CanRepeat())
}
