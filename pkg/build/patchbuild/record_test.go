//go:build unix

package patchbuild

import (
	"errors"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/cache"
	"github.com/devload/devload/internal/driver/engine"
)

func TestWholeBuildsThatCannotBePatched(t *testing.T) {
	for want, spoil := range map[string]func(p *project){
		"no earlier whole build": func(p *project) { p.options.Key = "another image" },
		"a build argument has":   func(p *project) { p.build.Args = map[string]string{"A": "1"} },
		"with the flag no-cache": func(p *project) { p.build.Flags = []engine.Flag{{Name: "no-cache"}} },
		"no longer has its last": func(p *project) { p.engine.remove(p.buildWhole()) },
		"files came or went":     func(p *project) { p.meanwhile = "src/c=1 -src/c"; p.buildWhole() },
		"has ONBUILD":            func(p *project) { p.printed = "#6 [2/3] ONBUILD COPY . /"; p.buildWhole() },
		"does not fit the":       func(p *project) { p.instructions[0] = "COPY src /else"; p.buildWhole() },
		"there is no earlier": func(p *project) {
			if Forget(p.start().Notes(), false) == 0 {
				p.t.Error("nothing was freed")
			}
		},
	} {
		t.Run(want, func(t *testing.T) {
			p := newProject(t, "COPY src /app")
			p.buildWhole()
			spoil(p)
			p.edit("src/a=2")
			p.wantRefusal(want)
		})
	}
}

func TestAnEditDuringAWholeBuildIsInTheNextPatchBuild(t *testing.T) {
	p := newProject(t, "COPY src /app")
	p.meanwhile = "src/a=2"
	p.buildWhole()
	if got, want := p.outcome(), "app/:755 app/a:644=2"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAWatcherSparesTheSearch(t *testing.T) {
	p := newProject(t, "COPY src /app")
	p.options.Changes = &Changes{}
	p.buildWhole()
	p.edit("src/a=2 src/unreported=2")
	p.options.Changes.Add([]string{filepath.Join(p.build.Context, "src", "a")})
	for range 2 { // The second build must remember what the first has found.
		if got, want := p.outcome(), "app/:755 app/a:644=2"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	p.options.Changes.Forget()
	if got := p.outcome(); !strings.Contains(got, "app/unreported") {
		t.Errorf("a full search gives %q", got)
	}
}

func TestAWatcherLearnsOfTriggersFromAFailedBuild(t *testing.T) {
	for printed, want := range map[string]bool{"#6 [2/3] ONBUILD COPY a /\n": true, "#6 [2/3] COPY a /\n": false} {
		p := newProject(t, "COPY src /app")
		p.options.Changes = &Changes{}
		p.build.Flags = []engine.Flag{{Name: "no-cache"}}
		_, _, err := p.start().Whole(t.Context(), func(log io.Writer, _ string) (digest.Digest, error) {
			_, _ = io.WriteString(log, printed)
			return "", errors.New("a is missing")
		})
		if got := p.options.Changes.HasTriggers(p.build.Context); err == nil || got != want {
			t.Errorf("after %q the build has triggers: %t; its error is %v", printed, got, err)
		}
	}
}

// store makes a patch build, and returns it with its source.
func (p *project) store() (*Patch, string) {
	p.t.Helper()
	steps := p.start()
	patch, err := steps.Plan(p.t.Context())
	p.must(err)
	source, err := steps.Store(p.t.Context())
	p.must(err)
	return patch, source
}

func TestEachPatchBuildIsTheWholeBuildAndOneLayer(t *testing.T) {
	p := newProject(t, "COPY src /app")
	whole := p.buildWhole()
	_, below := p.engine.find(imageName)
	p.edit("src/a=2")
	p.store()
	p.edit("src/c=3")
	patch, source := p.store()

	id, config := p.engine.find(imageName)
	layers := config.RootFS.DiffIDs
	if id != patch.ID || source != id.String() || patch.BaseID != whole || patch.Files() != 2 {
		t.Errorf("the engine has %s, the source is %s, and the patch build is %+v", id, source, patch)
	}
	if len(layers) != 3 || !startsWith(layers, below.RootFS.DiffIDs) || len(config.History) != 3 {
		t.Fatalf("the image is %+v, above %+v", config, below)
	}
	if got, want := describeLayer(p.engine.blob(layers[2])), "app/:755 app/a:644=2 app/c:644=3"; got != want {
		t.Errorf("the patch layer is %q, want %q", got, want)
	}
}

func TestAPatchBuildInTheCacheLeavesTheEngineAlone(t *testing.T) {
	p := newProject(t, "COPY src /app")
	p.options.InCache = true
	whole := p.buildWhole()
	p.edit("-src/a")
	patch, source := p.store()
	manifest, isCached := strings.CutPrefix(source, cache.Prefix)
	if id, _ := p.engine.find(imageName); !isCached || id != whole || patch.Below.ID != whole {
		t.Fatalf("the engine has %s, the source is %s, and the patch build is %+v", id, source, patch)
	}
	for _, blob := range []digest.Digest{digest.Digest(manifest), patch.ID, digest.FromBytes(patch.layer)} {
		_, err := cache.Holding(blob)
		p.must(err)
	}
	if patch.Deleted() != "src/a" {
		t.Errorf("it hides %q", patch.Deleted())
	}
}

func TestAWholeBuildReplacesAPatchBuildOnlyWithTheSameFiles(t *testing.T) {
	for name, c := range map[string]struct {
		meanwhile func(p *project)
		replaces  bool
	}{
		"nothing happens":        {func(*project) {}, true},
		"the file is saved anew": {func(p *project) { p.edit("src/a=33") }, false},
		"another file is saved":  {func(p *project) { p.edit("src/c=3") }, false},
		"a RUN gives new files":  {func(p *project) { p.ranOutput = "new" }, false},
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t, "RUN make; COPY src /app")
			p.buildWhole()
			p.edit("src/a=22")
			steps := p.start()
			patch, err := steps.Plan(t.Context())
			p.must(err)
			c.meanwhile(p)
			id, syncs, err := steps.Whole(t.Context(), p.runBuilder)
			p.must(err)
			if (len(syncs.Patches) == 1) != c.replaces {
				t.Fatalf("the syncs are %+v", syncs)
			}
			if c.replaces && (syncs.Patches[0].Replaces != patch.ID || syncs.Patches[0].ID != id) {
				t.Errorf("%+v does not lead from %s to %s", syncs.Patches[0], patch.ID, id)
			}
		})
	}
}
