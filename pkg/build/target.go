package build

import (
	"cmp"
	"context"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/pkg/build/patchbuild"
	"github.com/devload/devload/pkg/image"
)

// Target is one image to build.
type Target struct {
	Name    string
	Builder Builder
	// Dockerfile is the builder if Builder is nil.
	Dockerfile *Dockerfile

	// Alias is the name by which other targets need this one, if it is built under another.
	Alias string
	// Key, if set, identifies an image whose name may change with a variable, so that a build replaces the last.
	Key string
	// MayPatch allows a patch build, where the builder is a Dockerfile and the patch build is exact.
	MayPatch bool
	// SyncsEarly has [Job.Patch] return the saved files also where the image gets a whole build.
	SyncsEarly bool
	// Mappings go into the patch builds of a loop, unless RefuseMappings gives a reason against one.
	Mappings       []patchbuild.Mapping
	RefuseMappings func(context.Context) error
	// Built, if set, is a result that the caller has already. It stands in for the build, for the targets that need it.
	Built *Result
}

// Identity is what the records of earlier builds know the image by, whatever name it is built under.
func (t Target) Identity() string { return cmp.Or(t.Key, t.Alias, t.Name) }

func (t Target) builder() Builder {
	if t.Builder == nil && t.Dockerfile != nil {
		return t.Dockerfile
	}
	return t.Builder
}

// checker is a builder whose settings can contradict each other.
type checker interface {
	check(name string) error
}

// Check finds the mistakes in a target that need no build to show.
func (t Target) Check() error {
	if err := checkName(t.Name); err != nil {
		return err
	}
	if (t.Builder == nil) == (t.Dockerfile == nil) {
		return problem.Usage.Errorf("%s needs exactly one builder", t.Name)
	}
	if settings, canCheck := t.Builder.(checker); canCheck {
		return settings.check(t.Name)
	}
	return nil
}

func checkName(typed string) error {
	name, err := image.ParseName(typed)
	switch {
	case err != nil:
		return err
	case name.Tag() == "":
		return problem.Usage.Errorf("%s has a digest, which a build cannot choose; give it a tag", typed)
	case name.IsRef():
		return problem.Usage.Errorf(
			"%s is a content reference, which a build cannot choose; give it an ordinary tag", typed)
	}
	return nil
}

// Needs returns the images that the target's builder needs, if that is a [Dependent].
func (t Target) Needs(ctx context.Context, options Options) []Need {
	dependent, isDependent := t.builder().(Dependent)
	if !isDependent {
		return nil
	}
	return dependent.Needs(ctx, options)
}

// Inputs are the files that the target's builder may read, whatever options it is built with.
func (t Target) Inputs(ctx context.Context, afterFailure bool) Inputs {
	return t.builder().Inputs(context.WithValue(ctx, optionsKey{}, nil), afterFailure)
}

// InputsWith are the files that the target's builder reads with these options. For a [Dockerfile] they are only those
// that its instructions take. Only a build shows whether a base has ONBUILD instructions, which may take any file.
// So give the builds the same Options.Changes, and ask again after each.
func (t Target) InputsWith(ctx context.Context, options Options, afterFailure bool) Inputs {
	inputs := t.builder().Inputs(context.WithValue(ctx, optionsKey{}, options), afterFailure)
	if len(t.Mappings) == 0 {
		return inputs
	}
	return withMappings(inputs, t.Mappings, t.builder().Inputs(context.WithValue(ctx, optionsKey{}, nil), false))
}

// optionsKey carries the options of InputsWith in the context, so that they pass through any wrapper of a builder.
type optionsKey struct{}
