package doctor

import (
	"errors"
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
	var subjects string
	for _, each := range errorsFirst([]Finding{
		{Severity: Warning, Subject: "c"}, {Severity: Error, Subject: "a"},
		{Severity: Warning, Subject: "d"}, {Severity: Error, Subject: "b"},
	}) {
		subjects += each.Subject
	}
	if subjects != "abcd" {
		t.Errorf("the order is %s", subjects)
	}
}
