package session

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/project"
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

// NamedRequest asks to load the images that manifests or skaffold's file of builds name.
type NamedRequest struct {
	Uses    []manifests.Use
	Sources []image.Source // These are loaded too.
	Missing MissingPolicy
	// MustBeCurrent forbids an older copy in place of an image that PullMissing cannot fetch.
	MustBeCurrent bool
	// ExactTags keeps a rollout to the very names that were loaded.
	ExactTags bool
	// InHook tells that skaffold runs this load before a deploy, which may be to any cluster.
	InHook bool
}

// PassedOver is a named image that is not loaded.
type PassedOver struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
}

// LoadNamed is Load for those of the named images that this machine has. With none, it leaves the cluster alone.
func (s *Session) LoadNamed(ctx context.Context, request NamedRequest) (Result, error) {
	if err := s.followProject(ctx, namesIn(request.Sources, request.Uses)); err != nil {
		return Result{}, err
	}
	found, err := s.findNamed(ctx, request)
	if err != nil || len(found.sources) == 0 {
		return Result{NothingToLoad: err == nil, PassedOver: found.passed}, err
	}
	result, err := s.loadSources(ctx, found.sources, Matching{ExactTags: request.ExactTags})
	result.PassedOver = found.passed
	// A deploy to staging pushes what it builds. That this machine also has a third party's image must not stop it.
	builtHere := slices.ContainsFunc(request.Uses, func(use manifests.Use) bool { return skaffold.Built(use.Name) })
	if problem.CodeOf(err) == problem.NotAllowed && request.InHook && !builtHere {
		event.Warnf(ctx,
			"nothing was loaded, since this cluster is not on this machine and skaffold built nothing for it here")
		return result, nil
	}
	return result, err
}

// search collects where the named images are.
type search struct {
	session  *Session
	request  NamedRequest
	resolver *local.Resolver

	sources []image.Source
	passed  []PassedOver
	// ownNames gives those of the project's images.
	ownNames func() []string
}

func (s *Session) findNamed(ctx context.Context, request NamedRequest) (*search, error) {
	found := &search{session: s, request: request, resolver: s.resolver(), passed: []PassedOver{}}
	found.ownNames = sync.OnceValue(func() []string {
		read, err := project.Load(ctx, s.options.Project())
		if err != nil {
			return nil // A load needs no project.
		}
		return read.Names()
	})
	found.sources = s.resolveAll(ctx, found.resolver, request.Sources)
	var failures []error
	for _, use := range request.Uses {
		// Without an engine, every name fails with the very same error.
		if err := found.add(ctx, use); err != nil && !slices.Contains(failures, err) {
			failures = append(failures, err)
		}
	}
	return found, errors.Join(failures...)
}

func (f *search) add(ctx context.Context, use manifests.Use) error {
	if use.IsGuess {
		f.addGuess(ctx, use)
		return nil
	}
	if use.Name == "" {
		_, err := image.ParseName(use.Typed)
		if f.request.Missing != SkipMissing {
			return problem.Config.Errorf("%s: %w", use.Place, err)
		}
		event.Warnf(ctx, "%s: %s", use.Place, err)
		return nil
	}
	if use.Name.Tag() == "" {
		f.addPinned(ctx, use)
		return nil
	}
	f.warnOfMissingTag(ctx, use)
	choice := f.resolver.ResolveWithTag(ctx, use.Typed)
	explain(ctx, choice)
	if !choice.Recorded {
		if _, err := f.resolver.Inspect(ctx, use.Typed); err != nil {
			return f.addMissing(ctx, use, err)
		}
	}
	f.sources = append(f.sources, choice.Source)
	return nil
}

// addPinned never asks the engine, whose copy may have lost the manifest that the digest names.
func (f *search) addPinned(ctx context.Context, use manifests.Use) {
	if f.request.Missing == PullMissing && f.session.nodesTakeDigests(ctx) {
		f.sources = append(f.sources, f.pulled(use))
		return
	}
	f.passOver(ctx, use, "it is pinned by digest, and left to its registry")
}

func (f *search) pulled(use manifests.Use) image.Source {
	if f.request.MustBeCurrent {
		return image.InRegistry(use.Typed)
	}
	return image.ThirdParty(use.Typed)
}

// addGuess takes a text for an image's name if this machine has an image of just that name.
func (f *search) addGuess(ctx context.Context, use manifests.Use) {
	if use.Name.Tag() == "" {
		return
	}
	choice := f.resolver.ResolveWithTag(ctx, use.Typed)
	if !choice.Recorded {
		stored, err := f.resolver.Inspect(ctx, use.Typed)
		isTheName := func(tag string) bool { return isSameName(tag, use.Name) }
		if err != nil || !slices.ContainsFunc(stored.Tags, isTheName) {
			return
		}
	}
	explain(ctx, choice)
	event.Detailf(ctx, "%s: taking %s for an image's name", use.Place, use.Typed)
	f.sources = append(f.sources, choice.Source)
}

// isSameName allows for podman, which stores app as localhost/app.
func isSameName(tag string, wanted image.Name) bool {
	whole, _ := image.ParseName(tag)
	short, _ := image.ParseName(strings.TrimPrefix(tag, "localhost/"))
	return whole == wanted || short == wanted
}

// warnOfMissingTag speaks up for a name that means latest, where the project builds another tag.
func (f *search) warnOfMissingTag(ctx context.Context, use manifests.Use) {
	if spec.Repository(use.Typed) != use.Typed {
		return
	}
	var built []string
	for _, own := range f.ownNames() {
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

// addMissing applies the policy to an image that the engine could not show, for the reason why.
func (f *search) addMissing(ctx context.Context, use manifests.Use, why error) error {
	policy := f.request.Missing
	absent := problem.CodeOf(why) == problem.ImageNotFound
	built := skaffold.Built(use.Name)
	switch {
	case policy == PullMissing && !built && (absent || f.resolver.LacksEngine()):
		f.sources = append(f.sources, f.pulled(use))
	case !absent && (built || policy != SkipMissing || !f.request.InHook):
		return why
	case !absent:
		// A hook also runs where skaffold builds elsewhere and pushes.
		f.passOver(ctx, use, "there is no engine in reach")
	case policy != SkipMissing:
		return problem.ImageNotFound.Errorf("%s: %w", use.Place, why)
	case built:
		f.passed = append(f.passed, PassedOver{use.Typed, "the engine lacks it"})
		event.Warnf(ctx, "skaffold built %s, but the engine lacks it, so its pods will not start; "+
			"that is harmless for `skaffold render` and `delete`", use.Typed)
	default:
		f.passOver(ctx, use, "the engine lacks it")
	}
	return nil
}

func (f *search) passOver(ctx context.Context, use manifests.Use, reason string) {
	f.passed = append(f.passed, PassedOver{use.Typed, reason})
	event.Emit(ctx, event.Event{Kind: event.PassedOver, Image: use.Typed, Text: reason})
}
