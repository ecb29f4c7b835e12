package containerd

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/containerd/containerd/api/types/runc/options"
	"google.golang.org/protobuf/proto"
)

// containerRecord is what a sync needs of containerd's record of a container, in the form that ctr prints.
type containerRecord struct {
	Runtime struct {
		Name    string
		Options struct{ Value []byte }
	}
	Spec struct {
		Root    struct{ Readonly bool }
		Process struct{ Capabilities struct{ Bounding []string } }
	}
}

// checkRuntime admits only the runtimes that run a container straight from its files on the node. Others, such as
// gVisor and Kata, keep a copy or a cache. A pod's RuntimeClass does not settle this, since the default handler may be
// any runtime.
func (r containerRecord) checkRuntime() error {
	runtime := r.Runtime.Name
	if strings.HasPrefix(runtime, "io.containerd.runc.") {
		var chosen options.Options
		if err := proto.Unmarshal(r.Runtime.Options.Value, &chosen); err != nil {
			return fmt.Errorf("read the options of its runtime: %w", err)
		}
		runtime = path.Base(cmp.Or(chosen.GetBinaryName(), "runc"))
	}
	isPlain := slices.Contains([]string{"runc", "crun", "youki"}, runtime)
	if isPlain || strings.HasPrefix(runtime, "nvidia-container-runtime") {
		return nil
	}
	return fmt.Errorf("its runtime, %s, may keep a copy of its files", runtime)
}

// cannotChangeItsFiles is true if the container's files are read-only, and the container may not mount them again.
func (r containerRecord) cannotChangeItsFiles() bool {
	return r.Spec.Root.Readonly && !slices.Contains(r.Spec.Process.Capabilities.Bounding, "CAP_SYS_ADMIN")
}
