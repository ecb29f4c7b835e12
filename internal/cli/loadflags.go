package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/containerd/platforms"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/spf13/pflag"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/workload/rollout"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders"
)

// usualStallTimeout is how long a node may make no progress.
const usualStallTimeout = time.Minute

// loadFlags are shared by the commands that load.
type loadFlags struct {
	loaders.Options
	rollout rollout.Mode
	prunes  bool
	keep    int
	offline bool
}

// registerAccess adds the flags that the routes advise when they fail, so every command that reaches nodes needs them.
// The command gives up on a silent node after stallTimeout, unless the user sets another time.
func (f *loadFlags) registerAccess(flags *pflag.FlagSet, stallTimeout time.Duration) {
	flags.Var((*viaFlag)(&f.Via), "via", "force one route: "+strings.Join(routeNames(), ", "))
	flags.DurationVar(&f.StallTimeout, "stall-timeout", stallTimeout,
		"give up on a node that makes no progress for this `DURATION`")
	flags.StringVar(&f.Wasm.KrustletDataDir, "krustlet-data-dir", "",
		"krustlet's data `FOLDER` (default: KRUSTLET_DATA_DIR, its config file, or ~/.krustlet)")
}

// registerRoute adds the choice of nodes to the flags of registerAccess.
func (f *loadFlags) registerRoute(flags *pflag.FlagSet) {
	flags.StringSliceVar(&f.Nodes, "nodes", nil, "only the nodes `A,B` (default: all)")
	f.registerAccess(flags, usualStallTimeout)
}

// needNodes refuses the one route that never reaches a node, for a command that has to.
func (f *loadFlags) needNodes() error {
	if f.Via == detect.ViaRegistry {
		return problem.Usage.Errorf("this command needs the nodes, and a registry is no route to them; leave --via out")
	}
	return nil
}

// warnOfRegistryRoute takes the place of needNodes in the commands whose exit status scripts rely on.
func (a *app) warnOfRegistryRoute(flags loadFlags) {
	if flags.Via == detect.ViaRegistry {
		a.warn("the registry route does not apply to this command, which asks the nodes themselves; leave --via out")
	}
}

func (f *loadFlags) registerKeep(flags *pflag.FlagSet, usage string) {
	flags.Func("keep", usage, func(value string) error {
		keep, err := strconv.Atoi(value)
		if err != nil || keep < 0 {
			return errors.New("it must be a count, such as 0 or 3")
		}
		f.keep, f.prunes = keep, true
		return nil
	})
}

func (f *loadFlags) register(flags *pflag.FlagSet) {
	f.registerRoute(flags)
	f.registerKeep(flags, "prune as well, keeping the `N` newest superseded builds of each image")
	flags.BoolVar(&f.Pin, "pin", false, "shield the image from the kubelet's collector; the pin moves with the tag")
	delta := flags.VarPF((*deltaFlag)(&f.NoDelta), "delta", "",
		"send only a layer's changed files where that is exact and pays; =false gives each node every blob")
	delta.NoOptDefVal = "true"
	flags.Func("registry", "the registry to push to, as `HOST[/PREFIX]`, or auto for the cluster's; "+
		"it also lets --via auto fall back to it", f.setRegistry)
	flags.Func("registry-from-nodes", "that registry's `HOST[/PREFIX]` for pods, if it differs", f.setRegistryFromNodes)
	flags.Func("registry-ca", "trust the CA in this PEM `FILE` for registries", f.setRegistryCA)
	flags.BoolVar(&f.Registry.PlainHTTP, "registry-plain-http", false,
		"allow plain HTTP to a registry that is not on loopback")
	flags.StringVar(&f.Wasm.RuntimeClass, "runtime-class", "",
		"package wasm for the RuntimeClass `NAME`, where a node has several")
	flags.Func("wasm-format",
		"package wasm as `FORMAT` (image, cncf or krustlet), also for nodes with no wasm runtime", f.setWasmFormat)
	flags.Func("rollout", "point workloads at the new image and wait for them; =restart keeps their tag", f.setRollout)
	flags.Lookup("rollout").NoOptDefVal = string(rollout.SetImage)
	flags.BoolVar(&f.offline, "offline", false,
		"ask no registry: take registry:// sources from the cache, and preloads also from the engine")
	flags.BoolVar(&f.DryRun, "dry-run", false, "show what would be sent, and write nothing to the nodes")
}

func (f *loadFlags) setRegistry(value string) (err error) {
	f.Registry.Fallback = true
	if value != viaAuto {
		f.Registry.Push, err = registryAddress(value)
	}
	return err
}

func (f *loadFlags) setRegistryFromNodes(value string) (err error) {
	f.Registry.Pull, err = registryAddress(value)
	return err
}

func (f *loadFlags) setRegistryCA(path string) (err error) {
	f.Registry.CA, err = os.ReadFile(path)
	return err
}

func (f *loadFlags) setWasmFormat(value string) error {
	f.Wasm.Format = image.WasmFormat(value)
	if !slices.Contains([]image.WasmFormat{image.WasmImage, image.WasmCNCF, image.WasmKrustlet}, f.Wasm.Format) {
		return errors.New("it must be image, cncf or krustlet")
	}
	return nil
}

func (f *loadFlags) setRollout(value string) error {
	f.rollout = rollout.Mode(value)
	if f.rollout != rollout.SetImage && f.rollout != rollout.Restart {
		return errors.New("write --rollout or --rollout=restart")
	}
	return nil
}

func registryAddress(value string) (string, error) {
	value = strings.TrimSuffix(value, "/")
	if _, err := image.ParseName(value + "/app:dev"); err != nil {
		return "", errors.New("it must be HOST[:PORT][/PREFIX], with no scheme and no credentials")
	}
	return value, nil
}

// deltaFlag is a flag that is on by default, for an option that is off by default.
type deltaFlag bool

func (*deltaFlag) Type() string { return "bool" }

func (d *deltaFlag) String() string { return strconv.FormatBool(!bool(*d)) }

func (d *deltaFlag) Set(value string) error {
	isOn, err := strconv.ParseBool(value)
	if err != nil {
		return errors.New("write true or false")
	}
	*d = deltaFlag(!isOn)
	return nil
}

type viaFlag detect.Via

const viaAuto = "auto"

func routeNames() []string {
	names := []string{viaAuto}
	routes := []detect.Via{
		detect.ViaExec, detect.ViaLocal, detect.ViaSSH, detect.ViaVM,
		detect.ViaPod, detect.ViaEngine, detect.ViaKind, detect.ViaRegistry,
	}
	for _, via := range routes {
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
	*v = viaFlag(value)
	if value == viaAuto {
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
		text = strings.TrimSpace(text)
		if text != "" && !strings.Contains(text, "/") {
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
