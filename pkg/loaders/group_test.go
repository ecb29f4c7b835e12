package loaders

import (
	"fmt"
	"testing"

	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders/access"
)

func TestImageIsReportedOnceUnderEachNameThatNodesKnow(t *testing.T) {
	source := app(t, "base")
	on := func(name string, runtime detect.Runtime) *target {
		node := &access.Node{Node: detect.Node{Name: name, Runtime: runtime}}
		return &target{node: node, image: source, report: NodeReport{Name: name, ID: source.ID()}}
	}
	plain, krustlet := on("plain", detect.Containerd), on("krustlet", detect.KrustletRuntime)
	unsuited := on("unsuited", detect.Containerd)
	unsuited.report.ID = ""
	for want, test := range map[string]struct{ all, published []*target }{
		"[app:dev on krustlet r.io/0:dev on plain]":    {[]*target{krustlet, plain}, []*target{plain}},
		"[r.io/1:dev on krustlet r.io/0:dev on plain]": {[]*target{krustlet, plain}, []*target{krustlet, plain}},
		"[r.io/0:dev on unsuited r.io/0:dev on plain]": {[]*target{unsuited, plain}, []*target{plain}},
	} {
		published := groupByAudience(test.published)
		for i, each := range published {
			each.report.Name = image.Name(fmt.Sprintf("r.io/%d:dev", i))
		}
		var got []string
		for _, each := range regroup([]*group{newGroup(source, test.all)}, published) {
			for _, member := range each.targets {
				got = append(got, each.report.Name.Short()+" on "+member.node.Name)
			}
		}
		if fmt.Sprint(got) != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}
