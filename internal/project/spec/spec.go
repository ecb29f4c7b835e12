// Package spec is what every reader of a project's file produces, whichever tool the file is for.
package spec

import (
	"context"
	"errors"
	"io"

	"github.com/devload/devload/internal/workload/forward"
	"github.com/devload/devload/internal/workload/livesync"
	"github.com/devload/devload/pkg/build"
)

// MaxImages is the most that a project may have.
const MaxImages = 1000

// These end the message of a reader's error, for a caller that has another description to fall back on.
var (
	ErrNoImages = errors.New("there is nothing to build")
	ErrNoTool   = errors.New("install Docker's buildx plugin")
)

// Project is the images that one file describes. Its paths are absolute.
type Project struct {
	Images []Image
	Files  []string // The files that describe it. They need not exist.
	// Warnings concern the whole project, and not one image.
	Warnings []string
	// Forwards are the ports that dev opens.
	Forwards []forward.Rule
	// Ports are those that Compose publishes. They name no workload, so only init has a use for them.
	Ports []Port
	// Destination is where the project is deployed, by dev or by its own tool.
	Destination Destination
	// Deploy, if set, is what dev runs to apply the manifests.
	Deploy *Deploy
	// Preload are third parties' images, which come from their registries.
	Preload []string
	// Jobs is the most builds at once that the file allows. Zero means that it sets no limit.
	Jobs int
	// Partial is true if another read, with other names or profiles, may find other images.
	Partial bool
	// Unread is why some of the project could not be read. It is an error only if the command may need that part.
	Unread error
}

// Port is a port of a Compose service.
type Port struct {
	Service, Place, Protocol string
	Local                    string // It may be empty, or a range.
	Container                uint32
}

// Deploy is the user's own command that applies a project's manifests.
type Deploy struct {
	Command string   // A line for the system's shell.
	Folder  string   // Where it runs.
	Watch   []string // The files and folders whose changes call for another run.
}

// Destination holds what each of a project's deployments asks for. The main deployment comes first.
type Destination struct{ Contexts, Namespaces []Choice }

// Choice is a setting and where it is written. An empty Value leaves the matter to the kubeconfig.
type Choice struct{ Value, Place string }

// Image is one of a project's images.
type Image struct {
	build.Target
	// Labels are other words that select the image, such as the name of its compose service.
	Labels []string
	// Place is where the image is described, as FILE:LINE where there is a line.
	Place string
	// Warnings are shown when the image is built.
	Warnings []string
	// Platforms are the platforms that the file lists. The nodes decide the platform, so these only cause a warning.
	Platforms []string
	// Hooks, if set, run once around all images that share them.
	Hooks Hooks
	// Patch says whether a build may be a patch build. Nil leaves that to the command.
	Patch *bool
	// Sync, if set, has dev write saves into the running containers.
	Sync *livesync.Rules
	// SyncWarnings are shown by dev alone.
	SyncWarnings []string
	// OnDemand is true if the image is built only if it is named or needed.
	OnDemand bool
	// Intermediate is true if the image only serves other builds, and devload has made up its name.
	Intermediate bool
}

// Hooks are commands that surround the builds of several images. They are compared with ==.
type Hooks interface {
	Before(ctx context.Context, log io.Writer) error
	After(ctx context.Context, log io.Writer) error
}

// Purpose is the command for which a project is read.
type Purpose string

// These are the purposes. A read for ToLook never downloads a part of the project.
const (
	ToLook    Purpose = ""
	ToBuild   Purpose = "build"
	ToDevelop Purpose = "dev"
)

// Options are what a reader must know besides the file.
type Options struct {
	// Folder is where the file's own tool would be run.
	Folder   string
	Purpose  Purpose
	Profiles []string
	// Names are the images that were asked for, for a reader that cannot list them all.
	Names []string
	// KubeContext gives the name of the context in use, or nothing. It may be nil.
	KubeContext func() string
}
