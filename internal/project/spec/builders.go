package spec

import (
	"context"
	"fmt"
	"strings"

	"github.com/devload/devload/internal/base/hostpath"
	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/build/patchbuild"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
)

// Wrapper is a builder that wraps one of the builders in pkg/build.
type Wrapper interface {
	// Unwrap returns that builder, or nil if there is none. It runs no command.
	// lost says what the builder lacks, or why there is none.
	Unwrap() (plain build.Builder, lost []string)
}

// Unwrap calls a Wrapper's Unwrap. It returns any other builder as it is.
func Unwrap(builder build.Builder) (plain build.Builder, lost []string) {
	wrapper, isWrapper := builder.(Wrapper)
	if !isWrapper {
		return builder, nil
	}
	return wrapper.Unwrap()
}

// Refusal stands for an image that devload cannot build, so that only a build of that image fails.
type Refusal struct{ Why error }

// Build fails.
func (r Refusal) Build(context.Context, build.Request) (build.Result, error) {
	return build.Result{}, r.Why
}

// Inputs returns no files.
func (Refusal) Inputs(context.Context, bool) build.Inputs { return build.Inputs{} }

// Unwrap returns no builder, and the reason for the refusal.
func (r Refusal) Unwrap() (build.Builder, []string) { return nil, []string{r.Why.Error()} }

// ExtraName is a builder that gives another of the project's images one more name.
type ExtraName struct{ Of string }

// WithExtraNames returns the image, and an ExtraName of it for each other name.
func WithExtraNames(original Image, names []string) []Image {
	images := []Image{original}
	for i, name := range names {
		if name == original.Name {
			continue
		}
		key := fmt.Sprint(original.Key, ", tag ", i)
		images = append(images, Image{
			Target:   build.Target{Name: name, Builder: ExtraName{Of: original.Name}, Key: key},
			Labels:   original.Labels,
			Place:    original.Place,
			OnDemand: original.OnDemand,
		})
	}
	return images
}

// Needs returns the original image.
func (e ExtraName) Needs(context.Context, build.Options) []build.Need {
	return []build.Need{{Name: e.Of}}
}

// Build tags the original, so that the engine knows both names.
func (e ExtraName) Build(ctx context.Context, request build.Request) (build.Result, error) {
	original := request.Built[e.Of]
	original.Syncs = patchbuild.Syncs{} // The original's own result reports them.
	if original.Source.Kind() != image.EngineSource {
		return original, nil // A patch build of dev stays out of the engine.
	}
	local, err := request.Options.Clients.ImageEngine(ctx)
	if err != nil {
		return build.Result{}, err
	}
	docker, canTag := local.(*engine.Engine)
	if !canTag {
		event.WarnOncef(ctx, "%s can be loaded, but nerdctl knows the image only as %s", request.Name, e.Of)
		return original, nil
	}
	return original, docker.Tag(ctx, original.Source.From, request.Name)
}

// Inputs returns no files, since the original image has its own inputs.
func (ExtraName) Inputs(context.Context, bool) build.Inputs { return build.Inputs{} }

// Unwrap returns no builder.
func (e ExtraName) Unwrap() (build.Builder, []string) {
	return nil, []string{"it is a second name of " + e.Of}
}

// ParseSSH reads ID or ID=KEY[,KEY]. The keys' paths start at the folder.
func ParseSSH(folder, entry string) build.SSH {
	id, paths, _ := strings.Cut(entry, "=")
	agent := build.SSH{ID: id}
	for path := range strings.FieldsFuncSeq(paths, func(r rune) bool { return r == ',' }) {
		agent.Paths = append(agent.Paths, hostpath.Expand(folder, path))
	}
	return agent
}
