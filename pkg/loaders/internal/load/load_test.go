package load

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders/access"
	"github.com/devload/devload/pkg/loaders/target"
)

func TestOptionsThatCannotWorkAreWrongUsage(t *testing.T) {
	for setting, options := range map[string]Options{
		"--stall-timeout": {Access: access.Options{StallTimeout: -time.Second}},
		"--pin":           {Access: access.Options{Via: detect.ViaRegistry}, Pin: true},
	} {
		_, err := Connect(t.Context(), &detect.Cluster{}, nil, options)
		if problem.CodeOf(err) != problem.Usage || !strings.Contains(err.Error(), setting) {
			t.Errorf("for %s, got %v", setting, err)
		}
	}
}

func TestEachCauseIsNamedOnceWithItsNodes(t *testing.T) {
	app := Entry{Image: &image.Image{Name: "docker.io/library/app:dev"}}
	for _, name := range []string{"a", "b", "c"} {
		node := &access.Node{Node: detect.Node{Name: name}}
		app.Targets = append(app.Targets, &target.Target{Node: node})
	}
	app.Targets[0].Succeed(target.Loaded)
	app.Targets[1].Fail(errors.New("disk on fire"))
	app.Targets[2].Fail(errors.New("disk on fire"))
	err := nodeFailures([]Entry{app})
	if problem.CodeOf(err) != problem.NodeFailed || err.Error() != "load app:dev on b, c: disk on fire" {
		t.Errorf("got %v", err)
	}
}
