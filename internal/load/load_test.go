package load

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/load/access"
	"github.com/devload/devload/internal/load/report"
	"github.com/devload/devload/internal/load/target"
	"github.com/devload/devload/pkg/detect"
)

func TestOptionsThatCannotWorkAreWrongUsage(t *testing.T) {
	for setting, options := range map[string]Options{
		"Options.StallTimeout": {Access: access.Options{StallTimeout: -time.Second}},
		"Options.Pin":          {Access: access.Options{Via: detect.ViaRegistry}, Pin: true},
	} {
		_, err := Connect(t.Context(), &detect.Cluster{}, nil, options)
		if problem.CodeOf(err) != problem.Usage || !strings.Contains(err.Error(), setting) {
			t.Errorf("for %s, got %v", setting, err)
		}
	}
}

func TestEachCauseIsNamedOnceWithItsNodes(t *testing.T) {
	app := entry{image: report.ImageReport{Name: "docker.io/library/app:dev"}}
	for _, name := range []string{"a", "b", "c"} {
		app.targets = append(app.targets, &target.Target{Outcome: report.NodeReport{Name: name}})
	}
	app.targets[0].Succeed(report.Loaded)
	app.targets[1].Fail(errors.New("disk on fire"))
	app.targets[2].Fail(errors.New("disk on fire"))
	err := nodeFailures([]entry{app})
	if problem.CodeOf(err) != problem.NodeFailed || err.Error() != "load app:dev on b, c: disk on fire" {
		t.Errorf("got %v", err)
	}
}
