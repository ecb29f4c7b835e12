package contract

import (
	"crypto/rand"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/devload/devload/internal/testkit/imagetest"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders"
)

type pruneDocument struct {
	Removed                    []listedBuild
	Kept                       []struct{ UsedBy string }
	BytesFreed, NodeBytesFreed int64
}

func (c *cluster) prune(t *testing.T, args ...string) pruneDocument {
	t.Helper()
	return decode[pruneDocument](t, c.devload(t, 0, slices.Concat([]string{"prune"}, args, c.routeFlags())...))
}

const (
	widgets = "/apis/example.com/v1/widgets"
	gadgets = "/apis/example.com/v1alpha1/gadgets"
)

// serveLists adds two custom kinds, and answers each path with one object, or with status 500 if that is empty.
// It counts the requests for the custom kinds.
func (c *cluster) serveLists(objects map[string]string) (searches *atomic.Int32) {
	const resource = `{"resources": [{"name": "%ss", "kind": "%[1]s", "namespaced": %t, "verbs": ["list", "watch"]}]}`
	answers := map[string]string{
		"/apis": `{"groups": [{"name": "example.com", "versions": [{"groupVersion": "example.com/v1"},
			{"groupVersion": "example.com/v1alpha1"}]}]}`,
		"/apis/example.com/v1":       fmt.Sprintf(resource, "widget", true),
		"/apis/example.com/v1alpha1": fmt.Sprintf(resource, "gadget", false),
	}
	for path, object := range objects {
		answers[path] = `{"items": [` + object + `]}`
	}
	searches = &atomic.Int32{}
	c.Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if strings.Contains(r.URL.Path, "example.com") {
			searches.Add(1)
		}
		object, isList := objects[r.URL.Path]
		switch {
		case isList && object == "":
			w.WriteHeader(http.StatusInternalServerError)
		case answers[r.URL.Path] != "":
			fmt.Fprint(w, answers[r.URL.Path])
		default:
			server.ServeHTTP(w, r)
		}
	})
	return searches
}

func TestPruneSparesWhateverTheClusterNames(t *testing.T) {
	t.Parallel()
	c := startCluster(t, detect.ViaVM, "node-a")
	const template = `{"spec": {"template": {"spec": {"containers": [{"image": "REF"}]}}}}`
	objects := map[string]string{
		"/apis/apps/v1/replicasets":         template,
		"/apis/apps/v1/controllerrevisions": `{"data": ` + template + `}`,
		"/api/v1/replicationcontrollers":    template,
		"/api/v1/configmaps":                `{"data": {"settings.yaml": "sidecar: REF\n"}}`,
		"/apis/apps/v1/daemonsets":          strings.Replace(template, `"image": "REF"`, `"args": ["-a=REF"]`, 1),
		widgets:                             `{"spec": {"values": {"image": {"repository": "app", "tag": "TAG"}}}}`,
		gadgets:                             `{"spec": {"runs": "REF"}}`,
	}
	unnamed := c.mustLoad(t, build("unnamed"), loaders.Loaded, 2).Ref
	refs := map[string]image.Name{}
	for _, path := range slices.Sorted(maps.Keys(objects)) {
		refs[path] = c.mustLoad(t, build(path), loaders.Loaded, 1).Ref
		objects[path] = strings.NewReplacer("REF", refs[path].Short(), "TAG", refs[path].Tag()).Replace(objects[path])
	}
	c.mustLoad(t, build("current"), loaders.Loaded, 1)
	c.serveLists(objects)

	if removed := c.prune(t).Removed; len(removed) != 1 || removed[0].Ref != unnamed {
		t.Errorf("removed %+v, want only %s", removed, unnamed)
	}
	c.collectGarbage(t)
	listed := c.listBuilds(t)
	for path, ref := range refs {
		c.wantOutput(t, string(ref), path)
		if !listed[ref].InUse {
			t.Errorf("the build that %s name is not listed as in use", path)
		}
	}
}

func TestPruneRemovesNothingWhileAKindCannotBeRead(t *testing.T) {
	t.Parallel()
	c := startCluster(t, detect.ViaVM, "node-a")
	old := c.mustLoad(t, build("one"), loaders.Loaded, 2)
	c.mustLoad(t, build("two"), loaders.Loaded, 1)
	c.serveLists(map[string]string{widgets: ""})
	c.devload(t, 1, append([]string{"prune"}, c.routeFlags()...)...).wantComplaint(t, "list the widgets")
	c.wantOutput(t, string(old.Ref), "one")
}

