package rollout

import (
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/internal/workload"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders"
)

func TestWhichImageAContainerMeans(t *testing.T) {
	const shop, mirrored, oldRef = "docker.io/library/shop", "localhost:5151/shop", ":devload-000000000000"
	api := loaders.ImageReport{Name: shop + ":api", Ref: shop + ":devload-aaaaaaaaaaaa"}
	worker := loaders.ImageReport{Name: shop + ":worker", Ref: shop + ":devload-bbbbbbbbbbbb"}
	alias := loaders.ImageReport{Name: shop + ":v2", Ref: api.Ref}
	pushed := loaders.ImageReport{Source: api.Name, Name: mirrored + ":api", Ref: mirrored + ":devload-aaaaaaaaaaaa"}
	byTag := Options{ByTag: func(repository string) bool { return repository == shop }}
	type images = []loaders.ImageReport
	for name, c := range map[string]struct {
		options                   Options
		images                    images
		current, remembered, want image.Name
	}{
		"another tag of the repository":     {images: images{api}, current: shop + ":v1", want: api.Name},
		"another repository":                {images: images{api}, current: shop + "s:api"},
		"another program of the repository": {options: byTag, images: images{api}, current: worker.Name},
		"that program, rolled out before": {
			options: byTag, images: images{api}, current: shop + oldRef, remembered: worker.Name,
		},
		"that program, beside a pushed one": {options: byTag, images: images{pushed}, current: worker.Name},
		"this program, rolled out before": {
			options: byTag, images: images{api}, current: shop + oldRef, remembered: api.Name, want: api.Name,
		},
		"its name's new build, not the old": {
			images: images{api, worker}, current: api.Ref, remembered: worker.Name, want: worker.Name,
		},
		"the very build":         {options: byTag, images: images{api}, current: api.Ref, want: api.Name},
		"one of two":             {images: images{api, worker}, current: worker.Name, want: worker.Name},
		"neither of two":         {images: images{api, worker}, current: shop + ":db"},
		"two names of one image": {images: images{api, alias}, current: shop + ":v1", want: api.Name},
		"into a registry":        {images: images{pushed}, current: api.Name, want: pushed.Name},
		"back from a registry": {
			images: images{api}, current: mirrored + oldRef, remembered: api.Name, want: api.Name,
		},
		"remembered as the registry has it": {
			options: byTag, images: images{pushed}, current: mirrored + oldRef, remembered: pushed.Name,
			want: pushed.Name,
		},
		"set to something else since": {
			images: images{api}, current: "docker.io/library/db" + oldRef, remembered: api.Name,
		},
		"rolled out before, and now restarted": {
			options: Options{Mode: Restart}, images: images{api}, current: shop + oldRef, remembered: api.Name,
			want: api.Name,
		},
		"another tag, which a restart keeps": {
			options: Options{Mode: Restart}, images: images{api}, current: shop + ":v1",
		},
	} {
		var got image.Name
		if meant := c.options.meantBy(c.current, c.remembered, c.images); len(meant) > 0 {
			got = meant[0].Name
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestOnlyAnotherBuildIsCalledOlder(t *testing.T) {
	pushed := loaders.ImageReport{
		Source: "docker.io/library/app:dev", Name: "localhost:5151/app:dev",
		Ref: "localhost:5151/app:devload-aaaaaaaaaaaa", ID: digest.Digest("sha256:" + strings.Repeat("a", 64)),
	}
	for name, want := range map[string]int{
		"app:devload-aaaaaaaaaaaa": 0, "app:z-devload-aaaaaaaaaaaa": 0, "app:devload-bbbbbbbbbbbb": 1, "app:dev": 0,
	} {
		var w workload.Workload
		w.Spec.Template.Spec.Containers = []corev1.Container{{Image: name}}
		contents := workload.Contents{Workloads: []workload.Workload{w}}
		var warnings []string
		ctx := event.Listen(t.Context(), func(e event.Event) { warnings = append(warnings, e.Text) })
		WarnOfOutdated(ctx, contents, []loaders.ImageReport{pushed}, Options{})
		if len(warnings) != want {
			t.Errorf("%s: %q", name, warnings)
		}
	}
}
