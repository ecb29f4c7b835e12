package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/containerd/platforms"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/spf13/pflag"

	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/loaders"
)

// loadFlags are shared by the commands that load.
type loadFlags struct {
	loaders.Options
}

func (f *loadFlags) register(flags *pflag.FlagSet) {
	flags.StringSliceVar(&f.Nodes, "nodes", nil, "load only the nodes `A,B` (default: all)")
	flags.Var((*viaFlag)(&f.Via), "via", "force one route: "+strings.Join(routeNames(), ", "))
	flags.BoolVar(&f.DryRun, "dry-run", false, "show what would be sent, and write nothing to the nodes")
	flags.DurationVar(&f.StallTimeout, "stall-timeout", 0, "give up on a node that makes no progress for this `DURATION` (default 1m)")
}

type viaFlag detect.Via

const viaAuto = "auto"

func routeNames() []string {
	names := []string{viaAuto}
	for _, via := range []detect.Via{detect.ViaExec, detect.ViaLocal, detect.ViaSSH, detect.ViaVM, detect.ViaPod, detect.ViaEngine, detect.ViaKind} {
		names = append(names, string(via))
	}
	return names
}

func (*viaFlag) Type() string { return "ROUTE" }

func (v *viaFlag) String() string {
	if *v == "" {
		return viaAuto
	}
	return string(*v)
}

func (v *viaFlag) Set(value string) error {
	if !slices.Contains(routeNames(), value) {
		return errors.New("it must be one of " + strings.Join(routeNames(), ", "))
	}
	if *v = viaFlag(value); value == viaAuto {
		*v = ""
	}
	return nil
}

type platformsFlag []ocispec.Platform

func (*platformsFlag) Type() string { return "OS/ARCH" }

func (p *platformsFlag) String() string {
	var texts []string
	for _, platform := range *p {
		texts = append(texts, platforms.Format(platform))
	}
	return strings.Join(texts, ",")
}

func (p *platformsFlag) Set(value string) error {
	for text := range strings.SplitSeq(value, ",") {
		if text = strings.TrimSpace(text); text != "" && !strings.Contains(text, "/") {
			text = "linux/" + text // The library would fill in this machine's system.
		}
		platform, err := platforms.Parse(text)
		if err != nil {
			return fmt.Errorf("%q is not a platform such as linux/arm64", text)
		}
		*p = append(*p, platform)
	}
	return nil
}
