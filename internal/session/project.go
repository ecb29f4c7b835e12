package session

import (
	"cmp"
	"context"
	"strings"

	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/project"
	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/pkg/event"
)

// Project says how to read the session's project, without building it.
func (o Options) Project() project.Options {
	return project.Options{
		File:         o.File,
		EarlierFiles: o.EarlierFiles,
		Profiles:     o.Profiles,
		KubeContext: func() string {
			if o.Target.Cluster != "" {
				return strings.Replace(o.Target.Cluster, "/", "-", 1) // kind and k3d name their contexts so.
			}
			if o.followed != nil && o.followed.setContext {
				return o.followed.currentContext
			}
			return cmp.Or(o.Target.Context, kube.CurrentContext(o.Target.Kubeconfig))
		},
	}
}

func (o Options) projectFor(request BuildRequest, purpose spec.Purpose) project.Options {
	options := o.Project()
	options.Context = request.Context
	options.Names = request.Names
	options.Args = request.Args
	options.Purpose = purpose
	options.WantsDockerfile = request.AsChoosesImage // The other tool's file describes the image.
	options.WantsOneImage = request.As != ""
	return options
}

// ReadProject reads the project for a request, and emits its notes and warnings.
// The session then takes the context and the namespace that the project deploys to.
func (s *Session) ReadProject(
	ctx context.Context, request BuildRequest, purpose spec.Purpose,
) (*project.Project, error) {
	read, err := project.Load(ctx, s.options.projectFor(request, purpose))
	if err != nil {
		return nil, err
	}
	for _, note := range read.Notes {
		event.Notef(ctx, "%s", note)
	}
	for _, warning := range read.Warnings {
		event.WarnOncef(ctx, "%s", warning)
	}
	return read, s.follow(ctx, read.Destination, request.Load || purpose == spec.ToDevelop)
}
