package control

import (
	"context"
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"
	"sync"

	"github.com/devload/devload/internal/base/grace"
	"github.com/devload/devload/internal/base/problem"
)

// Handler blocks until the pods of the named images run the files on disk, or fails. No names means all its images.
// Calls may overlap, and their context ends when the caller has given up. For a name that is not one of this dev's
// images, it must fail at once with the code [problem.Usage], since another dev of the project may have that image.
type Handler = func(ctx context.Context, names []string) ([]Image, error)

// Serve answers `devload wait` for the project that Key has given, until ctx ends or stop is called.
// stop returns once the handler's calls have, and removes the socket.
func Serve(ctx context.Context, project string, wait Handler) (stop func(), _ error) {
	return usualFolders().serve(ctx, project, wait)
}

var errEnded = problem.NoDev.Errorf("dev has ended before the pods ran the files on disk")

func (f folders) serve(ctx context.Context, project string, wait Handler) (stop func(), _ error) {
	listener, err := f.listen(ctx, project)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	routes := http.NewServeMux()
	routes.HandleFunc("POST "+waitPath, func(w http.ResponseWriter, r *http.Request) { respond(ctx, w, r, wait) })
	server := &http.Server{
		Handler:     routes,
		BaseContext: func(net.Listener) context.Context { return ctx },
		ErrorLog:    log.New(io.Discard, "", 0), // It would write across dev's screen.
	}
	var running sync.WaitGroup
	running.Go(func() { _ = server.Serve(listener) }) // It ends with the shutdown, and closes the listener.
	running.Go(func() {
		<-ctx.Done()
		moment, done := grace.After(ctx)
		defer done()
		_ = server.Shutdown(moment) // Close deals with a caller that is left.
		_ = server.Close()
	})
	return func() {
		cancel()
		running.Wait()
	}, nil
}

func respond(dev context.Context, w http.ResponseWriter, r *http.Request, wait Handler) {
	// The server notices that a caller has gone only once the body is read to its end.
	body, err := io.ReadAll(r.Body)
	var asked request
	if err == nil {
		err = json.Unmarshal(body, &asked)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	images, err := wait(r.Context(), asked.Names)
	if err != nil && dev.Err() != nil {
		err = errEnded // The handler's own error would say that the caller was interrupted.
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(answerOf(images, err)) // The caller may have gone.
}
