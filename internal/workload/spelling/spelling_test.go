package spelling

import (
	"testing"

	"github.com/devload/devload/pkg/image"
)

func TestClosestName(t *testing.T) {
	known := []image.Name{"x.io/web:dev", "x.io/db:dev", "x.io/frontend:dev", "x.io/frontends:dev", "x.io/postgres:16"}
	for typed, want := range map[image.Name]image.Name{
		"x.io/wbe:dev":      "x.io/web:dev",
		"x.io/web:dve":      "x.io/web:dev",
		"x.io/fronend:dev":  "x.io/frontend:dev",
		"x.oi/frontend:dev": "x.io/frontend:dev",
		"x.io/ui:dev":       "",
		"x.io/backend:dev":  "",
		"x.io/postgres:17":  "",
	} {
		got := Closest(typed, known)
		if got != want {
			t.Errorf("%s is taken for %q, want %q", typed, got, want)
		}
	}
}
