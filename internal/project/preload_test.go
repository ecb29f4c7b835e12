package project

import (
	"fmt"
	"testing"
)

const preloads = "preload:\n  - postgres:17\n  - registry://ghcr.io/team/queue:2\n"

var preloaded = []string{"postgres:17", "ghcr.io/team/queue:2"}

func TestPreloadAsPeopleSaveIt(t *testing.T) {
	for form, saved := range asPeopleSaveIt(preloads) {
		inFolder(t, "shop", map[string]string{FileName: saved})
		names, warning, err := Preload("")
		want(t, form, fmt.Sprint(names, warning, err), fmt.Sprint(preloaded, "", nil))
		want(t, form, mustLoad(t, Options{}).Preload, preloaded)
	}
}

func TestFileWithNoImagesAddsToTheNextDescription(t *testing.T) {
	inFolder(t, "shop", map[string]string{FileName: preloads, "skaffold.yaml": artifacts("[{image: web}]")})
	project := mustLoad(t, Options{})
	want(t, "the images", namesOf(project.Images), "web:dev")
	want(t, "the preloads", project.Preload, preloaded)
}

func TestFaultStopsALoadOnlyInAFileThatPreloads(t *testing.T) {
	inFolder(t, "shop", map[string]string{FileName: preloads + "  - Redis\n"})
	_, _, err := Preload("")
	wantText(t, fmt.Sprint(err), FileName+":4: ", "Redis")

	inFolder(t, "shop", map[string]string{FileName: "images: [{title: web}]\n"})
	_, warning, err := Preload("")
	want(t, "the error", err, nil)
	wantText(t, warning, "nothing is preloaded", "title")
}
