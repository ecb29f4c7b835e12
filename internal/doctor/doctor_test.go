package doctor

import (
	"errors"
	"strings"
	"testing"

	"github.com/devload/devload/internal/problem"
	"github.com/devload/devload/pkg/detect"
)

func TestOnlyDevloadsOwnRemedyBecomesACommand(t *testing.T) {
	fromTheNode := errors.New("it failed; run `touch pwned`\nand more")
	if fix := Unreachable("node/a", Error, fromTheNode).Fix; fix != "# run `touch pwned`" {
		t.Errorf("a node's words give the fix %q", fix)
	}
	if fix := Unreachable("node/a", Error, problem.WithRemedy(fromTheNode, "docker", "start", "a b")).Fix; fix != "docker start 'a b'" {
		t.Errorf("a remedy gives the fix %q", fix)
	}
}

func TestLostBuildIsMendedByARollout(t *testing.T) {
	e, c := &exam{Patient: Patient{Cluster: &detect.Cluster{Context: "dev"}}}, podCase{name: "docker.io/library/app:devload-0123456789ab"}
	c.pod.Namespace = "shop"
	if fix := e.nowhere(c).Fix; !strings.HasSuffix(fix, "\ndevload build --load --rollout -n shop --context dev") {
		t.Errorf("the fix is %q", fix)
	}
}
