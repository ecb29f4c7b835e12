//go:build unix

package patchbuild

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/opencontainers/go-digest"
)

func TestARecordOfVersion1LeadsToOneWholeBuild(t *testing.T) {
	for name, findRecord := range map[string]func(p *project) (path string){
		"as d61e2fc wrote it": func(p *project) string { return releasedRecord(p.t) },
		"though it fits the image in the engine": func(p *project) string {
			p.buildWhole()
			steps := p.start()
			return steps.cache.NotePath(steps.Notes())
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t, "COPY src /src")
			p.options.Key = imageName
			releasedKey := digest.FromString(fmt.Sprintf("whole build 1\n%s\n%s", p.build.Context, imageName))
			p.must(os.Rename(findRecord(p), p.start().cache.NotePath(releasedKey)))

			p.edit("src/a=2")
			if patch, err := p.start().Plan(t.Context()); !errors.Is(err, ErrNoWholeBuild) {
				t.Fatalf("got the patch build %+v and %v, want a whole build", patch, err)
			}
			whole := p.buildWhole()

			p.edit("src/a=33")
			patch, _ := p.store()
			if got, want := describeLayer(patch.layer), "src/:755 src/a:644=33"; got != want || patch.BaseID != whole {
				t.Errorf("got %q above %s, want %q above %s", got, patch.BaseID, want, whole)
			}
		})
	}
}
