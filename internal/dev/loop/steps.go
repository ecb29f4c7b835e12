package loop

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/internal/dev/follow"
	"github.com/devload/devload/internal/dev/watch"
	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/internal/session"
	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/image"
)

// Steps is the work that the loop orders. The steps of different images overlap, and those of one image do not.
// Only the methods that take a context may wait for anything.
type Steps interface {
	// Plan finds the images, and which needs which. Unless reread is true, it keeps the project as it was last read.
	Plan(ctx context.Context, reread bool) (Plan, error)
	// Watch returns an empty set of files.
	Watch() Files
	Inputs(ctx context.Context, member session.Member, afterFailure bool) build.Inputs
	// Build also syncs. The loop tries it again if its error is marked by Passing, and likewise Load.
	Build(ctx context.Context, order Order) (Product, error)
	Load(ctx context.Context, made session.Build) (session.Build, error)
	// Deliver has the pods run a loaded build. It calls report with each outcome, until the image's next delivery.
	Deliver(loaded session.Build, report func(follow.Outcome))
	// Drop is for an image that is no longer to be rolled out.
	Drop(name image.Name)
	// Ports returns the forwarded addresses that lead to the pods.
	Ports(ctx context.Context, pods []corev1.Pod) []string
	Deploy(ctx context.Context, command spec.Deploy) error
}

// Files is what the loop needs of watch.Files.
type Files interface {
	Set(inputs ...build.Inputs)
	SetSince(since time.Time, inputs ...build.Inputs)
	Changed() <-chan struct{}
	Take() watch.Changes
	Look(ctx context.Context)
	LookSoon()
}

// Plan is the project as the loop needs it.
type Plan struct {
	Request session.BuildRequest // It holds the project.
	Members []session.Member
	Files   []string // They describe the project.
	Jobs    int      // The most builds at once.
	Deploy  *spec.Deploy
}

// NameOf returns an image's whole name, by which events and steps know it.
func NameOf(member session.Member) image.Name {
	name, _ := image.ParseName(member.Name) // The project's reader has checked it.
	return name
}

// Order asks for one build.
type Order struct {
	Request session.BuildRequest
	Member  session.Member
	Bases   []session.Base
	// Saved is the time of the save that has waited longest, and LastSaved the time of the newest.
	Saved, LastSaved time.Time
	// Changed are the paths that have changed since the image's last order, unless IsUnsure says that any may have.
	Changed  []string
	IsUnsure bool
	// Whole asks for a whole build of the files that the last patch build has, since that hides a deleted file.
	Whole bool
}

// Product is what a build has made. Bases is set after a failure too, if the build came far enough to know them.
type Product struct {
	session.Build
	Bases []string // The aliases of the images that the build needed.
	// IsSynced is true if the image's saves go into running containers, so that its pods usually stay.
	IsSynced bool
}

type passingError struct{ error }

func (e passingError) Unwrap() error { return e.error }

// Passing marks an error whose cause may go away by itself, such as a node that restarts.
func Passing(err error) error { return passingError{err} }
