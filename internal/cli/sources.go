package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/devload/devload/internal/app/manifests"
	"github.com/devload/devload/internal/app/record"
	"github.com/devload/devload/internal/app/skaffold"
	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/pkg/image"
)

// missingPolicy is what to do about an image that manifests name and this machine lacks.
type missingPolicy string

const (
	missingSkip missingPolicy = "skip"
	missingFail missingPolicy = "fail"
	missingPull missingPolicy = "pull"
)

func (m *missingPolicy) String() string { return string(*m) }
func (*missingPolicy) Type() string     { return "skip|fail|pull" }

func (m *missingPolicy) Set(value string) error {
	if *m = missingPolicy(value); !slices.Contains([]missingPolicy{missingSkip, missingFail, missingPull}, *m) {
		return errors.New("it must be skip, fail or pull")
	}
	return nil
}

// stdin is nil on a terminal, where a read would only wait.
func (a *app) stdin() io.Reader {
	if isTerminal(a.streams.In) {
		return nil
	}
	return a.streams.In
}

// namedImages reads --from-manifests and --from-build. A read of a pipe cannot be cancelled, only left behind.
func (a *app) namedImages(ctx context.Context, request loadRequest) ([]manifests.Use, error) {
	var uses []manifests.Use
	read := make(chan error, 1)
	go func() {
		var err error
		uses, err = a.readNamedImages(request)
		read <- err
	}()
	select {
	case err := <-read:
		return uses, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (a *app) readNamedImages(request loadRequest) ([]manifests.Use, error) {
	uses, err := manifests.Images(request.fromManifests, a.stdin())
	if err != nil || request.fromBuild == "" {
		return uses, err
	}
	name, from := "standard input", a.stdin()
	if request.fromBuild != "-" {
		file, err := os.Open(request.fromBuild)
		if err != nil {
			return nil, problem.Config.Errorf("%w; check --from-build", err)
		}
		defer file.Close()
		name, from = request.fromBuild, file
	} else if from == nil {
		return nil, problem.Usage.Errorf("there is no standard input to read; pipe `skaffold build --quiet` in")
	}
	builds, err := skaffold.ReadBuilds(name, from)
	for _, each := range builds {
		parsed, _ := image.ParseName(each.Tag)
		uses = append(uses, manifests.Use{Typed: each.Tag, Name: parsed, Place: name})
	}
	return uses, err
}

// passedOver is a named image that is not loaded.
type passedOver struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
}

// finder looks for named images on this machine.
type finder struct {
	*app
	policy   missingPolicy
	builds   []record.Build
	docker   engine.Local
	noEngine error

	sources []image.Source
	passed  []passedOver
}

// findSources returns where the named images are. It does not touch the cluster.
func (a *app) findSources(ctx context.Context, uses []manifests.Use, policy missingPolicy) ([]image.Source, error) {
	f := &finder{app: a, policy: policy, builds: a.recordedBuilds(), passed: []passedOver{}}
	if slices.ContainsFunc(uses, func(use manifests.Use) bool { return use.Name.Tag() != "" }) {
		f.docker, f.noEngine = engine.ConnectLocal(ctx)
		if f.noEngine == nil {
			defer f.docker.Close()
		}
	}
	var failures []error
	for _, use := range uses {
		if err := f.find(ctx, use); err != nil && !slices.Contains(failures, err) {
			failures = append(failures, err)
		}
	}
	a.extra = map[string][]passedOver{"passedOver": f.passed}
	return f.sources, errors.Join(failures...)
}

func (f *finder) pass(use manifests.Use, reason string) {
	f.passed = append(f.passed, passedOver{use.Typed, reason})
	if !f.quiet {
		f.note("Passing over %s: %s", use.Typed, reason)
	}
}

func (f *finder) find(ctx context.Context, use manifests.Use) error {
	if use.Name == "" {
		_, err := image.ParseName(use.Typed)
		if f.policy != missingSkip {
			return problem.Config.Errorf("%s: %w", use.Place, err)
		}
		f.warn("%s: %s", use.Place, err)
		return nil
	}
	if use.Name.Tag() == "" {
		f.pass(use, "it is pinned by digest, and left to its registry")
		return nil
	}
	for _, each := range f.builds {
		// The engine knows neither content references nor what devload built without it.
		if each.Ref == string(use.Name) || isCachedAs(each, use.Name) {
			f.sources = append(f.sources, image.Source{From: each.Source, As: each.Name})
			return nil
		}
	}
	err := f.noEngine
	if err == nil {
		_, err = f.docker.Image(ctx, onlyAsName(use.Typed))
	}
	if err == nil {
		f.sources = append(f.sources, image.Source{From: image.EnginePrefix + use.Typed})
		return nil
	}
	return f.missing(use, err)
}

// onlyAsName spells out the tag of a name such as db, which an engine would also try as the start of an ID.
func onlyAsName(typed string) string {
	if strings.Trim(typed, "0123456789abcdef") == "" {
		return typed + ":latest"
	}
	return typed
}

func (f *finder) missing(use manifests.Use, why error) error {
	absent, built := problem.CodeOf(why) == problem.ImageNotFound, skaffold.Built(use.Name)
	switch {
	case f.policy == missingPull && !built && (absent || f.noEngine != nil):
		f.sources = append(f.sources, image.Source{From: image.RegistryPrefix + use.Typed})
	case !absent && (built || f.policy != missingSkip || !skaffold.RunsHook()):
		return why
	case !absent:
		// A hook also runs where skaffold builds elsewhere and pushes.
		f.pass(use, "there is no engine in reach")
	case f.policy != missingSkip:
		return problem.ImageNotFound.Errorf("%s: %w", use.Place, why)
	case built:
		f.passed = append(f.passed, passedOver{use.Typed, "the engine lacks it"})
		f.warn("skaffold built %s, but the engine lacks it, so its pods will not start; that is harmless for `skaffold render` and `delete`", use.Typed)
	default:
		f.pass(use, "the engine lacks it")
	}
	return nil
}