// While a conversion webhook is down, the server answers 429 for each version but the stored version.
func TestPruneDoesNotWaitForAVersionThatCannotBeServed(t *testing.T) {
	t.Parallel()
	c := startCluster(t, detect.ViaVM, "node-a")
	named := c.mustLoad(t, build("one"), loaders.Loaded, 2).Ref
	c.mustLoad(t, build("two"), loaders.Loaded, 1)
	const kinds = `{"resources": [{"name": "widgets", "kind": "Widget", "verbs": ["list", "watch"]}]}`
	var refusals atomic.Int32
	c.Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		switch r.URL.Path {
		case "/apis":
			fmt.Fprint(w, `{"groups": [{"name": "example.com",
				"versions": [{"groupVersion": "example.com/v2"}, {"groupVersion": "example.com/v1"}]}]}`)
		case "/apis/example.com/v2", "/apis/example.com/v1":
			fmt.Fprint(w, kinds)
		case "/apis/example.com/v2/widgets":
			refusals.Add(1)
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		case widgets:
			fmt.Fprintf(w, `{"items": [{"image": %q}]}`, named)
		default:
			server.ServeHTTP(w, r)
		}
	})
	if removed := c.prune(t).Removed; len(removed) > 0 || refusals.Load() != 1 {
		t.Errorf("removed %+v after %d refusals, want nothing after one", removed, refusals.Load())
	}
}

func TestPruneSearchesCustomKindsOnlyBeforeARemoval(t *testing.T) {
	t.Parallel()
	c := startCluster(t, detect.ViaVM, "node-a")
	old := c.mustLoad(t, build("one"), loaders.Loaded, 2)
	searches := c.serveLists(map[string]string{"/apis/apps/v1/replicasets": fmt.Sprintf(`{"image": %q}`, old.Ref)})
	c.loadCommand(t, 0, "two", "--keep", "0")
	if searches.Load() > 0 {
		t.Error("custom kinds were searched though every build was needed")
	}
	c.loadCommand(t, 0, "three", "--keep", "0")
	if builds := c.listBuilds(t); len(builds) != 2 || builds[old.Ref].Ref == "" {
		t.Errorf("the builds left are %v", builds)
	}
}

func TestPruneAllRemovesAFinishedProjectAndCountsSharedLayersOut(t *testing.T) {
	t.Parallel()
	c := startCluster(t, detect.ViaVM, "node-a")
	// A layer is on the node twice: unpacked, and packed to about two thirds of that.
	// This snapshotter copies the layers below, but here each layer replaces the one file.
	const size = 200_000
	noise := func() string {
		var text strings.Builder
		for text.Len() < size {
			text.WriteString(rand.Text())
		}
		return text.String()
	}
	// The tests share one cache, from which --all removes every project's builds of a name. So these names are its own.
	shared := noise()
	c.mustLoad(t, imagetest.Archive("sharer:dev", shared, "other"), loaders.Loaded, 2)
	c.mustLoad(t, imagetest.Archive("done:dev", shared, "old"), loaders.Loaded, 1)
	c.mustLoad(t, imagetest.Archive("done:dev", shared, noise()), loaders.Loaded, 1)
	wantFreed := func(got pruneDocument, builds int, least, most int64) {
		t.Helper()
		isInRange := got.NodeBytesFreed >= least && got.NodeBytesFreed <= most
		if len(got.Removed) != builds || !isInRange || got.BytesFreed != got.NodeBytesFreed {
			t.Errorf("got %+v, want %d builds and %d to %d bytes", got, builds, least, most)
		}
	}

	c.serveLists(map[string]string{widgets: `{"metadata": {"namespace": "a", "name": "shop"}, "image": "done:dev"}`})
	spared := c.prune(t, "done", "--all")
	wantFreed(spared, 1, 1, size/4)
	if len(spared.Kept) != 1 || spared.Kept[0].UsedBy != "widget/a/shop" {
		t.Errorf("kept %+v, want the build that the widget names", spared.Kept)
	}

	c.serveLists(nil)
	planned := c.prune(t, "done", "--all", "--dry-run")
	wantFreed(planned, 1, size*3/2, 2*size)
	wantFreed(c.prune(t, "done", "--all"), 1, planned.NodeBytesFreed, planned.NodeBytesFreed)
	c.wantOutput(t, "sharer:dev", "other")
	c.collectGarbage(t)

	wantFreed(c.prune(t, "sharer", "--all"), 1, size*3/2, 2*size)
	if records, err := c.nodes[0].Images(t.Context()); err != nil || len(records) > 0 {
		t.Errorf("got the names %+v and the error %v, want none", records, err)
	}
}

func TestPruneAllNeedsNamesAndTakesNoKeep(t *testing.T) {
	t.Parallel()
	c := startCluster(t, detect.ViaVM, "node-a")
	c.devload(t, 2, "prune", "--all").wantComplaint(t, "name the images")
	c.devload(t, 2, "prune", "app", "--all", "--keep", "1").wantComplaint(t, "leave out either it or --keep")
}
