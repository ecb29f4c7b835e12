//go:build linux

// Package projects has real projects with their usual Dockerfiles, for the tests and the benchmark.
//
// [Fetch] makes them outside the lab. Inside, [Open] gives the engine a project's base images and serves its
// dependencies, so that its Dockerfile builds unchanged.
//
// Each folder of recipes has a make.sh, which leaves three folders in the project's part: project, mirror, and added,
// which has the files that differ once the spare dependency is added.
package projects

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/internal/parts"
	"github.com/devload/devload/integration/lab/process"
)

//go:embed all:recipes
var recipes embed.FS

// Kind is one of the projects. All but [Operator] answer GET / on port 8080 with their mark.
type Kind struct {
	Name       string
	EditedFile string // The file that holds the mark.
	Spare      string // The dependency that [Copy.AddDependency] adds, as it appears in the mirror's paths.
	FinalBase  string // The base image of the Dockerfile's last stage.

	mirrorPort int
	stack      func(c parts.Cache, ctx context.Context, mirror string) (parts.Stack, error)
}

// The projects.
var (
	// Operator is kubebuilder's scaffold with the kind Guestbook. Its reconciler logs the mark.
	Operator = Kind{
		Name: "operator", EditedFile: "internal/controller/guestbook_controller.go", Spare: "go-humanize",
		FinalBase: "gcr.io/distroless/static:nonroot", mirrorPort: 8471, stack: parts.Cache.GoStack,
	}
	// Rust is a service on axum.
	Rust = Kind{
		Name: "rust", EditedFile: "src/main.rs", Spare: "hex",
		FinalBase: "debian:bookworm-slim", mirrorPort: 8472, stack: parts.Cache.RustStack,
	}
	// Spring is a service on Spring Boot, built by Maven.
	Spring = Kind{
		Name: "spring", EditedFile: "src/main/java/com/example/App.java", Spare: "commons-csv",
		FinalBase: "eclipse-temurin:21-jre", mirrorPort: 8473, stack: parts.Cache.JavaStack,
	}
	// TypeScript is a service on Express, compiled by tsc.
	TypeScript = Kind{
		Name: "typescript", EditedFile: "src/index.ts", Spare: "dayjs",
		FinalBase: "node:22-slim", mirrorPort: 8474, stack: parts.Cache.NodeStack,
	}
	// FastAPI is a service under `uvicorn --reload`.
	FastAPI = Kind{
		Name: "fastapi", EditedFile: "main.py", Spare: "humanize",
		FinalBase: "python:3.12-slim", mirrorPort: 8475, stack: parts.Cache.PythonStack,
	}

	// All lists them.
	All = []Kind{Operator, Rust, Spring, TypeScript, FastAPI}
)

// mirrorAddress is on the main engine's bridge. It is fixed, because the base images hold it.
func (k Kind) mirrorAddress() string {
	return net.JoinHostPort("10.200.0.1", strconv.Itoa(k.mirrorPort))
}

// Fetch makes the parts that the cache lacks. They are large, so [lab.Host.Fetch] leaves them out.
func Fetch(ctx context.Context, host *lab.Host) error {
	if err := host.Cache().InstallHostPackages(ctx); err != nil {
		return err
	}
	var group errgroup.Group // One project's failure need not waste the others' downloads.
	group.SetLimit(3)
	failures := make([]error, len(All))
	for i, kind := range All {
		group.Go(func() error {
			_, _, failures[i] = kind.gather(ctx, host.Cache())
			return nil
		})
	}
	return errors.Join(group.Wait(), errors.Join(failures...))
}

func (k Kind) gather(ctx context.Context, cache parts.Cache) (part string, _ parts.Stack, _ error) {
	stack, err := k.stack(cache, ctx, k.mirrorAddress())
	if err != nil {
		return "", stack, err
	}
	recipe, err := fs.Sub(recipes, "recipes/"+k.Name)
	if err != nil {
		return "", stack, err
	}
	part, err = cache.FromRecipe(ctx, k.Name+"-project", recipe, stack, k.mirrorAddress())
	return part, stack, err
}

// Project is a project that can be built in the lab.
type Project struct {
	Kind
	Mirror *Mirror

	part  string
	bases map[string]string
}

// Open loads the project's base images into the lab's main engine, and serves its mirror until [Project.Close].
// It waits while the same project is open elsewhere in the lab, so the mirror's requests are all the caller's.
func Open(ctx context.Context, kind Kind) (*Project, error) {
	current, err := lab.Current()
	if err != nil {
		return nil, err
	}
	host, err := lab.NewHost(ctx, log.New(os.Stderr, "lab: ", 0))
	if err != nil {
		return nil, err
	}
	cache := host.Cache()
	cache.FindOnly = true
	part, stack, err := kind.gather(ctx, cache)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w; run `bin/lab fetch -projects` outside the lab", kind.Name, err)
	}
	p := &Project{Kind: kind, part: part, bases: stack.Images}
	p.Mirror, err = startMirror(ctx, kind.mirrorAddress(), filepath.Join(part, "mirror"))
	if err != nil {
		return nil, fmt.Errorf("serve the mirror of %s: %w", kind.Name, err)
	}
	if err := p.LoadBases(ctx, &current.Engine); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

// Close stops the mirror. The base images stay.
func (p *Project) Close() error { return p.Mirror.stop() }

// LoadBases gives an engine the base images that it lacks.
func (p *Project) LoadBases(ctx context.Context, engine *lab.Engine) error {
	for name, archive := range p.bases {
		// A second name, after the part, shows that the first still means this very image.
		witness := "devload-lab/part:" + filepath.Base(filepath.Dir(filepath.Dir(archive)))
		ids, err := process.Output(engine.Docker(ctx, "image", "inspect", "--format={{.Id}}", name, witness))
		if first, second, _ := strings.Cut(ids, "\n"); err == nil && first == second {
			continue
		}
		if err := process.Run(engine.Docker(ctx, "load", "--input", archive)); err != nil {
			return err
		}
		if err := process.Run(engine.Docker(ctx, "tag", name, witness)); err != nil {
			return err
		}
	}
	return nil
}
