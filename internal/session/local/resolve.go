package local

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/internal/session/record"
	"github.com/devload/devload/pkg/build/patchbuild"
	"github.com/devload/devload/pkg/clients"
	"github.com/devload/devload/pkg/image"
)

// Resolver decides which image a name stands for. It is for one goroutine.
type Resolver struct {
	builds  []record.Build
	savedAt func(record.Build) time.Time
	clients *clients.Clients

	// The engine is connected to on first need. A failure is kept, so that many names wait for it only once.
	engine   engine.Local
	noEngine error
}

// NewResolver chooses between the project's recorded builds and the images in the engine.
func NewResolver(connections *clients.Clients, recorded record.Record) *Resolver {
	builds, _ := recorded.Builds() // With no readable record, every name is the engine's.
	return &Resolver{builds: builds, savedAt: recorded.SavedAt, clients: connections}
}

// Choice is the image that a name stands for.
type Choice struct {
	Source image.Source
	// Recorded is true if the image is one of the project's builds. Otherwise it is the engine's, if that has one.
	Recorded bool

	name   string
	reason string // Empty unless the project and the engine have different images of this name.
}

// Explain says which of two images of one name was taken, and why. It is empty if there was only one.
// The verb says what happens to the image, such as "loaded".
func (c Choice) Explain(verb string) string {
	switch {
	case c.reason == "":
		return ""
	case c.Recorded:
		return fmt.Sprintf("the project's build of %s is %s, since %s; `devload load %s` loads the engine's",
			c.name, verb, c.reason, image.InEngine(c.name).From)
	}
	return fmt.Sprintf("the engine's %s is %s, since %s; plain `devload load` loads that", c.name, verb, c.reason)
}

// Resolve returns the newest build of a name. Every command that takes a name asks here.
//
// Go and wasm builds, and the patch builds of dev, are kept in devload's cache, so the engine can have another image
// of the same name. Only then is the engine asked.
func (r *Resolver) Resolve(ctx context.Context, typed string) Choice {
	inEngine := Choice{Source: image.InEngine(typed), name: typed}
	name, err := image.ParseName(typed)
	if err != nil {
		return inEngine
	}
	build, isRecorded := r.newestBuild(name)
	if !isRecorded {
		return inEngine
	}
	recorded := Choice{Source: build.ImageSource(), Recorded: true, name: typed}
	if build.Ref == string(name) {
		// A content reference means one image, wherever that is. It does not stand for the build's tag.
		recorded.Source.As = typed
		return recorded
	}
	rival, err := r.Inspect(ctx, typed)
	if err != nil {
		code := problem.CodeOf(err)
		if code != problem.ImageNotFound && code != problem.EngineUnreachable {
			recorded.reason = fmt.Sprintf("the engine could not be asked for a newer one (%s)", err)
		}
		return recorded
	}
	if isCopyOf(rival, build) {
		return recorded
	}
	named := namedAt(rival)
	switch {
	case build.Base.ID != "" && isStillBase(rival, build.Base):
		recorded.reason = "`devload dev` has patched the engine's image of that name"
	case build.Base.ID != "":
		inEngine.reason = "it was built after `devload dev` last ran"
		return inEngine
	case named.IsZero():
		recorded.reason = "the engine does not tell how old its image of that name is"
	case named.After(r.savedAt(build)):
		inEngine.reason = "it is newer than what `devload build` last made under that name"
		return inEngine
	default:
		recorded.reason = "it is newer than the engine's image of that name"
	}
	return recorded
}

// ResolveWithTag is Resolve, but a content reference brings the build's tag along while that still means this build.
func (r *Resolver) ResolveWithTag(ctx context.Context, typed string) Choice {
	choice := r.Resolve(ctx, typed)
	name, err := image.ParseName(typed)
	if err != nil || !choice.Recorded || !name.IsRef() {
		return choice
	}
	build, _ := r.newestBuild(name)
	if r.stillHasItsTag(ctx, build) {
		choice.Source = build.ImageSource()
	}
	return choice
}

func (r *Resolver) stillHasItsTag(ctx context.Context, build record.Build) bool {
	if build.ImageSource().Kind() != image.EngineSource {
		return r.Resolve(ctx, build.Name).Source == build.ImageSource()
	}
	current, err := r.Inspect(ctx, build.Name)
	return err == nil && current.ID.String() == build.Source
}

// newestBuild looks for a recorded build that has this content reference, or is in the cache under this name.
func (r *Resolver) newestBuild(name image.Name) (_ record.Build, found bool) {
	isOther := func(build record.Build) bool { return build.Ref != string(name) && !isCachedAs(build, name) }
	matching := slices.DeleteFunc(slices.Clone(r.builds), isOther)
	if len(matching) == 0 {
		return record.Build{}, false
	}
	byTime := func(a, b record.Build) int { return r.savedAt(a).Compare(r.savedAt(b)) }
	return slices.MaxFunc(matching, byTime), true
}

// Inspect asks the engine for its image of that name.
func (r *Resolver) Inspect(ctx context.Context, typed string) (engine.Image, error) {
	docker, err := r.connect(ctx)
	if err != nil {
		return engine.Image{}, err
	}
	// An engine would also try a name such as db as the start of an ID, unless its tag is spelt out.
	if strings.Trim(typed, "0123456789abcdef") == "" {
		typed += ":latest"
	}
	return docker.Image(ctx, typed)
}

// LacksEngine reports whether the engine was needed and could not be reached.
func (r *Resolver) LacksEngine() bool { return r.noEngine != nil }

func (r *Resolver) connect(ctx context.Context) (engine.Local, error) {
	if r.engine == nil && r.noEngine == nil {
		r.engine, r.noEngine = r.clients.ImageEngine(ctx)
	}
	return r.engine, r.noEngine
}

func isCachedAs(build record.Build, name image.Name) bool {
	own, err := image.ParseName(build.Name)
	return err == nil && own == name && build.ImageSource().Kind() == image.CacheSource
}

// isCopyOf reports whether devload itself put this build into the engine, for skaffold or for a cluster that shares it.
func isCopyOf(stored engine.Image, build record.Build) bool {
	if image.Name(build.Ref).IsRefOf(stored.ID) {
		return true
	}
	return slices.ContainsFunc(stored.Tags, func(tag string) bool {
		tagged, err := image.ParseName(tag)
		return err == nil && string(tagged) == build.Ref
	})
}

// isStillBase is false once the name has been built again, even if that gave the same image.
// A further tag also renews an image's time, and is no new build.
func isStillBase(stored engine.Image, base patchbuild.Below) bool {
	return stored.ID == base.ID && (stored.Tagged.UnixNano() == base.Tagged || len(stored.Tags) > base.Names)
}

// firstRealYear is before any image was built. Reproducible builds claim a fixed earlier date, such as 1970 or 1980.
const firstRealYear = 2010

// namedAt estimates when the engine's image got its name, and is zero if the engine gives no real time.
// Docker and nerdctl report when an image was last tagged. podman reports only when it was created.
func namedAt(stored engine.Image) time.Time {
	for _, candidate := range []time.Time{stored.Tagged, stored.Created} {
		if candidate.Year() >= firstRealYear {
			return candidate
		}
	}
	return time.Time{}
}
