package build

import (
	"archive/tar"
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/devload/devload/internal/base/hostpath"
	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/cache"
	"github.com/devload/devload/internal/format/koconfig"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
)

// Ko makes of a Go program the image that ko would, by ko's paths and its .ko.yaml. It needs neither ko nor an engine.
type Ko struct {
	Dir     string // Where .ko.yaml is and the go command runs; empty means the current folder.
	Package string // A path, an import path, a file, or a pattern with one main package; empty means ".".
	// Base is an image's name, which wins over ko's settings. The engine's image is taken before the registry's.
	Base string
	// Settings, if set, take the place of the program's entry among the builds of .ko.yaml.
	Settings *KoSettings
	Labels   map[string]string
	// Env holds variables that count where the environment lacks them.
	Env map[string]string
}

// KoSettings are the settings of one program. Flags and Ldflags may hold ko's templates.
type KoSettings struct {
	Env     []string // Each is KEY=VALUE.
	Flags   []string
	Ldflags []string
}

const (
	koProgramFolder = "ko-app"
	koDataFolder    = "var/run/ko"
	koMode          = 0o555
)

// koPlan is what the settings come to for the program.
type koPlan struct {
	program  *Go // Its flags are still to be expanded.
	main     goPackage
	base     string
	settings KoSettings
	config   koconfig.Config
	entry    koconfig.Build
}

func (k *Ko) plan(ctx context.Context) (koPlan, error) {
	config, err := koconfig.Read(absolute(k.Dir), k.variable)
	if err != nil {
		return koPlan{config: config}, err
	}
	plan := koPlan{config: config, program: k.goProgram()}
	found := plan.program.list(ctx, defaultPlatform(), nil)
	plan.main, err = mainAmong(found, plan.program)
	if err != nil {
		return plan, err
	}
	if strings.Contains(plan.program.Package, "...") {
		plan.program.Package = plan.main.ImportPath
	}
	plan.base = cmp.Or(k.Base, config.BaseOf(plan.main.ImportPath))
	plan.entry = config.BuildOf(plan.main.Dir)
	if k.Settings != nil {
		own := k.Settings
		plan.entry = koconfig.Build{Env: own.Env, Flags: own.Flags, Ldflags: own.Ldflags, Place: "its settings"}
	}
	plan.settings = KoSettings{
		Env:     firstFilled(plan.entry.Env, config.Defaults.Env),
		Flags:   firstFilled(plan.entry.Flags, config.Defaults.Flags),
		Ldflags: firstFilled(plan.entry.Ldflags, config.Defaults.Ldflags),
	}
	for _, entry := range plan.settings.Env {
		key, value, _ := strings.Cut(entry, "=")
		plan.program.Env[key] = value
	}
	return plan, nil
}

// mainAmong returns the one main package among the packages that a pattern such as ./... stands for.
func mainAmong(found []goPackage, program *Go) (goPackage, error) {
	if len(found) > 1 {
		found = slices.DeleteFunc(found, func(each goPackage) bool { return each.Name != "main" })
	}
	switch {
	case len(found) > 1:
		return goPackage{}, problem.Config.Errorf("%s has several main packages, such as %s and %s; name one",
			program.mainPackage(), found[0].ImportPath, found[1].ImportPath)
	case len(found) == 0 || found[0].Dir == "":
		return goPackage{}, problem.Config.Errorf("go finds no main package at %s in %s; "+
			"check the path and go.mod, and that Go is installed", program.mainPackage(), program.Dir)
	}
	return found[0], nil
}

func firstFilled(own, usual []string) []string {
	if len(own) > 0 {
		return own
	}
	return usual
}

func (k *Ko) variable(name string) string {
	return cmp.Or(os.Getenv(name), k.Env[name])
}

func (k *Ko) goProgram() *Go {
	program := &Go{Dir: absolute(k.Dir), Package: k.Package, Env: map[string]string{}}
	folder := strings.TrimSuffix(k.Package, "...")
	if strings.HasSuffix(k.Package, ".go") {
		program.Package = "./" + path.Dir(k.Package)
	} else if k.Package != "" && !filepath.IsAbs(k.Package) && exists(filepath.Join(program.Dir, folder)) {
		program.Package = "./" + path.Clean(k.Package)
	}
	// ko lets the environment turn cgo on.
	for _, name := range append(slices.Collect(maps.Keys(k.Env)), "CGO_ENABLED") {
		if k.variable(name) != "" {
			program.Env[name] = k.variable(name)
		}
	}
	return program.inModule()
}

