package session

import (
	"fmt"
	"strings"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/project"
	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/detect"
)

func TestNoContainerIsBuiltForAKrustletNode(t *testing.T) {
	amd64 := ocispec.Platform{OS: "linux", Architecture: "amd64"}
	arm64 := ocispec.Platform{OS: "linux", Architecture: "arm64"}
	cluster := &detect.Cluster{Nodes: []detect.Node{
		{Name: "a", Platform: amd64},
		{Name: "b", Platform: arm64},
		{Name: "k", Platform: ocispec.Platform{OS: "wasip1", Architecture: "wasm"}},
	}}
	for names, want := range map[string][]ocispec.Platform{"": {amd64, arm64}, "b k": {arm64}} {
		if got := linuxPlatforms(cluster, strings.Fields(names)); fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("for the nodes %q, got %v, want %v", names, got, want)
		}
	}
}

func TestTwoImagesOfOneNameBlameTheTagOnlyIfItCausedThat(t *testing.T) {
	for _, c := range []struct{ second, tag, want string }{
		{"app:a", "", "the project lists app:a twice, at a.yaml:1 and a.yaml:2"},
		{"app:b", "v1", "--tag would call two images app:v1"},
	} {
		images := []spec.Image{
			{Target: build.Target{Name: "app:a"}, Place: "a.yaml:1"},
			{Target: build.Target{Name: c.second}, Place: "a.yaml:2"},
		}
		read := &project.Project{Project: spec.Project{Images: images}}
		_, err := BuildRequest{Project: read, Tag: c.tag}.selectImages()
		if problem.CodeOf(err) != problem.Usage || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}
