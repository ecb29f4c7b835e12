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
		ctx, warnings := hearWarnings(t)
		names, err := Preload(ctx, "")
		want(t, form, fmt.Sprint(names, len(*warnings), err), fmt.Sprint(preloaded, 0, nil))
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
	_, err := Preload(t.Context(), "")
	wantText(t, fmt.Sprint(err), FileName+":4: ", "Redis")

	inFolder(t, "shop", map[string]string{FileName: "images: [{title: web}]\n"})
	ctx, warnings := hearWarnings(t)
	_, err = Preload(ctx, "")
	want(t, "the error", err, nil)
	wantText(t, fmt.Sprint(*warnings), "nothing is preloaded", "title")
}
