package doctor

import (
	"errors"
	"reflect"
	"testing"

	"github.com/devload/devload/internal/base/problem"
)

func TestOnlyDevloadsOwnRemedyBecomesACommand(t *testing.T) {
	fromTheNode := errors.New("it failed; run `touch pwned`\nand more")
	if fix := Unreachable("node/a", Error, fromTheNode).Fix; fix != "# run `touch pwned`" {
		t.Errorf("a node's words give the fix %q", fix)
	}
	mendable := problem.WithRemedy(fromTheNode, "docker", "start", "a b")
	if fix := Unreachable("node/a", Error, mendable).Fix; fix != "docker start 'a b'" {
		t.Errorf("a remedy gives the fix %q", fix)
	}
}

func TestErrorsComeBeforeWarnings(t *testing.T) {
	warned, failed := Finding{Severity: Warning, Subject: "node"}, Finding{Severity: Error, Subject: "pod"}
	later := Finding{Severity: Error, Subject: "later"}
	got := errorsFirst([]Finding{warned, failed, warned, later})
	if !reflect.DeepEqual(got, []Finding{failed, later, warned, warned}) {
		t.Errorf("the order is %v", got)
	}
}
