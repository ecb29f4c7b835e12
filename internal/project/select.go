package project

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
)

// Select returns the images that the names mean, in the project's order. No names means the default images.
func (p *Project) Select(names []string) ([]spec.Image, error) {
	if len(names) == 0 {
		return p.usual()
	}
	isMeant := map[int]bool{}
	for _, name := range names {
		meant, err := p.meantBy(name)
		if err != nil {
			return nil, err
		}
		for _, at := range meant {
			isMeant[at] = true
		}
	}
	var selected []spec.Image
	for at, each := range p.Images {
		if isMeant[at] {
			selected = append(selected, each)
		}
	}
	return selected, nil
}

// usual returns the default images, which are all but the images that are built on demand.
func (p *Project) usual() ([]spec.Image, error) {
	usual := slices.DeleteFunc(slices.Clone(p.Images), func(each spec.Image) bool { return each.OnDemand })
	if len(usual) == 0 && len(p.Images) > 0 {
		return nil, problem.Usage.Errorf("the project builds its images only on request; "+
			"turn a profile on, or name one of them: %s", strings.Join(p.Names(), ", "))
	}
	return usual, p.Unread
}

// meantBy tries a name as a label, as an image's whole name, and as the end of one.
func (p *Project) meantBy(name string) ([]int, error) {
	meant := p.where(func(each spec.Image) bool { return slices.Contains(each.Labels, name) })
	if len(meant) == 0 {
		meant = p.where(func(each spec.Image) bool { return isCalled(each, name) })
		// If two builds have the same name, skip the build whose profile is off.
		meant = slices.DeleteFunc(meant, func(at int) bool { return p.isShadowed(p.Images[at]) })
	}
	if len(meant) > 0 {
		return meant, nil
	}
	meant = p.where(func(each spec.Image) bool {
		return strings.HasSuffix(each.Name, "/"+name) || strings.HasSuffix(spec.Repository(each.Name), "/"+name)
	})
	var repositories []string
	for _, at := range meant {
		repositories = append(repositories, spec.Repository(p.Images[at].Name))
	}
	slices.Sort(repositories)
	repositories = slices.Compact(repositories)
	switch len(repositories) {
	case 0:
		return nil, cmp.Or(p.Unread, problem.Usage.Errorf("the project has no image %q; it has %s (%s)",
			name, strings.Join(p.Names(), ", "), p.adviceFor(name)))
	case 1:
		return meant, nil
	}
	return nil, problem.Usage.Errorf(
		"%q could mean %s; give more of the name", name, strings.Join(repositories, " or "))
}

// adviceFor guesses what was meant by a name that the project lacks.
func (p *Project) adviceFor(name string) string {
	switch {
	case spec.DockerfileIn(name) != "":
		return "to build that folder, write ./" + name
	case p.otherFile != "":
		return "name one of those, or pass -f " + p.otherFile
	}
	return "`devload build --as NAME` gives a build another name"
}

// isShadowed reports whether an image that is built on demand has the same name as a default image.
func (p *Project) isShadowed(image spec.Image) bool {
	isTwin := func(other spec.Image) bool { return !other.OnDemand && other.Name == image.Name }
	return image.OnDemand && slices.ContainsFunc(p.Images, isTwin)
}

func (p *Project) where(holds func(spec.Image) bool) (positions []int) {
	for at, each := range p.Images {
		if holds(each) {
			positions = append(positions, at)
		}
	}
	return positions
}

// isCalled reports whether an image has the name. A name without a tag matches any tag.
func isCalled(each spec.Image, asked string) bool {
	wanted := parsed(asked)
	if wanted != "" && spec.Repository(asked) == asked {
		return parsed(each.Name).Repository() == wanted.Repository()
	}
	return wanted != "" && parsed(each.Name) == wanted
}

// parsed returns a name's full form, or nothing if the text is not an image's name.
func parsed(name string) image.Name {
	full, _ := image.ParseName(name)
	return full
}

// Names returns the names of all images, in the project's order.
func (p *Project) Names() []string {
	var names []string
	for _, each := range p.Images {
		names = append(names, each.Name)
	}
	return names
}

// Keys returns the key of each image in the record of builds.
func (p *Project) Keys() []string {
	var keys []string
	for _, each := range p.Images {
		keys = append(keys, each.Identity())
	}
	return keys
}

// HasSeveralIn reports whether the project has more than one program in a repository, given in its full form.
func (p *Project) HasSeveralIn(repository string) bool {
	return len(p.where(func(each spec.Image) bool {
		_, isExtraName := each.Builder.(spec.ExtraName)
		return !isExtraName && parsed(each.Name).Repository() == repository
	})) > 1
}

// NeededBy returns the project's other images that these need, directly or through others.
func (p *Project) NeededBy(ctx context.Context, asked []spec.Image, options build.Options) []spec.Image {
	return p.NeededForBuild(event.Drop(ctx, event.Warning), asked, "", options)
}

// NeededForBuild is NeededBy for a build that is about to start. It warns of a need that nearly matches one of the
// project's names. If the build gives every image a tag, a need may also name an image by that tag.
func (p *Project) NeededForBuild(
	ctx context.Context, asked []spec.Image, tag string, options build.Options,
) (needed []spec.Image) {
	if len(p.Images) == 1 {
		return nil
	}
	byName := p.byName(tag)
	isTaken := map[image.Name]bool{}
	for _, each := range asked {
		isTaken[parsed(each.Name)] = true
	}
	for queue := slices.Clone(asked); len(queue) > 0; queue = queue[1:] {
		for _, need := range queue[0].Needs(ctx, options) {
			base, isOwn := byName[parsed(need.Name)]
			name := parsed(base.Name)
			switch {
			case !isOwn:
				p.warnOfNearMiss(ctx, queue[0], need.Name)
			case !isTaken[name]:
				isTaken[name] = true
				needed = append(needed, base)
				queue = append(queue, base)
			}
		}
	}
	return needed
}

// byName indexes each image by its own name, and also by its name with the tag unless another image has that.
func (p *Project) byName(tag string) map[image.Name]spec.Image {
	images := map[image.Name]spec.Image{}
	for _, each := range slices.DeleteFunc(slices.Clone(p.Images), p.isShadowed) {
		images[parsed(each.Name)] = each
		retagged := parsed(spec.WithTag(each.Name, tag))
		if _, isTaken := images[retagged]; !isTaken && tag != "" {
			images[retagged] = each
		}
	}
	delete(images, "")
	return images
}

// warnOfNearMiss warns of a project's image that a child names without its tag, or as podman stores it.
// Any other tag is taken to mean a published image.
func (p *Project) warnOfNearMiss(ctx context.Context, child spec.Image, needed string) {
	short := strings.TrimPrefix(needed, "localhost/")
	if parsed(short).Tag() == "latest" {
		short = spec.Repository(short)
	}
	for _, each := range p.Images {
		// An image often starts from the public one of its own name, as nginx:dev does from nginx.
		if isCalled(each, short) && !isCalled(child, short) {
			event.WarnOncef(ctx, "%s reads %s, which is not the project's %s; "+
				"if it should be, give both the same name", child.Name, needed, each.Name)
		}
	}
}
