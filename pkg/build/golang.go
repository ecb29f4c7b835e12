package build

import (
	"archive/tar"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/driver/cache"
	"github.com/devload/devload/pkg/image"
)

// Go compiles a main package and puts the program on a base image, with no engine.
type Go struct {
	Dir     string // Where the go command runs; empty means the current folder.
	Package string // Empty means ".".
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

func (g *Go) mainPackage() string { return cmp.Or(g.Package, ".") }

// Build puts an index in devload's cache, with an image for each platform.
func (g *Go) Build(ctx context.Context, request Request) (image.Source, error) {
	store, err := request.writableCache()
	if err != nil {
		return image.Source{}, err
	}
	platforms := request.Options.Platforms
	if len(platforms) == 0 {
		platforms = []ocispec.Platform{defaultPlatform()}
	}
	baseImage, err := openBase(ctx, g.Base, request.Options.Sources, platforms)
	if err != nil {
		return image.Source{}, err
	}
	defer baseImage.close()

	index := ocispec.Index{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageIndex}
	for _, platform := range platforms {
		manifest, err := g.buildFor(ctx, request, store, baseImage, platform)
		if err != nil {
			return image.Source{}, err
		}
		manifest.Platform = &platform
		index.Manifests = append(index.Manifests, manifest)
	}
	root, err := putJSON(store, index.MediaType, index)
	if err != nil {
		return image.Source{}, err
	}
	return inCache(root), nil
}

// buildFor returns the manifest of one platform's image.
func (g *Go) buildFor(
	ctx context.Context, request Request, store cache.Cache, baseImage base, platform ocispec.Platform,
) (ocispec.Descriptor, error) {
	name, err := image.ParseName(request.Name)
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	below, err := baseImage.forPlatform(ctx, store, platform)
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	program := path.Join(programFolder, path.Base(name.Repository()))
	layer, err := g.compile(ctx, request, platform, func(binary *os.File) (ocispec.Descriptor, error) {
		// The layer is not compressed, since a node would spend as long again on decompressing it.
		write := func(to io.Writer) error { return writeProgramLayer(to, program, binary) }
		return store.Put(ocispec.MediaTypeImageLayer, write)
	})
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	return putProgramImage(store, below, layer, "/"+program)
}

// putProgramImage stores the config and the manifest of a base with one more layer.
func putProgramImage(
	store cache.Cache, below cachedBase, layer ocispec.Descriptor, entrypoint string,
) (ocispec.Descriptor, error) {
	config := below.Config
	config.Config.Entrypoint = []string{entrypoint}
	config.Config.Cmd = nil
	config.RootFS.Type = "layers"
	config.RootFS.DiffIDs = append(config.RootFS.DiffIDs, layer.Digest)
	if len(config.History) > 0 {
		config.History = append(config.History, ocispec.History{CreatedBy: "devload build"})
	}
	configBlob, err := putJSON(store, ocispec.MediaTypeImageConfig, config)
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	return putJSON(store, ocispec.MediaTypeImageManifest, ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2},
		MediaType: ocispec.MediaTypeImageManifest,
		Config:    configBlob,
		Layers:    append(below.Layers, layer),
	})
}

// environment is that of the go command for a platform.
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
	folder, err := temporaryFolder()
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	defer func() { _ = os.RemoveAll(folder) }()
	args := []string{"build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w"}
	args = append(args, g.Flags...)
	// With a folder as its output, go refuses a package that is not a program.
	args = append(args, "-o", folder+separator, "--", g.mainPackage())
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

func writeProgramLayer(to io.Writer, name string, binary *os.File) error {
	info, err := binary.Stat()
	if err != nil {
		return err
	}
	layer := tar.NewWriter(to)
	headers := []*tar.Header{
		{Name: programFolder + "/", Typeflag: tar.TypeDir, Mode: 0o755},
		{Name: name, Size: info.Size(), Mode: 0o755},
	}
	for _, header := range headers {
		if err := layer.WriteHeader(header); err != nil {
			return err
		}
	}
	if _, err := io.Copy(layer, binary); err != nil {
		return err
	}
	return layer.Close()
}
