package containerd

import (
	"maps"
	"strings"
	"testing"

	"github.com/devload/devload/internal/store"
)

const (
	imagesTable = "REF TYPE DIGEST SIZE PLATFORMS LABELS\n" +
		"r.io/app:dev application/vnd.oci.image.manifest.v1+json sha256:m 1.5 MiB linux/amd64 " +
		"dev.devload.loaded=1000,io.cri-containerd.pinned=pinned\n" +
		"r.io/multi:v1 application/vnd.oci.image.index.v1+json sha256:i 0.0 B linux/amd64,linux/arm64 -\n"
	contentTable = "DIGEST SIZE AGE LABELS\n" +
		"sha256:m 1kB About a minute " +
		"containerd.io/gc.ref.content.l.0=sha256:l,containerd.io/gc.ref.content.config=sha256:c\n" +
		"sha256:i 1kB 2 hours " +
		"containerd.io/gc.ref.content.m.0=sha256:m,containerd.io/gc.ref.content.m.1=sha256:absent\n"
)

func TestTablesOfCtr(t *testing.T) {
	all := recordsOf(parseImageRows(imagesTable), []string{"r.io/app:dev"}, configsByTarget(parseBlobs(contentTable)))
	if len(all) != 2 || all[0].ID != "sha256:c" || all[0].Size != 3<<19 || !all[0].Pinned || !all[0].Ours ||
		all[0].Loaded.Unix() != 1 || all[1].ID != "sha256:c" || all[1].Ours {
		t.Errorf("got %+v", all)
	}
	parents := parseSnapshots("KEY PARENT KIND\nsha256:a  Committed\nextract-1 sha256:b sha256:a Active\n" +
		"sha256:c sha256:a Committed\n")
	if !maps.Equal(parents, store.Parents{"sha256:a": "", "sha256:c": "sha256:a"}) {
		t.Errorf("got %v", parents)
	}
}

// FuzzNodeAnswers checks that no answer of a node causes a panic, or yields a name that is not in the answer.
func FuzzNodeAnswers(f *testing.F) {
	for _, seed := range []string{
		imagesTable, contentTable, pluginListing, `{"images":[{"id":"a","repoTags":["b"]}]}`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, answer string) {
		_, _ = parseCRIImages(answer)
		_ = parsePlugins(answer)
		var names []string
		for chain := range parseSnapshots(answer) {
			names = append(names, string(chain))
		}
		for _, stored := range recordsOf(parseImageRows(answer), nil, configsByTarget(parseBlobs(answer))) {
			names = append(names, stored.Name, string(stored.ID))
		}
		for _, name := range names {
			if !strings.Contains(answer, name) || strings.Contains(name, "\n") {
				t.Errorf("the answer gives the name %q", name)
			}
		}
	})
}
