package local

import (
	"context"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/cache"
	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/internal/session/record"
	"github.com/devload/devload/pkg/build/patchbuild"
	"github.com/devload/devload/pkg/image"
)

// engineHolding answers to exactly the references that are its keys.
type engineHolding map[string]engine.Image

func (e engineHolding) Image(_ context.Context, reference string) (engine.Image, error) {
	found, has := e[reference]
	if !has {
		return found, problem.ImageNotFound.Errorf("no image %q", reference)
	}
	return found, nil
}

func (e engineHolding) Tags(context.Context) ([]string, error) {
	return slices.Collect(maps.Keys(e)), nil
}

func (engineHolding) Untag(context.Context, string) error { return nil }

func (engineHolding) Close() {}

func TestANameIsNeverTakenForAnID(t *testing.T) {
	// Docker finds db if an image's ID starts with db, and cafe:latest only if an image has that name.
	resolver := &Resolver{engine: engineHolding{"db": {}, "cafe": {}, "cafe:latest": {}, "web": {}}}
	for typed, want := range map[string]bool{"db": false, "cafe": true, "web": true} {
		_, err := resolver.Inspect(t.Context(), typed)
		found := err == nil
		if found != want {
			t.Errorf("%s gives the error %v", typed, err)
		}
	}
}

func TestAPatchBuildWinsUntilTheEngineBuildsAgain(t *testing.T) {
	whole, tagged := digest.FromString("whole"), time.Now().Add(time.Hour) // The engine's clock is ahead.
	built := record.Build{
		Name: "app:dev", Source: cache.Prefix + digest.FromString("patch").String(),
		Base: patchbuild.Below{ID: whole, Tagged: tagged.UnixNano(), Names: 2},
	}
	later := tagged.Add(time.Second)
	for name, c := range map[string]struct {
		inEngine engine.Image
		recorded bool
	}{
		"its base":                    {engine.Image{ID: whole, Tagged: tagged}, true},
		"its base, with one more tag": {engine.Image{ID: whole, Tagged: later, Tags: []string{"a", "b", "c"}}, true},
		"its base, built again":       {engine.Image{ID: whole, Tagged: later, Tags: []string{"a", "b"}}, false},
		"another build":               {engine.Image{ID: digest.FromString("other")}, false},
	} {
		resolver := &Resolver{builds: []record.Build{built}, engine: engineHolding{"app:dev": c.inEngine}}
		if choice := resolver.Resolve(t.Context(), "app:dev"); choice.Recorded != c.recorded {
			t.Errorf("beside %s, the choice is %+v", name, choice)
		}
	}
}

func TestResolveAndListAgreeOnTheNewestBuild(t *testing.T) {
	id := digest.FromString("cached")
	cached := image.Image{Name: "docker.io/library/app:dev", Variants: []*image.Variant{{ID: id}}}
	built := record.Build{Name: "app:dev", Source: cache.Prefix + id.String(), Ref: string(cached.Ref())}
	saved := time.Now()
	other := digest.FromString("other")
	earlier, later := saved.Add(-time.Second), saved.Add(time.Second)
	for name, c := range map[string]struct {
		inEngine            engine.Image
		recorded, explained bool
	}{
		"an older image":            {engine.Image{ID: other, Tagged: earlier}, true, true},
		"a newer image":             {engine.Image{ID: other, Tagged: later}, false, true},
		"an old image, newly named": {engine.Image{ID: other, Created: earlier, Tagged: later}, false, true},
		"a date of buildpacks":      {engine.Image{ID: other, Created: time.Unix(315532801, 0)}, true, true},
		"a copy, by its ID":         {engine.Image{ID: id, Tagged: later}, true, false},
		"a copy, by its reference":  {engine.Image{ID: other, Tagged: later, Tags: []string{built.Ref}}, true, false},
	} {
		resolver := &Resolver{builds: []record.Build{built}, engine: engineHolding{"app:dev": c.inEngine}}
		resolver.savedAt = func(record.Build) time.Time { return saved }
		choice := resolver.Resolve(t.Context(), "app:dev")
		explained := choice.Explain("loaded") != ""
		if choice.Recorded != c.recorded || explained != c.explained {
			t.Errorf("against %s, the choice is %+v", name, choice)
		}
		if listed := List(t.Context(), resolver).sources[cached.Name]; listed != choice.Source {
			t.Errorf("against %s, the list has %v, and a load takes %v", name, listed, choice.Source)
		}
		// Loading a content reference must not move the tag.
		byRef := resolver.Resolve(t.Context(), built.Ref)
		if byRef.Source != (image.Source{From: built.Source, As: built.Ref}) {
			t.Errorf("against %s, the content reference stands for %v", name, byRef.Source)
		}
	}
}

func TestOfTwoBuildsWithOneNameTheNewerWins(t *testing.T) {
	older := record.Build{Image: "api", Name: "app:test", Source: cache.Prefix + digest.FromString("api").String()}
	newer := record.Build{Image: "job", Name: "app:test", Source: cache.Prefix + digest.FromString("job").String()}
	saved := map[record.Build]time.Time{older: time.Unix(1, 0), newer: time.Unix(2, 0)}
	for _, builds := range [][]record.Build{{older, newer}, {newer, older}} {
		resolver := &Resolver{builds: builds, engine: engineHolding{}}
		resolver.savedAt = func(build record.Build) time.Time { return saved[build] }
		if got := resolver.Resolve(t.Context(), "app:test").Source; got != newer.ImageSource() {
			t.Errorf("among %v, the name stands for %v", builds, got)
		}
	}
}

func TestAnEngineThatFailsIsMentioned(t *testing.T) {
	built := record.Build{Name: "app:dev", Source: cache.Prefix + digest.FromString("cached").String()}
	for failure, wantsWarning := range map[error]bool{
		problem.EngineUnreachable.Errorf("no engine"): false,
		problem.Config.Errorf("no such context"):      true,
	} {
		resolver := &Resolver{builds: []record.Build{built}, noEngine: failure}
		resolver.savedAt = func(record.Build) time.Time { return time.Now() }
		choice := resolver.Resolve(t.Context(), "app:dev")
		warns := choice.Explain("loaded") != ""
		if !choice.Recorded || warns != wantsWarning {
			t.Errorf("after %q, the choice is %+v", failure, choice)
		}
	}
}
