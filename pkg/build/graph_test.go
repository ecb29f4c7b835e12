package build

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/pkg/image"
)

// workshop makes builders that take a second, and notes what they do.
type workshop struct {
	mu           sync.Mutex
	active, most int
	built        []string
}

type step struct {
	*workshop
	needs []string
	fails bool
}

func (w *workshop) target(name string, needs ...string) Target {
	return Target{Name: name, Builder: step{workshop: w, needs: needs, fails: strings.HasPrefix(name, "broken")}}
}

func (step) Inputs(context.Context, bool) Inputs { return Inputs{} }

func (s step) Needs(context.Context, Options) (needs []Need) {
	for _, name := range s.needs {
		needs = append(needs, Need{Name: name})
	}
	return needs
}

func (s step) Build(_ context.Context, request Request) (Result, error) {
	s.mu.Lock()
	s.active++
	s.most = max(s.most, s.active)
	s.mu.Unlock()
	time.Sleep(time.Second)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.active--
	if s.fails {
		return Result{}, errors.New("it broke")
	}
	parts := []string{request.Name}
	for _, name := range s.needs {
		parts = append(parts, "("+request.Built[name].Source.From+")")
	}
	made := strings.Join(parts, "")
	s.built = append(s.built, made)
	return Result{Source: image.Source{From: made}}, nil
}

func runInBubble(t *testing.T, options Options, targets ...Target) (err error) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { _, err = Run(t.Context(), targets, options) })
	return err
}

func TestImageIsBuiltFromThisRunsBase(t *testing.T) {
	var w workshop
	renamed := w.target("base:v2", "public:1")
	renamed.Alias = "base:dev"
	err := runInBubble(t, Options{},
		w.target("app:dev", "lib:dev"), w.target("lib:dev", "docker.io/library/base:dev"), renamed)
	if want := "app:dev(lib:dev(base:v2()))"; err != nil || w.built[2] != want {
		t.Errorf("built %q, %v; want %s last", w.built, err, want)
	}
}

func TestFailedBaseSkipsOnlyWhatNeedsIt(t *testing.T) {
	var w workshop
	err := runInBubble(t, Options{},
		w.target("child:dev", "broken:dev"), w.target("broken:dev"),
		w.target("leaf:dev", "child:dev"), w.target("other:dev"))
	if !slices.Equal(w.built, []string{"other:dev"}) || problem.CodeOf(err) != problem.BuildFailed ||
		!strings.HasPrefix(err.Error(), "build broken:dev") ||
		!strings.Contains(err.Error(), "child:dev was not built, since it needs broken:dev") {
		t.Errorf("built %q, %v", w.built, err)
	}
}

func TestCycleIsRefusedByName(t *testing.T) {
	var w workshop
	err := runInBubble(t, Options{},
		w.target("top:dev", "a:dev"), w.target("a:dev", "b:dev"), w.target("b:dev", "a:dev"))
	if len(w.built) > 0 || !strings.Contains(fmt.Sprint(err), ": a:dev needs b:dev needs a:dev;") {
		t.Errorf("built %q, %v", w.built, err)
	}
}

func TestJobsBoundTheBuildsAtOnce(t *testing.T) {
	var w workshop
	var targets []Target
	for i := range 200 {
		targets = append(targets, w.target(fmt.Sprint("app:", i)))
	}
	err := runInBubble(t, Options{Jobs: 3}, targets...)
	if err != nil || w.most != 3 || len(w.built) != 200 {
		t.Errorf("%d were built, %d at once, with %v", len(w.built), w.most, err)
	}
}

func TestWhatADockerfileNeeds(t *testing.T) {
	for _, c := range []struct {
		want    string
		builder Dockerfile
	}{
		{"base:dev", Dockerfile{Inline: "\ufefffrom --platform=$BUILDPLATFORM \\\r\n base:dev as one\r\nFROM ONE\r\n"}},
		{"", Dockerfile{Inline: "FROM scratch\nRUN <<END\nFROM a:1\nEND\n# FROM b:1"}},
		{"acme/base:2", Dockerfile{
			Inline: "ARG R=acme\nARG V=1 B=\"${R}/base\"\nFROM $B:${V}", Args: map[string]string{"V": "2"},
		}},
		{"base:3", Dockerfile{Inline: "ARG V\nFROM base:${V:-1}", Flags: []string{"--build-arg", "V=3"}}},
		{"a:1", Dockerfile{Inline: "FROM scratch\nONBUILD COPY --from=a:1 / /"}},
		{"base:linux", Dockerfile{Inline: "FROM base:$TARGETOS"}},
		{"a:1 b:1 c:1", Dockerfile{
			Inline: "FROM a:1\nFROM scratch\nCOPY --from=0 / /\n" +
				"COPY --link --from=b:1 / /\nRUN --mount=type=bind,from=c:1 ls",
		}},
		{"dev:1", Dockerfile{Inline: "FROM dev:1 AS dev\nFROM release:1", Target: "dev"}},
		{"last:1", Dockerfile{Inline: "FROM unused:1 AS unused\nFROM last:1"}},
		{"linked:1", Dockerfile{
			Inline: "FROM base\nCOPY --from=lib / /",
			Contexts: map[string]string{
				"base": "docker-image://linked:1", "lib": "../lib", "no": "docker-image://no:1",
			},
		}},
	} {
		var names []string
		for _, need := range c.builder.Needs(t.Context(), Options{}) {
			names = append(names, need.Name)
		}
		if got := strings.Join(names, " "); got != c.want {
			t.Errorf("%q needs %q, want %q", c.builder.Inline, got, c.want)
		}
	}
}
