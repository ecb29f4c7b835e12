package registry

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/devload/devload/internal/base/problem"
)

// answering is a registry that gives every manifest this status.
func answering(t *testing.T, status int) *httptest.Server {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/v2/" {
			w.Header().Set("Retry-After", "21600")
			w.WriteHeader(status)
			fmt.Fprint(w, "{}")
		}
	}))
	t.Cleanup(server.Close)
	return server
}

func TestMirrorsFailureLeavesTheAnswerToTheRegistry(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	const served, outage = "served", "outage"
	for _, test := range []struct {
		mirror, origin int
		want           string
	}{
		{http.StatusOK, http.StatusForbidden, served},
		{http.StatusNotFound, http.StatusOK, served},
		{http.StatusForbidden, http.StatusOK, served},
		{http.StatusTooManyRequests, http.StatusOK, served},
		{http.StatusNotFound, http.StatusTooManyRequests, outage},
		{http.StatusTooManyRequests, http.StatusForbidden, string(problem.RegistryAuth)},
		{http.StatusForbidden, http.StatusTooManyRequests, string(problem.RegistryAuth)},
	} {
		mirrors := func() []string { return []string{answering(t, test.mirror).URL} }
		reader := NewReader(dockerHub+"/library/db", ReaderOptions{Mirrors: mirrors})
		reader.origin.repository = answering(t, test.origin).Listener.Addr().String() + "/library/db"
		_, err := reader.Manifest(t.Context(), "1")
		reader.Close()
		got := string(problem.CodeOf(err))
		switch {
		case err == nil:
			got = served
		case IsOutage(err):
			got = outage
		}
		if got != test.want {
			t.Errorf("%+v gave %s: %v", test, got, err)
		}
	}
}
