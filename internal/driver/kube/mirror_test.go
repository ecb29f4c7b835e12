package kube

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAMirrorNeverGoesBack(t *testing.T) {
	mirror := &Mirror[string]{OnChange: func() {}}
	at := func(version string) *item[string] {
		return &item[string]{ObjectMeta: metav1.ObjectMeta{Name: "web", ResourceVersion: version}, object: version}
	}
	list := func(version, before string) func() {
		return func() { mirror.replace([]*item[string]{at(version)}, version, before, nil) }
	}
	for _, step := range []struct {
		name string
		do   func()
		want string
	}{
		{"a listing", list("10", ""), "10"},
		{"an event from before it", func() { mirror.take(at("9"), true) }, "10"},
		{"a later event", func() { mirror.take(at("100"), false) }, "100"},
		{"a listing that the event has overtaken", list("11", "10"), "100"},
		{"the listing of a new cluster", list("3", "100"), "3"},
	} {
		step.do()
		if got, _ := mirror.Objects(); len(got) != 1 || got[0] != step.want {
			t.Fatalf("after %s, got %q, want %s", step.name, got, step.want)
		}
	}
}
