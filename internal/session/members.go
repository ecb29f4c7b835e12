package session

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/containerd/platforms"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/project"
	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/event"
)

// Member is an image that a request builds. It is built under its Name, and the project calls it by its Alias.
type Member struct {
	spec.Image
	// OnlyNeeded is true if the image is built only because another image needs it. It is not loaded.
	OnlyNeeded bool

	// Only Members sets the rest.

	// Bases are the aliases of the members that this one needs, directly or through others.
	Bases []string
	// Children are the aliases of the members that need this one.
	Children []string
	// Child names a member that is built on this one, if there is any. An extra name is no such member.
	Child string
}

// selectImages returns the images that the request asks for, under the names that it gives them.
func (r BuildRequest) selectImages() ([]Member, error) {
	if strings.ContainsAny(r.Tag, ":/") {
		return nil, problem.Usage.Errorf("--tag takes only a tag, such as v2; "+
			"give the whole name %s with --as", r.Tag)
	}
	selected, err := r.Project.Select(r.Names)
	if err != nil {
		return nil, err
	}
	if len(selected) == 0 {
		return nil, problem.Config.Errorf("there is nothing to build, since %s has no `images:` and the folder "+
			"has no Dockerfile; `devload load` brings the images under `preload:`", project.FileName)
	}
	if r.AsChoosesImage {
		selected = project.ImagesMeantBy(r.As, selected)
	}
	selected = r.withoutNeedlessNames(selected)
	if r.As != "" && len(selected) > 1 {
		return nil, problem.Usage.Errorf("--as names one image, and %d would be built; "+
			"name the one to build, or use --tag", len(selected))
	}
	var members []Member
	for _, each := range selected {
		// No build is worth its time in a run that must fail.
		if refusal, isRefused := each.Builder.(spec.Refusal); isRefused && len(selected) == 1 {
			return nil, refusal.Why
		}
		members = append(members, Member{Image: r.rename(each, r.As)})
	}
	return members, r.checkNamesDiffer(members)
}

// withoutNeedlessNames drops each extra name of an image that --as or --tag would turn into a duplicate.
func (r BuildRequest) withoutNeedlessNames(images []spec.Image) (kept []spec.Image) {
	isTaken := map[string]bool{}
	for _, each := range images {
		_, isExtraName := each.Builder.(spec.ExtraName)
		name := r.rename(each, r.As).Name
		if !isExtraName || !isTaken[name] {
			kept = append(kept, each)
		}
		isTaken[name] = true
	}
	return kept
}

// withNeeded returns the selected images, after all other images that they need.
func (r BuildRequest) withNeeded(ctx context.Context, selected []Member, options build.Options) ([]Member, error) {
	var asked []spec.Image
	for _, each := range selected {
		each.Name = each.Alias
		asked = append(asked, each.Image)
	}
	needed := r.Project.NeededForBuild(ctx, asked, r.Tag, options)
	var members []Member
	for _, each := range needed {
		renamed := r.rename(each, "")
		// Two stages of one repository cannot both take the new tag.
		isRival := func(other Member) bool { return other.Name == renamed.Name }
		if slices.ContainsFunc(slices.Concat(members, selected), isRival) {
			renamed.Name = renamed.Alias
		}
		members = append(members, Member{Image: renamed, OnlyNeeded: true})
	}
	members = append(members, selected...)
	return members, r.checkNamesDiffer(members)
}

// rename applies the name, unless that is empty, and then the request's tag.
func (r BuildRequest) rename(image spec.Image, name string) spec.Image {
	image.Alias = image.Name
	if name != "" {
		image.Name = spec.WithDefaultTag(name)
	}
	if r.Tag != "" {
		image.Name = spec.WithTag(image.Name, r.Tag)
	}
	return image
}

func (r BuildRequest) checkNamesDiffer(members []Member) error {
	named := map[string]Member{}
	for _, each := range members {
		rival, isTaken := named[each.Name]
		switch {
		case !isTaken:
			named[each.Name] = each
		case rival.Alias == each.Alias:
			return listedTwice(rival.Image, each.Image)
		case r.As != "":
			return problem.Usage.Errorf(
				"%s needs %s, so --as cannot give it that name", each.Alias, rival.Alias)
		default:
			return problem.Usage.Errorf(
				"--tag would call two images %s; build each by itself", each.Name)
		}
	}
	return nil
}

func listedTwice(first, second spec.Image) error {
	where := ""
	if first.Place != "" {
		where = fmt.Sprintf(", at %s and %s", first.Place, second.Place)
	}
	return problem.Usage.Errorf("the project lists %s twice%s; give each image its own name", first.Alias, where)
}

// warnOfUnlistedPlatforms warns if an image is built for a platform that its file does not list.
func warnOfUnlistedPlatforms(ctx context.Context, image spec.Image, built []ocispec.Platform) {
	if len(built) == 0 {
		built = []ocispec.Platform{{OS: "linux", Architecture: runtime.GOARCH}}
	}
	for _, platform := range built {
		isListed := slices.ContainsFunc(image.Platforms, func(written string) bool {
			listed, err := platforms.Parse(written)
			return err != nil || listed.Architecture == platform.Architecture
		})
		if len(image.Platforms) > 0 && !isListed {
			event.WarnOncef(ctx, "%s: %s is built for %s, and not for %s as listed there",
				image.Place, image.Name, platforms.Format(platform), strings.Join(image.Platforms, ", "))
		}
	}
}
