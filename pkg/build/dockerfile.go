package build

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/buildtool"
	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/internal/format/buildlog"
	"github.com/devload/devload/pkg/build/patchbuild"
	"github.com/devload/devload/pkg/build/warm"
	"github.com/devload/devload/pkg/clients"
	"github.com/devload/devload/pkg/event"
)

// Dockerfile builds with BuildKit, into the engine.
type Dockerfile struct {
	Context string // A folder or a URL; empty means the current folder.
	File    string // Relative to Context; empty means Dockerfile, or else Containerfile or dockerfile.
	Target  string
	Args    map[string]string
	Secrets []Secret
	SSH     []SSH

	Inline string // The Dockerfile's text, in place of File.
	// Contexts are the named contexts. Each is a folder, a URL or docker-image://NAME.
	Contexts map[string]string
	Flags    []string // More words for `docker build`.
	Dir      string   // Where the paths in Contexts and Flags start; empty means the current folder.
	// Env holds variables for secrets and Flags, which count where the environment lacks them.
	Env map[string]string
}

// Secret is a file or an environment variable for RUN --mount=type=secret.
type Secret struct{ ID, File, Env string }

// SSH is key files or an agent's socket for RUN --mount=type=ssh. No paths means SSH_AUTH_SOCK.
type SSH struct {
	ID    string
	Paths []string
}

// buildForEachPlatform is the advice for an engine that holds an image for only one platform.
const buildForEachPlatform = "build for each with `devload build --load --platform OS/ARCH --nodes A,B`"

// Build makes a patch build where it may and can, and otherwise a whole build.
// The source is the engine's ID of the image, unless Options.InLoop keeps the image in the cache.
func (d *Dockerfile) Build(ctx context.Context, request Request) (Result, error) {
	build := d.settings(request.Options)
	build.Name = request.Name
	build.Log = request.Log
	build.Flags = slices.DeleteFunc(build.Flags, func(flag engine.Flag) bool { return request.dropsFlag(ctx, flag) })
	family := warm.FamilyOf(build.Context, build.Dockerfile) // writeFiles may give it a temporary Dockerfile.
	removeFiles, err := d.writeFiles(&build)
	if err != nil {
		return Result{}, err
	}
	defer removeFiles()
	if err := checkPresent(build); err != nil {
		return Result{}, setupError{err}
	}
	local, err := request.tools.engine()
	if err != nil {
		return Result{}, setupError{err}
	}
	target, options := request.job.target, request.Options
	patching := patchbuild.Options{
		Key: target.Identity(), InCache: options.InLoop, Changes: options.Changes, Sources: options.Sources,
	}
	if options.InLoop && len(target.Mappings) > 0 {
		patching.Mappings, patching.MappingRefusal = target.Mappings, mappingRefusal(ctx, target)
	}
	steps := patchbuild.New(ctx, local, withLinks(build, request.Built), patching)
	defer steps.Close()
	result := Result{FromDockerfile: true, Notes: steps.Notes(), Caches: family.String()}
	var notEarly error
	if target.MayPatch {
		refusal := result.makePatch(ctx, steps, request.job)
		if refusal == nil {
			return result, nil
		}
		notEarly = request.job.offerEarly(ctx, steps)
		if ctx.Err() != nil {
			return Result{}, context.Cause(ctx)
		}
		explainWholeBuild(ctx, request.Name, refusal)
	}
	id, syncs, err := steps.Whole(ctx, func(log io.Writer, contextKey string) (id digest.Digest, err error) {
		keyed := build
		keyed.Log, keyed.ContextKey = log, contextKey
		id, result.Warm, err = buildWarm(ctx, local, keyed, family, request)
		return id, err
	})
	result.Source.From, result.Syncs = id.String(), syncs
	result.Syncs.Refusal = cmp.Or(syncs.Refusal, notEarly)
	if err == nil && len(patching.Mappings) > 0 {
		result.addMappings(ctx, steps, target)
	}
	return result, buildlog.InDockerfile(err, build.Dockerfile)
}

