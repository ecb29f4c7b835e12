package delta

import (
	"fmt"
	"slices"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/testkit/imagetest"
)

func TestIndexKeepsTheNewestBasesOfEachPosition(t *testing.T) {
	index := emptyIndex(t)
	bottom := Base{digest.FromString("bottom")}
	want := []Base{bottom}
	check(t, index.Remember("app:dev", want))
	for i := range 2 * keptPerPosition {
		top := Base{bottom[0], digest.FromString(fmt.Sprint(i))}
		check(t, index.Remember("app:dev", []Base{top}))
		want = slices.Insert(want, 1, top)
	}

	if got := index.Bases("app:other", nil); !slices.EqualFunc(got, want[:1+askedPerPosition], slices.Equal) {
		t.Errorf("got %v, want %v", got, want[:1+askedPerPosition])
	}
	if kept := len(readBases("app:dev")); kept != 1+keptPerPosition {
		t.Errorf("%d bases are kept, want %d", kept, 1+keptPerPosition)
	}
	if got := index.Bases("another:dev", nil); len(got) > 0 {
		t.Errorf("another repository has the bases %v", got)
	}
}

func TestDamagedBasesAreIgnored(t *testing.T) {
	index := emptyIndex(t)
	sound := digest.FromString("layer")
	for _, damaged := range []string{
		"", "{", `{"version": 2, "bases": [{"layers": ["` + sound.String() + `"]}]}`,
		`{"version": 1, "bases": [{}, null, {"layers": ["../../etc"]}, {"layers": ["sha256:abc"]}]}`,
	} {
		check(t, index.write(basesName("app:dev"), []byte(damaged)))
		if got := index.Bases("app:dev", nil); len(got) > 0 {
			t.Errorf("%q gives the bases %v", damaged, got)
		}
	}
}

func TestSystemLayers(t *testing.T) {
	const run, variable = "RUN /bin/sh -c apt-get install -y git # buildkit", "ENV A=b"
	for _, test := range []struct {
		steps []string
		want  int
	}{
		{nil, 0},
		{[]string{"COPY . /app # buildkit", "COPY conf /etc # buildkit"}, 0},
		{[]string{"# debian.sh --arch 'amd64' out/ 'bookworm'", variable, run, "COPY . /app # buildkit", run}, 2},
		{[]string{"ADD alpine-minirootfs-3.22.1-x86_64.tar.gz / # buildkit", run, "ADD . /app # buildkit"}, 2},
		{[]string{"/bin/sh -c #(nop) ADD file:0a1b in / ", "/bin/sh -c #(nop) COPY dir:2c3d in /app "}, 1},
		{[]string{"bazel build ...", "ko build ko://example.com/app"}, 0},
	} {
		var config ocispec.Image
		for _, step := range test.steps {
			config.History = append(config.History, ocispec.History{CreatedBy: step, EmptyLayer: step == variable})
		}
		if got := SystemLayers(imagetest.JSON(config)); got != test.want {
			t.Errorf("%q has %d system layers, want %d", test.steps, got, test.want)
		}
	}
}
