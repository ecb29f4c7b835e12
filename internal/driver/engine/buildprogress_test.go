package engine

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	controlapi "github.com/moby/buildkit/api/services/control"
	"github.com/opencontainers/go-digest"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// Patch builds read the headings of the steps, and users read the rest.
func TestABuildPrintsItsStepsAsBuildxDoes(t *testing.T) {
	now := timestamppb.Now()
	update, err := (&controlapi.StatusResponse{
		Vertexes: []*controlapi.Vertex{
			{Digest: "a", Name: "[1/2] FROM base", Started: now, Completed: now, Cached: true},
			{Digest: "b", Name: "[2/2] ONBUILD RUN make", Started: now, Completed: now},
		},
		Logs: []*controlapi.VertexLog{{Vertex: "b", Timestamp: now, Msg: []byte("compiled\n")}},
	}).MarshalVT()
	if err != nil {
		t.Fatal(err)
	}
	id := digest.FromString("image")
	var stream, log bytes.Buffer
	for _, message := range []map[string]any{
		{"id": "moby.buildkit.trace", "aux": update},
		{"id": "moby.buildkit.trace", "aux": "damaged"},
		{"stream": "a remark\n"},
		{"aux": map[string]any{"ID": id}},
	} {
		if err := json.NewEncoder(&stream).Encode(message); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := followBuild(t.Context(), &stream, &log); got != id || err != nil {
		t.Fatalf("got %q and %v", got, err)
	}
	for _, want := range []string{
		" [1/2] FROM base\n#", " CACHED\n", " [2/2] ONBUILD RUN make\n#", " compiled\n", " DONE 0.0s\n", "a remark\n",
	} {
		if !strings.Contains(log.String(), want) {
			t.Errorf("the log lacks %q:\n%s", want, &log)
		}
	}
}
