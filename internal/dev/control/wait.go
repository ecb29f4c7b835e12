package control

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/devload/devload/internal/base/netfault"
	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/base/sleep"
	"github.com/devload/devload/internal/session"
)

const (
	// startGrace is how long a dev may take to appear, as after `devload dev &`.
	startGrace   = 2 * time.Second
	lookInterval = 50 * time.Millisecond
)

// Wait returns once the project's devs have said that pods run the files on disk, or at the first failure.
// No names means all the images of each dev. It may return images along with an error.
func Wait(ctx context.Context, options session.Options, names []string) ([]Image, error) {
	keys, err := keysFor(options)
	if err != nil {
		return nil, err
	}
	return usualFolders().wait(ctx, keys, names, startGrace)
}

// waiter gathers the answers of one wait.
type waiter struct {
	// questions has one for each name, since each may belong to another dev.
	questions []*question
	asked     []string // The sockets.
	images    []Image
}

type question struct {
	names      []string
	isAnswered bool
	refusal    error // It is from a dev that has no such image.
}

func (f folders) wait(ctx context.Context, keys, names []string, patience time.Duration) ([]Image, error) {
	var w waiter
	for _, name := range names {
		w.questions = append(w.questions, &question{names: []string{name}})
	}
	if len(names) == 0 {
		w.questions = []*question{{}}
	}
	deadline := time.Now().Add(patience)
	for {
		sockets, passedOver := f.find(ctx, keys)
		sockets = slices.DeleteFunc(sockets, func(socket string) bool { return slices.Contains(w.asked, socket) })
		open := slices.IndexFunc(w.questions, func(each *question) bool { return !each.isAnswered })
		var err error
		switch {
		case len(sockets) > 0:
			err = w.askAll(ctx, sockets) // Another dev may start meanwhile.
		case open < 0:
			return w.images, nil
		case time.Now().After(deadline) || sleep.For(ctx, lookInterval) != nil:
			err = cmp.Or(w.questions[open].refusal, noDev(passedOver))
		}
		if err != nil {
			return w.images, err
		}
	}
}

func noDev(passedOver error) error {
	if passedOver != nil {
		return problem.NoDev.Errorf("no dev of this project can be reached: %w, and start `devload dev` again",
			passedOver)
	}
	return problem.NoDev.Errorf("no dev is running in this project; start `devload dev`, or pass the -f that it has")
}

// askAll puts every question to every dev, side by side, so that a failure need not wait for a slow build.
func (w *waiter) askAll(ctx context.Context, sockets []string) error {
	type reply struct {
		to     *question
		images []Image
		err    error
	}
	var replies []*reply
	group, ctx := errgroup.WithContext(ctx)
	for _, each := range w.questions {
		for _, socket := range sockets {
			got := &reply{to: each}
			replies = append(replies, got)
			group.Go(func() error {
				got.images, got.err = ask(ctx, socket, each.names)
				if len(each.names) > 0 && problem.CodeOf(got.err) == problem.Usage {
					return nil
				}
				return got.err
			})
		}
	}
	err := group.Wait()
	w.asked = append(w.asked, sockets...)
	for _, got := range replies {
		got.to.isAnswered = got.to.isAnswered || got.err == nil
		got.to.refusal = cmp.Or(got.to.refusal, got.err)
		for _, image := range got.images {
			if !slices.ContainsFunc(w.images, func(known Image) bool { return known.Name == image.Name }) {
				w.images = append(w.images, image)
			}
		}
	}
	return err
}

func ask(ctx context.Context, socket string, names []string) ([]Image, error) {
	body, err := json.Marshal(request{Names: names})
	if err != nil {
		return nil, err
	}
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://dev"+waitPath, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{
		DialContext:       func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx, socket) },
		DisableKeepAlives: true,
	}
	response, err := transport.RoundTrip(post)
	if err != nil {
		return nil, lost(ctx, err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the running dev answers %q, so it may be another version of devload; start it again",
			response.Status)
	}
	var got answer
	if err := json.NewDecoder(response.Body).Decode(&got); err != nil {
		return nil, lost(ctx, err)
	}
	return got.Images, got.failure()
}

func lost(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if netfault.IsBroken(err) || netfault.IsRefused(err) || errors.Is(err, fs.ErrNotExist) {
		return errEnded
	}
	return problem.NoDev.Errorf("ask the running dev: %w", err)
}