// writeFiles gives the builder a file for an inline Dockerfile, for each secret that only Env has,
// and for ignore patterns that it would not find.
func (d *Dockerfile) writeFiles(build *engine.Build) (remove func(), err error) {
	type file struct {
		path *string
		name string
		text string
	}
	var files []file
	text := []byte(d.Inline)
	// Docker does not read podman's ignore file, but it does read one that lies beside the Dockerfile.
	patterns := onlyPodmansPatterns(*build)
	if patterns != "" && d.Inline == "" {
		text, _ = os.ReadFile(build.Dockerfile) // The build reports a missing file.
	}
	if len(text) > 0 {
		name := filepath.Base(cmp.Or(build.Dockerfile, "Dockerfile"))
		files = append(files, file{&build.Dockerfile, name, string(text)})
		if patterns != "" {
			files = append(files, file{new(string), name + ".dockerignore", patterns})
		}
	}
	for i, secret := range build.Secrets {
		_, isExported := os.LookupEnv(secret.Env)
		value, isKnown := d.Env[secret.Env]
		if isKnown && !isExported {
			build.Secrets[i].Env = ""
			files = append(files, file{&build.Secrets[i].File, fmt.Sprint("secret", i), value})
		}
	}
	if len(files) == 0 {
		return func() {}, nil
	}
	folder, err := buildtool.TemporaryFolder()
	if err != nil {
		return nil, err
	}
	remove = func() { _ = os.RemoveAll(folder) }
	for _, each := range files {
		*each.path = filepath.Join(folder, each.name)
		if err := os.WriteFile(*each.path, []byte(each.text), 0o600); err != nil {
			remove()
			return nil, err
		}
	}
	return remove, nil
}

// checkPresent checks that the files and variables which a build names exist.
func checkPresent(build engine.Build) error {
	for _, path := range []string{build.Context, build.Dockerfile} {
		_, err := os.Stat(path)
		if err != nil && !engine.IsRemote(build.Context) {
			return problem.Config.Errorf(
				"cannot build %s: %w; check its context and file, which is relative to the context", build.Name, err)
		}
	}
	for _, secret := range build.Secrets {
		_, isSet := os.LookupEnv(secret.Env)
		if secret.Env != "" && !isSet {
			return problem.Config.Errorf(
				"cannot build %s: its secret %s comes from the variable %s, which is not set; export it",
				build.Name, secret.ID, secret.Env)
		}
	}
	return nil
}

// dockerTools looks for the engine and for buildx at most once, however many targets need them.
type dockerTools struct {
	engine    func() (engine.Local, error)
	hasBuildx func() bool
}

func newDockerTools(ctx context.Context, shared *clients.Clients) *dockerTools {
	return &dockerTools{
		engine:    sync.OnceValues(func() (engine.Local, error) { return shared.ImageEngine(ctx) }),
		hasBuildx: sync.OnceValue(func() bool { return buildtool.HasBuildx(ctx) }),
	}
}

func (t *dockerTools) buildWith(
	ctx context.Context, local engine.Local, build engine.Build, request Request,
) (id digest.Digest, err error) {
	switch local := local.(type) {
	case *engine.Engine:
		id, err = t.buildInEngine(ctx, local, build, request)
	case *engine.Nerdctl:
		id, err = runNerdctl(ctx, local, withLinks(build, request.Built))
	}
	return id, err
}

func (t *dockerTools) buildInEngine(
	ctx context.Context, docker *engine.Engine, build engine.Build, request Request,
) (id digest.Digest, err error) {
	// To ask for buildx takes a tenth of a second, so one that has built before is only asked after a failure.
	tryBuildx := !docker.FoundByPodman() && (hasBuildxBuilt() || t.hasBuildx())
	if tryBuildx {
		id, err = runFittingBuildx(ctx, docker, withLinks(build, request.Built), request)
	}
	switch {
	case tryBuildx && (err == nil || t.hasBuildx() || ctx.Err() != nil):
	case docker.IsPodman(ctx):
		id, err = runPodman(ctx, withLinks(build, request.Built))
	default:
		id, err = buildThroughAPI(ctx, docker, build, request)
	}
	if err != nil && len(build.Platforms) > 1 && refusesSeveralPlatforms(err) {
		return "", fmt.Errorf("%w; only Docker's containerd image store holds an image for several platforms, "+
			"so turn that on, or %s", err, buildForEachPlatform)
	}
	return id, err
}

// buildThroughAPI links to a renamed base by giving it its own name too, since the API has no named contexts.
func buildThroughAPI(
	ctx context.Context, docker *engine.Engine, build engine.Build, request Request,
) (digest.Digest, error) {
	for needed, built := range renamedBases(request.Built) {
		event.WarnOncef(ctx,
			"%s is also tagged %s, since without buildx the images that need it know no other name", built, needed)
		if err := docker.Tag(ctx, built, needed); err != nil {
			return "", err
		}
	}
	return docker.Build(ctx, build)
}

// refusesSeveralPlatforms matches the text of the error, since the engine gives it no code.
func refusesSeveralPlatforms(err error) bool {
	return strings.Contains(err.Error(), "manifest lists") || strings.Contains(strings.ToLower(err.Error()), "multi")
}