// Needs is the base.
func (k *Ko) Needs(ctx context.Context, _ Options) []Need {
	if k.Base != "" {
		return baseNeeds(k.Base)
	}
	// Only a base that depends on the import path is worth a run of go.
	config, _ := koconfig.Read(absolute(k.Dir), k.variable)
	if config.HasOneBase() {
		return baseNeeds(config.BaseOf(""))
	}
	plan, _ := k.plan(ctx)
	return baseNeeds(plan.base)
}

// Inputs are the Go program's files, its kodata and .ko.yaml.
func (k *Ko) Inputs(ctx context.Context, afterFailure bool) Inputs {
	plan, _ := k.plan(ctx)
	program := cmp.Or(plan.program, k.goProgram())
	hasTemplate := func(flag string) bool { return strings.Contains(flag, "{{") }
	if !slices.ContainsFunc(plan.settings.Flags, hasTemplate) {
		program.Flags = plan.settings.Flags
	}
	inputs := program.Inputs(ctx, afterFailure)
	inputs.Files = append(inputs.Files, plan.config.Path)
	data := filepath.Join(cmp.Or(plan.main.Dir, program.Dir), "kodata")
	skips := inputs.Skips
	inputs.Skips = func(path string, isFolder bool) bool {
		return !hostpath.IsWithin(data, path) && skips(path, isFolder)
	}
	inputs.Rules += data
	return inputs
}

// Build puts an index in devload's cache, with an image for each platform.
func (k *Ko) Build(ctx context.Context, request Request) (Result, error) {
	plan, err := k.plan(ctx)
	if err != nil {
		return Result{}, err
	}
	for _, warning := range slices.Concat(plan.config.Warnings, plan.entry.Warnings) {
		event.WarnOncef(ctx, "%s", warning)
	}
	store, err := writableCache(ctx)
	if err != nil {
		return Result{}, err
	}
	below, err := openKoBase(ctx, plan.base, request)
	if err != nil {
		return Result{}, err
	}
	defer below.close()
	return below.extend(ctx, store, request.platforms(), func(draft *draft) error {
		k.configure(draft, "/"+plan.programPath())
		return plan.addLayers(ctx, request, store, draft)
	})
}

// openKoBase asks the engine first, so that a base which was pulled once serves with no network.
func openKoBase(ctx context.Context, name string, request Request) (base, error) {
	_, isBuilt := request.Built[name]
	if isBuilt || isScratch(name) {
		return openBase(ctx, name, request)
	}
	local, err := openBase(ctx, image.InEngine(name).From, request)
	if err == nil && local.hasAll(request.platforms()) {
		return local, nil
	}
	local.close()
	remote, err := openBase(ctx, image.InRegistry(name).From, request)
	if err != nil {
		return base{}, fmt.Errorf("%w; once the engine has %s, no registry is needed", err, name)
	}
	return remote, nil
}

func (p koPlan) programPath() string { return path.Join(koProgramFolder, path.Base(p.main.ImportPath)) }

func (p koPlan) addLayers(ctx context.Context, request Request, store cache.Cache, draft *draft) error {
	data, err := putLayer(store, func(layer *tar.Writer) error {
		return writeKoData(layer, filepath.Join(p.main.Dir, "kodata"))
	})
	if err != nil {
		return fmt.Errorf("read its kodata: %w", err)
	}
	program := *p.program
	program.Flags, err = p.settings.goFlags(newKoValues(ctx, program.Dir, program.environment(draft.platform)))
	if err != nil {
		return problem.Config.Errorf("%s: %w", p.entry.Place, err)
	}
	binary, err := program.goBuild(ctx, request, draft.platform, programLayer(store, p.programPath(), koMode))
	draft.layers = append(draft.layers, data, binary)
	return err
}

func (k *Ko) configure(draft *draft, entrypoint string) {
	draft.setEntrypoint(entrypoint)
	config := &draft.config.Config
	at := slices.IndexFunc(config.Env, func(entry string) bool { return strings.HasPrefix(entry, "PATH=") })
	if at >= 0 {
		config.Env[at] += ":/" + koProgramFolder
	} else {
		config.Env = append(config.Env, "PATH=/"+koProgramFolder)
	}
	config.Env = append(config.Env, "KO_DATA_PATH=/"+koDataFolder)
	if config.Labels == nil {
		config.Labels = map[string]string{}
	}
	maps.Copy(config.Labels, k.Labels)
}
