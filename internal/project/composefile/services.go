package composefile

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/build/dockerfile"
)

// images returns the images of the services that have a build, in the order of the services' names.
func images(model *types.Project, text *sources, active []string) []spec.Image {
	var all []spec.Image
	rules := map[int][]rule{} // By the image's position.
	for _, name := range slices.Sorted(maps.Keys(model.Services)) {
		service := model.Services[name]
		if service.Build == nil {
			continue
		}
		found := imageOf(model, service, text)
		found.OnDemand = !service.HasProfile(active)
		var tags []string
		for _, tag := range service.Build.Tags {
			tags = append(tags, spec.WithDockersTag(tag))
		}
		for _, each := range spec.WithExtraNames(found, tags) {
			all = addOnce(all, each)
		}
		at := positionOf(found, all)
		rules[at] = append(rules[at], rulesOf(service, text)...)
	}
	for at, own := range rules {
		applyRules(&all[at], own)
	}
	return all
}

func positionOf(wanted spec.Image, all []spec.Image) int {
	return slices.IndexFunc(all, func(each spec.Image) bool {
		return each.Name == wanted.Name && reflect.DeepEqual(each.Builder, wanted.Builder)
	})
}

// addOnce lets several services share one image.
func addOnce(all []spec.Image, added spec.Image) []spec.Image {
	at := positionOf(added, all)
	if at < 0 {
		return append(all, added)
	}
	all[at].Labels = slices.Concat(all[at].Labels, added.Labels)
	all[at].Warnings = slices.Concat(all[at].Warnings, added.Warnings)
	all[at].Mappings = slices.Concat(all[at].Mappings, added.Mappings)
	all[at].OnDemand = all[at].OnDemand && added.OnDemand
	return all
}

// unbuiltButWatched warns of the rules of services that run someone else's image.
func unbuiltButWatched(model *types.Project, text *sources, active []string) (warnings []string) {
	for _, name := range slices.Sorted(maps.Keys(model.Services)) {
		service := model.Services[name]
		if service.Build == nil && service.Develop != nil && service.HasProfile(active) {
			warnings = append(warnings, fmt.Sprintf("%s: devload does not honour develop, since %s has no build",
				text.locate("services", name, "develop"), name))
		}
	}
	return warnings
}

func nameOf(model *types.Project, service types.ServiceConfig) string {
	return spec.WithDockersTag(cmp.Or(service.Image, model.Name+"-"+service.Name))
}

func imageOf(model *types.Project, service types.ServiceConfig, text *sources) spec.Image {
	found := spec.Image{
		Target:    build.Target{Name: nameOf(model, service), Key: "service " + service.Name},
		Labels:    []string{service.Name},
		Place:     text.locate("services", service.Name),
		Platforms: service.Build.Platforms,
	}
	if service.Platform != "" {
		found.Platforms = []string{service.Platform}
	}
	for _, name := range text.extended(service.Name) {
		found.Warnings = append(found.Warnings, text.notHonoured(name)...)
	}
	found.Mappings = mountsOf(model, service, text)
	builder, err := builderOf(model, service.Build)
	found.Builder = builder
	if err == nil {
		err = found.Check()
	}
	if err != nil {
		found.Builder = spec.Refusal{Why: problem.Config.Errorf("%s: %w", found.Place, err)}
	}
	return found
}

func builderOf(model *types.Project, keys *types.BuildConfig) (*build.Dockerfile, error) {
	builder := &build.Dockerfile{
		Context:  keys.Context,
		File:     keys.Dockerfile,
		Inline:   keys.DockerfileInline,
		Target:   keys.Target,
		Args:     map[string]string{},
		Contexts: map[string]string{},
		Flags:    flagsOf(keys),
		Dir:      model.WorkingDir,
		Env:      model.Environment,
	}
	for key, value := range keys.Args {
		if value != nil {
			builder.Args[key] = *value
		}
	}
	for name, place := range keys.AdditionalContexts {
		other, isService := strings.CutPrefix(place, types.ServicePrefix)
		if isService && model.Services[other].Build == nil {
			return nil, fmt.Errorf(
				"its context %s is the service %s, which builds nothing; check the name", name, other)
		}
		if isService {
			place = dockerfile.ImageScheme + nameOf(model, model.Services[other])
		}
		builder.Contexts[name] = place
	}
	for _, use := range keys.Secrets {
		secret := model.Secrets[use.Source]
		if secret.File == "" && secret.Environment == "" {
			return nil, fmt.Errorf("its secret %s has no file or environment; give it one under secrets", use.Source)
		}
		id := cmp.Or(strings.TrimPrefix(use.Target, "/run/secrets/"), use.Source)
		builder.Secrets = append(builder.Secrets, build.Secret{ID: id, File: secret.File, Env: secret.Environment})
	}
	for _, key := range keys.SSH {
		builder.SSH = append(builder.SSH, spec.ParseSSH(model.WorkingDir, key.ID+"="+key.Path))
	}
	return builder, nil
}

func flagsOf(keys *types.BuildConfig) []string {
	var flags spec.Flags
	for key, value := range keys.Labels {
		flags.Add("label", key+"="+value)
	}
	flags.Add("add-host", keys.ExtraHosts.AsList("=")...)
	for name, limit := range keys.Ulimits {
		soft, hard := cmp.Or(limit.Single, limit.Soft), cmp.Or(limit.Single, limit.Hard)
		flags.Add("ulimit", fmt.Sprintf("%s=%d:%d", name, soft, hard))
	}
	slices.Sort(flags)
	flags.Add("cache-from", keys.CacheFrom...)
	flags.Add("network", keys.Network)
	if keys.ShmSize > 0 {
		flags.Add("shm-size", fmt.Sprint(int64(keys.ShmSize)))
	}
	flags.AddIf("no-cache", keys.NoCache)
	flags.AddIf("pull", keys.Pull)
	return flags
}
