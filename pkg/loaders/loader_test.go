package loaders

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/loaders/access"
)

func TestOptionsThatCannotWorkAreWrongUsage(t *testing.T) {
	for setting, options := range map[string]Options{
		"--stall-timeout": {Options: access.Options{StallTimeout: -time.Second}},
		"--pin":           {Options: access.Options{Via: detect.ViaRegistry}, Pin: true},
	} {
		_, err := Connect(t.Context(), &detect.Cluster{}, options)
		if problem.CodeOf(err) != problem.Usage || !strings.Contains(err.Error(), setting) {
			t.Errorf("for %s, got %v", setting, err)
		}
	}
}

func TestEachCauseIsNamedOnceWithItsNodes(t *testing.T) {
	app := &group{report: ImageReport{Name: "docker.io/library/app:dev"}}
	for _, name := range []string{"a", "b", "c"} {
		node := &access.Node{Node: detect.Node{Name: name}}
		app.targets = append(app.targets, &target{node: node})
	}
	app.targets[0].succeed(Loaded)
	app.targets[1].fail(errors.New("disk on fire"))
	app.targets[2].fail(errors.New("disk on fire"))
	err := nodeFailures([]*group{app})
	if problem.CodeOf(err) != problem.NodeFailed || err.Error() != "load app:dev on b, c: disk on fire" {
		t.Errorf("got %v", err)
	}
}
