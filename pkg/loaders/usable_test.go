package loaders

import "testing"

func TestUsable(t *testing.T) {
	loaded := NodeReport{Status: Loaded, RefUsable: true}
	skipped := NodeReport{Status: Skipped}
	failed := NodeReport{Status: Failed}
	lostItsName := NodeReport{Status: Failed, RefUsable: true}
	for _, test := range []struct {
		nodes []NodeReport
		want  bool
	}{
		{nil, false},
		{[]NodeReport{skipped}, false},
		{[]NodeReport{loaded, skipped}, true},
		{[]NodeReport{loaded, failed}, false},
		{[]NodeReport{loaded, lostItsName}, true},
	} {
		report := ImageReport{Nodes: test.nodes}
		if got := report.Usable(); got != test.want {
			t.Errorf("Usable is %t for %+v", got, test.nodes)
		}
	}
}
