package prune

import (
	"strings"
	"testing"

	"github.com/devload/devload/internal/workload/nodestate"
	"github.com/devload/devload/pkg/event"
)

func TestWhichBuildsANameTakes(t *testing.T) {
	inventory := node(ours("r.io/app:dev", "4"), ours("r.io/app:worker", "3"))
	for typed, want := range map[string]struct{ builds, warning string }{
		"r.io/app":      {builds: "4321"},
		"app":           {builds: "4321"},
		"app:dev":       {builds: "421"},
		refOf("2"):      {builds: "2"},
		"other.io/app":  {warning: "no node has a build of other.io/app that devload loaded"},
		"r.io/apps:dev": {warning: "no node has a build of r.io/apps:dev that devload loaded; did you mean r.io/app?"},
	} {
		filter, err := ParseFilter([]string{typed})
		if err != nil {
			t.Fatal(err)
		}
		var warnings []string
		ctx := event.Listen(t.Context(), func(e event.Event) { warnings = append(warnings, e.Text) })
		filter = filter.resolve(ctx, []nodestate.Inventory{inventory})
		var builds strings.Builder
		for _, build := range buildsOn(inventory, &Use{}) {
			if filter.takes(build) {
				builds.WriteString(build.ID.Encoded()[:1])
			}
		}
		if builds.String() != want.builds || strings.Join(warnings, "") != want.warning {
			t.Errorf("%s takes %q with %q, want %+v", typed, &builds, warnings, want)
		}
	}
}
