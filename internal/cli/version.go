package cli

import (
	"fmt"
	"io"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// version is what the go command stamped in: a tag, or a pseudo-version with the commit.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print devload's version",
		Example: "  devload version\n  devload version -o json",
		Args:    cobra.NoArgs,
		Run: func(*cobra.Command, []string) {
			platform := runtime.GOOS + "/" + runtime.GOARCH
			a.document = map[string]string{"version": version(), "platform": platform}
			a.result(func(to io.Writer) { fmt.Fprintf(to, "devload %s %s\n", version(), platform) })
		},
	}
}
