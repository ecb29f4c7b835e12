package dev

import (
	"cmp"
	"context"
	"os"

	"github.com/devload/devload/internal/dev/deploy"
	"github.com/devload/devload/internal/dev/loop"
	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/internal/session"
	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/image"
)

// Plan keeps the last good project while its file is broken.
func (r *runner) Plan(ctx context.Context, reread bool) (_ loop.Plan, err error) {
	r.returnToFolder()
	request := r.request()
	isFirst := request.Project == nil
	if reread {
		reader := session.New(r.Session)
		defer reader.Close()
		request = r.Request
		request.Project, err = reader.ReadProject(ctx, request, spec.ToDevelop)
		if err != nil {
			return loop.Plan{}, err
		}
	}
	members, err := request.Members(ctx)
	if err != nil {
		return loop.Plan{}, err
	}
	var expected []image.Name
	for _, each := range members {
		if !each.OnlyNeeded {
			expected = append(expected, loop.NameOf(each))
		}
	}
	r.follower.Expect(expected)
	read := request.Project
	if reread {
		if err := r.ports.Open(ctx, r.Forwards, read.Forwards); err != nil {
			if isFirst {
				return loop.Plan{}, err
			}
			fail(ctx, err)
		}
		r.preload.set(read.Preload)
		r.synced.SetRules(r.syncRules(ctx, members))
		r.mu.Lock()
		r.latest = request
		r.mu.Unlock()
	}
	return loop.Plan{
		Request: request, Members: members, Files: read.Files, Deploy: read.Deploy,
		Jobs: build.Options{Jobs: cmp.Or(request.Jobs, read.Jobs)}.MostAtOnce(),
	}, nil
}

func (r *runner) request() session.BuildRequest {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.latest
}

// returnToFolder is for a current folder that has been removed and made anew, since a process stays in the removed one.
func (r *runner) returnToFolder() {
	_ = os.Chdir(r.folder) // While it is missing, the build says so.
}

// Watch implements loop.Steps.
func (r *runner) Watch() loop.Files { return r.watcher.Watch() }

// Inputs implements loop.Steps.
func (r *runner) Inputs(ctx context.Context, member session.Member, afterFailure bool) build.Inputs {
	options := build.Options{Args: r.Request.Args, Changes: &r.workOn(loop.NameOf(member)).changes}
	return member.InputsWith(ctx, options, afterFailure)
}

// Deploy implements loop.Steps.
func (r *runner) Deploy(ctx context.Context, command spec.Deploy) error {
	// Only a connected session shows that the guard allows this cluster, which may have been made anew.
	connected, err := r.sessions.use(ctx)
	if err != nil {
		return err
	}
	connected.release()
	return deploy.Run(ctx, command, deploy.Target{
		Kubeconfig: r.Session.Target.Kubeconfig, Context: connected.api.Context, Server: connected.api.Server(),
		Namespace: r.Session.Namespace,
	})
}
