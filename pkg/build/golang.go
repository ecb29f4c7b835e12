package build

import (
	"archive/tar"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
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

// programFolder is no folder that a base image would have, whose owner and mode a layer would replace.
const programFolder = "go-app"

func (g *Go) build(ctx context.Context, job job) (string, error) {
	platforms := job.options.Platforms
	if len(platforms) == 0 {
		platforms = []ocispec.Platform{{OS: "linux", Architecture: runtime.GOARCH}}
	}
	bases, err := openBase(ctx, g.Base, job.options.Sources, platforms)
	if err != nil {
		return "", err
	}
	defer bases.close()
	index := ocispec.Index{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageIndex}
	for _, platform := range platforms {
		manifest, err := g.buildFor(ctx, job, platform, bases)
		if err != nil {
			return "", err
		}
		manifest.Platform = &platform
		index.Manifests = append(index.Manifests, manifest)
	}
	root, err := putJSON(job.cache, index.MediaType, index)
	return cache.Prefix + root.Digest.String(), err
}

func (g *Go) buildFor(ctx context.Context, job job, platform ocispec.Platform, bases base) (none ocispec.Descriptor, _ error) {
	config, layers, err := bases.forPlatform(ctx, job.cache, platform)
	if err != nil {
		return none, err
	}
	name, _ := image.ParseName(job.target.Name)
	program := path.Join(programFolder, path.Base(name.Repository()))
	var layer ocispec.Descriptor
	err = g.compile(ctx, job, platform, func(binary *os.File) (err error) {
		// Not compressed: a node would only spend as long again on undoing that.
		layer, err = job.cache.Put(ocispec.MediaTypeImageLayer, func(to io.Writer) error { return writeProgramLayer(to, program, binary) })
		return err
	})
	if err != nil {
		return none, err
	}
	config.Config.Entrypoint, config.Config.Cmd = []string{"/" + program}, nil
	config.RootFS = ocispec.RootFS{Type: "layers", DiffIDs: slices.Concat(config.RootFS.DiffIDs, []digest.Digest{layer.Digest})}
	if len(config.History) > 0 {
		config.History = append(config.History, ocispec.History{CreatedBy: "devload build"})
	}
	manifest := ocispec.Manifest{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageManifest, Layers: append(layers, layer)}
	if manifest.Config, err = putJSON(job.cache, ocispec.MediaTypeImageConfig, config); err != nil {
		return none, err
	}
	return putJSON(job.cache, manifest.MediaType, manifest)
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

// compile hands the program to use. It holds no path, time or commit, so equal sources give equal bytes.
func (g *Go) compile(ctx context.Context, job job, platform ocispec.Platform, use func(*os.File) error) error {
	folder, err := temporaryFolder()
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(folder) }()
	// With a folder as its output, go refuses a package that is not a program.
	args := slices.Concat([]string{"build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w"}, g.Flags, []string{"-o", folder + string(filepath.Separator), "--", cmp.Or(g.Package, ".")})
	if err := job.runGo(ctx, g.Dir, g.environment(platform), args...); err != nil {
		return err
	}
	made, err := os.ReadDir(folder)
	if err != nil {
		return err
	}
	if len(made) != 1 {
		return fmt.Errorf("%s has %d main packages; name exactly one", g.Package, len(made))
	}
	binary, err := os.Open(filepath.Join(folder, made[0].Name()))
	if err != nil {
		return err
	}
	defer binary.Close()
	return use(binary)
}

func writeProgramLayer(to io.Writer, name string, binary *os.File) error {
	info, err := binary.Stat()
	if err != nil {
		return err
	}
	layer := tar.NewWriter(to)
	for _, header := range []tar.Header{{Name: programFolder + "/", Typeflag: tar.TypeDir, Mode: 0o755}, {Name: name, Size: info.Size(), Mode: 0o755}} {
		if err := layer.WriteHeader(&header); err != nil {
			return err
		}
	}
	if _, err := io.Copy(layer, binary); err != nil {
		return err
	}
	return layer.Close()
}

func putJSON[Document any](store cache.Cache, mediaType string, document Document) (ocispec.Descriptor, error) {
	data, err := json.Marshal(document)
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	return store.PutBytes(mediaType, data)
}
