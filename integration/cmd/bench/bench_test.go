//go:build linux

package main

import (
	"strings"
	"testing"
	"time"
)

func TestTableGivesMediansSpreadRatioAndPeakMemory(t *testing.T) {
	got := table([]row{{
		name: "changed", situation: "Top layer changed", peerTitle: "kind",
		devload: []sample{{900 * time.Millisecond, 30e6}, {400 * time.Millisecond, 45e6}, {500 * time.Millisecond, 31e6}},
		peer:    []sample{{20 * time.Second, 99e6}, {9 * time.Second, 0}, {12 * time.Second, 0}, {10 * time.Second, 0}},
	}})
	want := "| `changed` | Top layer changed | 0.50 s (0.40 to 0.90) | kind | 11.00 s (9.00 to 20.00) | 22.00 | 45 MB |\n"
	if !strings.HasSuffix(got, want) {
		t.Errorf("table:\n%swant its last line to be:\n%s", got, want)
	}
}

func TestSelectCasesKeepsTheOrderGiven(t *testing.T) {
	got, err := selectCases("first,changed")
	if err != nil || len(got) != 2 || got[0].name != "first" || got[1].name != "changed" {
		t.Errorf("selectCases = %v, %v; want first and changed", got, err)
	}
}

func TestSelectCasesListsTheChoicesForAnUnknownName(t *testing.T) {
	_, err := selectCases("changed,frist")
	if err == nil || !strings.Contains(err.Error(), `"frist"`) || !strings.Contains(err.Error(), "first") {
		t.Errorf("error = %v; want one that names the mistake and the choices", err)
	}
}
