// Package named finds the images that manifests or skaffold's file of builds name, and decides about the missing ones.
package named

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/project/manifests"
	"github.com/devload/devload/internal/project/skaffold"
	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/internal/session/local"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
)

// MissingPolicy is what to do about an image that manifests name and this machine lacks.
type MissingPolicy string

// The policies.
const (
	SkipMissing MissingPolicy = "skip"
	FailMissing MissingPolicy = "fail"
	PullMissing MissingPolicy = "pull"
)

// Request asks to load the images that manifests or skaffold's file of builds name.
type Request struct {
	Uses    []manifests.Use
	Sources []image.Source // These are loaded too.
	Missing MissingPolicy
	// MustBeCurrent forbids an older copy in place of an image that PullMissing cannot fetch.
	MustBeCurrent bool
	// ExactTags keeps a rollout to exactly the names that were loaded.
	ExactTags bool
	// InHook is true if skaffold runs this load before a deploy, which may be to any cluster.
	InHook bool
}

// PassedOver is a named image that is not loaded.
type PassedOver struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
}

// ExcuseRefusal turns the guard's refusal into a warning, if this is a hook and skaffold has built nothing here.
// A deploy to staging pushes what it builds, and must not fail because this machine has a third party's image too.
func (r Request) ExcuseRefusal(ctx context.Context, err error) error {
	builtHere := slices.ContainsFunc(r.Uses, func(use manifests.Use) bool { return skaffold.Built(use.Name) })
	if problem.CodeOf(err) != problem.NotAllowed || !r.InHook || builtHere {
		return err
	}
	event.Warnf(ctx,
		"nothing was loaded, since this cluster is not on this machine and skaffold built nothing for it here")
	return nil
}

// Search looks for the images of one request.
type Search struct {
	Request
	Resolver *local.Resolver
	// These are costly, so they are called only if an image needs them.
	ProjectNames     func() []string
	NodesTakeDigests func() bool

	sources []image.Source
	passed  []PassedOver
}

// Run returns what to load, and the images that are left out. The latter is never nil.
func (s *Search) Run(ctx context.Context) ([]image.Source, []PassedOver, error) {
	s.sources, s.passed = s.Resolver.ResolveAll(ctx, s.Sources), []PassedOver{}
	var failures []error
	for _, use := range s.Uses {
		// Without an engine, every name fails with the very same error.
		if err := s.add(ctx, use); err != nil && !slices.Contains(failures, err) {
			failures = append(failures, err)
		}
	}
	return s.sources, s.passed, errors.Join(failures...)
}

func (s *Search) add(ctx context.Context, use manifests.Use) error {
	if use.IsGuess {
		s.addGuess(ctx, use)
		return nil
	}
	if use.Name == "" {
		_, err := image.ParseName(use.Typed)
		if s.Missing != SkipMissing {
			return problem.Config.Errorf("%s: %w", use.Place, err)
		}
		event.Warnf(ctx, "%s: %s", use.Place, err)
		return nil
	}
	if use.Name.Tag() == "" {
		s.addPinned(ctx, use)
		return nil
	}
	s.warnOfMissingTag(ctx, use)
	choice := s.Resolver.ResolveWithTag(ctx, use.Typed)
	choice.WarnIfAmbiguous(ctx)
	if !choice.Recorded {
		if _, err := s.Resolver.Inspect(ctx, use.Typed); err != nil {
			return s.addMissing(ctx, use, err)
		}
	}
	s.sources = append(s.sources, choice.Source)
	return nil
}

// addPinned never asks the engine, whose copy may have lost the manifest that the digest names.
func (s *Search) addPinned(ctx context.Context, use manifests.Use) {
	if s.Missing == PullMissing && s.NodesTakeDigests() {
		s.sources = append(s.sources, s.pulled(use))
		return
	}
	s.passOver(ctx, use, "it is pinned by digest, and left to its registry")
}

func (s *Search) pulled(use manifests.Use) image.Source {
	if s.MustBeCurrent {
		return image.InRegistry(use.Typed)
	}
	return image.ThirdParty(use.Typed)
}

// addGuess takes a text for an image's name if this machine has an image of just that name.
func (s *Search) addGuess(ctx context.Context, use manifests.Use) {
	if use.Name.Tag() == "" {
		return
	}
	choice := s.Resolver.ResolveWithTag(ctx, use.Typed)
	if !choice.Recorded {
		stored, err := s.Resolver.Inspect(ctx, use.Typed)
		isTheName := func(tag string) bool { return local.IsSameName(tag, use.Name) }
		if err != nil || !slices.ContainsFunc(stored.Tags, isTheName) {
			return
		}
	}
	choice.WarnIfAmbiguous(ctx)
	event.Detailf(ctx, "%s: taking %s for an image's name", use.Place, use.Typed)
	s.sources = append(s.sources, choice.Source)
}

// warnOfMissingTag warns of a name that means latest, if the project builds it under another tag.
func (s *Search) warnOfMissingTag(ctx context.Context, use manifests.Use) {
	if spec.Repository(use.Typed) != use.Typed {
		return
	}
	var built []string
	for _, own := range s.ProjectNames() {
		name, _ := image.ParseName(own)
		if name == use.Name {
			return
		}
		if name.Repository() == use.Name.Repository() {
			built = append(built, own)
		}
	}
	if len(built) > 0 {
		event.Warnf(ctx, "%s: %s has no tag, so pods ask for %[2]s:latest, but the project builds %s; "+
			"write that name in the manifest", use.Place, use.Typed, strings.Join(built, " and "))
	}
}

// addMissing applies the policy to an image that the engine could not inspect. why is that failure.
func (s *Search) addMissing(ctx context.Context, use manifests.Use, why error) error {
	policy := s.Missing
	absent := problem.CodeOf(why) == problem.ImageNotFound
	built := skaffold.Built(use.Name)
	switch {
	case policy == PullMissing && !built && (absent || s.Resolver.LacksEngine()):
		s.sources = append(s.sources, s.pulled(use))
	case !absent && (built || policy != SkipMissing || !s.InHook):
		return why
	case !absent:
		// A hook also runs where skaffold builds elsewhere and pushes.
		s.passOver(ctx, use, "there is no engine in reach")
	case policy != SkipMissing:
		return problem.ImageNotFound.Errorf("%s: %w", use.Place, why)
	case built:
		s.passed = append(s.passed, PassedOver{use.Typed, "the engine lacks it"})
		event.Warnf(ctx, "skaffold built %s, but the engine lacks it, so its pods will not start; "+
			"that is harmless for `skaffold render` and `delete`", use.Typed)
	default:
		s.passOver(ctx, use, "the engine lacks it")
	}
	return nil
}

func (s *Search) passOver(ctx context.Context, use manifests.Use, reason string) {
	s.passed = append(s.passed, PassedOver{use.Typed, reason})
	event.Emit(ctx, event.Event{Kind: event.PassedOver, Image: use.Typed, Text: reason})
}
