package build

import (
	"archive/tar"
	"cmp"
	"context"
	"fmt"
	gobuild "go/build"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/base/hostpath"
	"github.com/devload/devload/internal/cache"
	"github.com/devload/devload/internal/driver/buildtool"
	"github.com/devload/devload/pkg/image"
)

// Go compiles a main package and puts the program on a base image, with no engine.
type Go struct {
	Dir     string // Where the go command runs; empty means the current folder.
	Package string // Empty means ".". A relative path may lead into another module.
	// Base is "scratch", which is the default, or any source of pkg/image.
	Base  string
	Flags []string // For go build, after devload's own.
	Env   map[string]string
}

// programFolder is a name that no base image uses, since a layer replaces the owner and mode of a folder that it has.
const programFolder = "go-app"

func defaultPlatform() ocispec.Platform {
	return ocispec.Platform{OS: "linux", Architecture: runtime.GOARCH}
}

// platforms returns the platforms to compile for.
func (r Request) platforms() []ocispec.Platform {
	if len(r.Options.Platforms) == 0 {
		return []ocispec.Platform{defaultPlatform()}
	}
	return r.Options.Platforms
}

func (g *Go) mainPackage() string { return cmp.Or(g.Package, ".") }

// Needs is the base.
func (g *Go) Needs(context.Context, Options) []Need { return baseNeeds(g.Base) }

// Build puts an index in devload's cache, with an image for each platform.
func (g *Go) Build(ctx context.Context, request Request) (Result, error) {
	name, err := image.ParseName(request.Name)
	if err != nil {
		return Result{}, err
	}
	store, err := writableCache(ctx)
	if err != nil {
		return Result{}, err
	}
	below, err := openBase(ctx, g.Base, request)
	if err != nil {
		return Result{}, err
	}
	defer below.close()

	program := path.Join(programFolder, path.Base(name.Repository()))
	return below.extend(ctx, store, request.platforms(), func(draft *draft) error {
		layer, err := g.compile(ctx, request, draft.platform, programLayer(store, program, 0o755))
		draft.layers = append(draft.layers, layer)
		draft.setEntrypoint("/" + program)
		return err
	})
}

// inModule moves Dir to the root of the package's module, since the go command builds only the module that it runs in.
func (g *Go) inModule() *Go {
	dir := absolute(g.Dir)
	if !gobuild.IsLocalImport(filepath.ToSlash(g.mainPackage())) || exists(filepath.Join(dir, "go.work")) {
		return g
	}
	main := filepath.Join(dir, g.mainPackage())
	for root := main; !hostpath.IsWithin(root, dir) && root != filepath.Dir(root); root = filepath.Dir(root) {
		if exists(filepath.Join(root, "go.mod")) {
			moved := *g
			moved.Dir = root
			moved.Package = "." + filepath.ToSlash(strings.TrimPrefix(main, root))
			return &moved
		}
	}
	return g
}

// environment returns the go command's variables for a platform.
func (g *Go) environment(platform ocispec.Platform) []string {
	env := append(os.Environ(), "CGO_ENABLED=0")
	if platform.Architecture == "arm" && platform.Variant != "" {
		env = append(env, "GOARM="+strings.TrimPrefix(platform.Variant, "v"))
	}
	for key, value := range g.Env {
		env = append(env, key+"="+value)
	}
	return append(env, "GOOS="+platform.OS, "GOARCH="+platform.Architecture)
}

// putBinary stores a compiled program as a blob.
type putBinary func(binary *os.File) (ocispec.Descriptor, error)

// compile builds the program and stores it with put.
// The program holds no path, time or commit, so equal sources give equal bytes.
func (g *Go) compile(
	ctx context.Context, request Request, platform ocispec.Platform, put putBinary,
) (ocispec.Descriptor, error) {
	reproducible := *g
	reproducible.Flags = append([]string{"-trimpath", "-buildvcs=false", "-ldflags=-s -w"}, g.Flags...)
	return reproducible.inModule().goBuild(ctx, request, platform, put)
}

// goBuild is compile with no flags but Flags.
func (g *Go) goBuild(
	ctx context.Context, request Request, platform ocispec.Platform, put putBinary,
) (ocispec.Descriptor, error) {
	folder, err := buildtool.TemporaryFolder()
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	defer func() { _ = os.RemoveAll(folder) }()
	args := append([]string{"build"}, g.Flags...)
	// With a folder as its output, go refuses a package that is not a program.
	args = append(args, "-o", folder+string(filepath.Separator), "--", g.mainPackage())
	if err := runGo(ctx, request, g.Dir, g.environment(platform), args...); err != nil {
		return ocispec.Descriptor{}, err
	}
	made, err := os.ReadDir(folder)
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	if len(made) != 1 {
		return ocispec.Descriptor{}, fmt.Errorf("%s has %d main packages; name exactly one", g.Package, len(made))
	}
	binary, err := os.Open(filepath.Join(folder, made[0].Name()))
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	defer binary.Close()
	return put(binary)
}

// programLayer stores a program, with its folder, as a layer.
func programLayer(store cache.Cache, name string, mode int64) putBinary {
	return func(binary *os.File) (ocispec.Descriptor, error) {
		return putLayer(store, func(layer *tar.Writer) error {
			if err := writeFolder(layer, path.Dir(name), mode); err != nil {
				return err
			}
			return writeFile(layer, name, mode, binary)
		})
	}
}
