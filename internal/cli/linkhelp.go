package cli

import "github.com/devload/devload/internal/cli/link"

// loadLines are the commands that devload takes from each tool, and the flags that they may have.
var loadLines = map[link.Tool]struct{ use, flags, example string }{
	link.Kind: {
		use:     "load docker-image|image-archive IMAGE...",
		flags:   "--name (or KIND_CLUSTER_NAME), --nodes, --quiet and --verbosity",
		example: "load docker-image app:dev --name dev",
	},
	link.K3d: {
		use:     "image import IMAGE|ARCHIVE...",
		flags:   "--cluster, --mode, --keep-tarball, --keep-tools, --verbose and --trace",
		example: "image import app:dev -c dev",
	},
	link.Minikube: {
		use:     "image load IMAGE|ARCHIVE...",
		flags:   "--profile (or MINIKUBE_PROFILE), --daemon, --remote, --pull and --overwrite",
		example: "image load app:dev -p dev",
	},
}
