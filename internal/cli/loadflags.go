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
)

// usualStallTimeout is how long a node may make no progress.
const usualStallTimeout = time.Minute

// registerAccess adds the flags that a route's error may advise. Every command that reaches nodes needs them.
func (a *app) registerAccess(flags *pflag.FlagSet) {
	flags.Var((*viaFlag)(&a.options.Load.Via), "via", "force one route: "+strings.Join(routeNames(), ", "))
	flags.DurationVar(&a.options.Load.StallTimeout, "stall-timeout", usualStallTimeout,
		"give up on a node that makes no progress for this `DURATION`")
	flags.StringVar(&a.options.Load.Wasm.KrustletDataDir, "krustlet-data-dir", "",
		"krustlet's data `FOLDER` (default: KRUSTLET_DATA_DIR, its config file, or ~/.krustlet)")
}

// registerRoute adds the choice of nodes to the flags of registerAccess.
func (a *app) registerRoute(flags *pflag.FlagSet) {
	flags.StringSliceVar(&a.options.Load.Nodes, "nodes", nil, "only the nodes `A,B` (default: all)")
	a.registerAccess(flags)
}

// needNodes refuses the registry route, for a command that has to reach the nodes themselves.
func (a *app) needNodes() error {
	if a.options.Load.Via == detect.ViaRegistry {
		return problem.Usage.Errorf("this command needs the nodes, and a registry is no route to them; leave --via out")
	}
	return nil
}

// warnOfRegistryRoute takes the place of needNodes in the commands whose exit status scripts rely on.
func (a *app) warnOfRegistryRoute() {
	if a.options.Load.Via == detect.ViaRegistry {
		a.warn("the registry route does not apply to this command, which asks the nodes themselves; leave --via out")
	}
}

func (a *app) registerKeep(flags *pflag.FlagSet, usage string) {
	flags.Func("keep", usage, func(value string) error {
		keep, err := strconv.Atoi(value)
		if err != nil || keep < 0 {
			return errors.New("it must be a count, such as 0 or 3")
		}
		a.options.Keep, a.options.Prune = keep, true
		return nil
	})
}

func (a *app) registerLoading(flags *pflag.FlagSet) {
	a.registerRoute(flags)
	a.registerKeep(flags, "prune as well, keeping the `N` newest superseded builds of each image")
	flags.BoolVar(&a.options.Load.Pin, "pin", false,
		"shield the image from the kubelet's collector; the pin moves with the tag")
	delta := flags.VarPF((*onFlag)(&a.options.Load.NoDelta), "delta", "",
		"send only a layer's changed files where that is exact and pays; =false gives each node every blob")
	copies := flags.VarPF((*onFlag)(&a.options.Load.NoCopy), "copy", "",
		"copy large layers that this host has unpacked, by a helper container; =false sends them")
	delta.NoOptDefVal, copies.NoOptDefVal = "true", "true"
	flags.Func("registry", "the registry to push to, as `HOST[/PREFIX]`, or auto for the cluster's; "+
		"it also lets --via auto fall back to it", a.setRegistry)
	flags.Func("registry-from-nodes", "that registry's `HOST[/PREFIX]` for pods, if it differs", a.setRegistryFromNodes)
	flags.Func("registry-ca", "trust the CA in this PEM `FILE` for registries", a.setRegistryCA)
	flags.BoolVar(&a.options.Load.Registry.PlainHTTP, "registry-plain-http", false,
		"allow plain HTTP to a registry that is not on loopback")
	flags.StringVar(&a.options.Load.Wasm.RuntimeClass, "runtime-class", "",
		"package wasm for the RuntimeClass `NAME`, where a node has several")
	flags.Func("wasm-format",
		"package wasm as `FORMAT` (image, cncf or krustlet), also for nodes with no wasm runtime", a.setWasmFormat)
	flags.Func("rollout", "point workloads at the new image and wait for them; =restart keeps their tag", a.setRollout)
	flags.Lookup("rollout").NoOptDefVal = string(rollout.SetImage)
	flags.BoolVar(&a.options.Offline, "offline", false,
		"ask no registry: take registry:// sources from the cache, and preloads also from the engine")
	flags.BoolVar(&a.options.Load.DryRun, "dry-run", false, "show what would be sent, and write nothing to the nodes")
}

func (a *app) setRegistry(value string) (err error) {
	a.options.Load.Registry.Fallback = true
	if value != viaAuto {
		a.options.Load.Registry.Push, err = registryAddress(value)
	}
	return err
}

func (a *app) setRegistryFromNodes(value string) (err error) {
	a.options.Load.Registry.Pull, err = registryAddress(value)
	return err
}

func (a *app) setRegistryCA(path string) (err error) {
	a.options.Load.Registry.CA, err = os.ReadFile(path)
	return err
}

func (a *app) setWasmFormat(value string) error {
	a.options.Load.Wasm.Format = image.WasmFormat(value)
	formats := []image.WasmFormat{image.WasmImage, image.WasmCNCF, image.WasmKrustlet}
	if !slices.Contains(formats, a.options.Load.Wasm.Format) {
		return errors.New("it must be image, cncf or krustlet")
	}
	return nil
}

func (a *app) setRollout(value string) error {
	a.options.Rollout = rollout.Mode(value)
	if a.options.Rollout != rollout.SetImage && a.options.Rollout != rollout.Restart {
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

// onFlag is a flag that is on by default, for an option that is off by default.
type onFlag bool

func (*onFlag) Type() string { return "bool" }

func (f *onFlag) String() string { return strconv.FormatBool(!bool(*f)) }

func (f *onFlag) Set(value string) error {
	isOn, err := strconv.ParseBool(value)
	if err != nil {
		return errors.New("write true or false")
	}
	*f = onFlag(!isOn)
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
