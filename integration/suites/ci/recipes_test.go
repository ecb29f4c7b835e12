//go:build integration && projects

package ci

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab/projects"
)

// TestWarmRecipes types each recipe in a real project, and follows a save to the running program.
func TestWarmRecipes(t *testing.T) {
	harness.Slow(t)
	manual := harness.ReadFile(t, harness.InCheckout("docs/recipes.md"))
	blocks := regexp.MustCompile("(?s)```sh\n(.*?)\n(devload dev.*?)\n```").FindAllStringSubmatch(manual, -1)
	recipes := []struct {
		folder string
		kind   projects.Kind
		says   string // What dev says of the save.
	}{
		{"operator", projects.Operator, "Lease"},
		{"web", projects.TypeScript, "gets a whole build"},
		{"api", projects.FastAPI, "synced 1 file"},
	}
	harness.WantEqual(t, "the number of recipes", len(blocks), len(recipes))
	for i, recipe := range recipes {
		t.Run(recipe.folder, func(t *testing.T) {
			source, err := projects.Open(t.Context(), recipe.kind)
			harness.Check(t, err)
			t.Cleanup(func() { harness.Check(t, source.Close()) })
			p := harness.EmptyProject(t).InNamespace(harness.NewNamespace(t, "")).Installed()
			p.Dir = p.Path("../" + recipe.folder)
			harness.Check(t, os.Mkdir(p.Dir, 0o755))
			own, err := source.Write(p.Dir)
			harness.Check(t, err)
			harness.Check(t, own.Edit(harness.Unique("first"))) // A build that BuildKit has cached would fill no cache.

			p.Shell(blocks[i][1]).WantStatus(0)
			loop := p.Follow(p.Program("bash", "-c", "exec "+blocks[i][2]))
			p.Run("wait", "--timeout=10m")
			answer := "curl -sSf -m 5 http://127.0.0.1:8080/"
			if recipe.folder == "operator" {
				defer p.Shell("kubectl delete -k config/default")
				p.Shell("sed 's/^spec:/spec: {}/' config/samples/*guestbook.yaml | kubectl apply -f -").WantStatus(0)
				answer = "kubectl -n operator-system logs --tail=-1 -l control-plane=controller-manager"
			}
			for _, mark := range []string{own.Mark, p.Name} {
				if mark != own.Mark {
					harness.Check(t, own.Edit(mark))
					loop.Await(recipe.says)
				}
				harness.Eventually(t, func() error {
					if got := p.Shell(answer); !strings.Contains(got.Stdout, mark) {
						return fmt.Errorf("no %s in %s%s\n%s", mark, got.Stdout, got.Stderr,
							harness.ReadFile(t, loop.Log))
					}
					return nil
				})
			}
			before := p.Containers()
			p.Run("wait")
			if strings.Contains(blocks[i][2], "--sync") {
				harness.WantEqual(t, "the containers", p.Containers(), before)
			}
			t.Log(harness.ReadFile(t, loop.Log))
			loop.Interrupt()
		})
	}
}
