package build

import (
	"context"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/pkg/image"
)

// Target is one image to build. Exactly one of its four builders must be set.
type Target struct {
	Name       string
	Dockerfile *Dockerfile
	Go         *Go
	Wasm       *Wasm
	// Builder may be any builder, including one of the three above.
	Builder Builder
	// Alias is the name by which other targets need this one, if it is built under another.
	Alias string
}

// builder is the only function that reads the four fields.
func (t Target) builder() (Builder, error) {
	var set []Builder
	if t.Dockerfile != nil {
		set = append(set, t.Dockerfile)
	}
	if t.Go != nil {
		set = append(set, t.Go)
	}
	if t.Wasm != nil {
		set = append(set, t.Wasm)
	}
	if t.Builder != nil {
		set = append(set, t.Builder)
	}
	if len(set) != 1 {
		return nil, problem.Usage.Errorf("%s needs exactly one builder: Dockerfile, Go, Wasm or Builder", t.Name)
	}
	return set[0], nil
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
	builder, err := t.builder()
	if err != nil {
		return err
	}
	if settings, canCheck := builder.(checker); canCheck {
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

// Needs are those of the target's builder, if that is a [Dependent].
func (t Target) Needs(ctx context.Context, options Options) []Need {
	builder, _ := t.builder()
	dependent, isDependent := builder.(Dependent)
	if !isDependent {
		return nil
	}
	return dependent.Needs(ctx, options)
}

// Inputs are those of the target's builder. A target without exactly one builder has none.
func (t Target) Inputs(ctx context.Context, afterFailure bool) Inputs {
	builder, err := t.builder()
	if err != nil {
		return Inputs{}
	}
	return builder.Inputs(ctx, afterFailure)
}
