package skaffoldfile

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/base/yamlfile"
	"github.com/devload/devload/internal/project/skaffold"
	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
)

// nestedVariable is set for the commands that devload runs for a skaffold file.
const nestedVariable = "DEVLOAD_NESTED"

// isNested reports whether one of the file's own commands has started this process.
// To run those commands again would never end.
func isNested() bool {
	_, isCustomBuild := skaffold.CustomBuild()
	return isCustomBuild || os.Getenv(nestedVariable) != ""
}

// artifact builds one of skaffold's artifacts. Its templates are expanded only when it is built,
// since they may run a command, and may name the image as it is called in that build.
type artifact struct {
	keys    artifactKeys
	entry   yamlfile.Document
	place   string
	name    string
	context string
	workDir string // Where skaffold would run.
	mode    spec.Purpose
	env     environment
	hooks   *hooks
}

func (a *artifact) errorf(format string, args ...any) error {
	return problem.Config.Errorf("%s: %s", a.place, fmt.Sprintf(format, args...))
}

func (a *artifact) templates(name string) *templates {
	return &templates{entry: a.entry, env: a.env, variables: imageVariables(name)}
}

// aliases gives the name of each required image, by the variable that stands for it.
func (a *artifact) aliases(built map[string]build.Result) map[string]string {
	names := map[string]string{}
	for _, required := range a.keys.Requires {
		alias := cmp.Or(required.Alias, required.Image)
		name := imageName(required.Image)
		if isNested() {
			name = cmp.Or(os.Getenv(alias), name) // Whoever runs the command may have given it another tag.
		}
		names[alias] = cmp.Or(built[name].Target.Name, name)
	}
	return names
}

// plain makes the builder that does the work.
func (a *artifact) plain(t *templates, built map[string]build.Result) build.Builder {
	aliases := a.aliases(built)
	switch {
	case a.keys.Ko != nil:
		return a.ko(t)
	case a.keys.Kaniko != nil:
		return a.kaniko(t, aliases)
	case a.keys.Custom != nil:
		return a.custom(t, aliases)
	}
	return a.docker(t, aliases)
}

// Needs are the required artifacts, and what the builder finds itself.
func (a *artifact) Needs(ctx context.Context, options build.Options) []build.Need {
	if _, isCustomBuild := skaffold.CustomBuild(); isCustomBuild {
		return nil // Whoever runs the command has built them.
	}
	plain := build.Target{Builder: a.plain(a.templates(a.name), nil)}
	needs := plain.Needs(ctx, options)
	for _, required := range a.keys.Requires {
		needs = append(needs, build.Need{Name: imageName(required.Image), InEngine: a.keys.Ko == nil})
	}
	return needs
}

// Inputs returns the builder's inputs and the listed dependencies. A hook may write to them.
func (a *artifact) Inputs(ctx context.Context, afterFailure bool) build.Inputs {
	t, runsCommand := a.templates(a.name), false
	t.run = func(string, ...string) (string, error) {
		runsCommand = true
		return "", nil
	}
	plain := a.plain(t, nil)
	inputsOf := plain.Inputs
	if runsCommand {
		inputsOf = build.Target{Builder: plain}.Inputs // Only the build knows what a template's command prints.
	}
	inputs := a.withDependencies(ctx, inputsOf(ctx, afterFailure))
	inputs.WrittenByBuild = inputs.WrittenByBuild || !a.hooks.isEmpty()
	return inputs
}

// Build runs the hooks and the builder.
func (a *artifact) Build(ctx context.Context, request build.Request) (build.Result, error) {
	if err := a.hooks.run(ctx, a.hooks.keys.Before, a.hookVariables(request.Name), request.Log); err != nil {
		return build.Result{}, err
	}
	t := a.templates(request.Name)
	t.run = commandRunner(ctx, a.workDir, a.env)
	builder := a.plain(t, request.Built)
	if t.err != nil {
		return build.Result{}, t.err
	}
	for _, what := range t.missing {
		event.WarnOncef(ctx, "%s names a variable that is not set, so it holds <no value>, as with skaffold", what)
	}
	built, err := builder.Build(ctx, request)
	if err != nil || len(a.hooks.keys.After) == 0 {
		return built, err
	}
	built.Source.As = request.Name
	return built, a.runAfterHooks(ctx, built.Source, request)
}

// runAfterHooks first puts the image in the engine, where skaffold leaves it.
func (a *artifact) runAfterHooks(ctx context.Context, source image.Source, request build.Request) error {
	if err := build.ToEngine(ctx, source, request.Options); err != nil {
		event.WarnOncef(ctx, "the hooks of %s will not find it in the engine: %s", request.Name, err)
	}
	built := idInEngine(ctx, request)
	if err := a.hooks.run(ctx, a.hooks.keys.After, a.hookVariables(request.Name), request.Log); err != nil {
		return err
	}
	if idInEngine(ctx, request) != built {
		event.WarnOncef(ctx, "%s: a hook has replaced %s in the engine, but as with skaffold, "+
			"the image from before the hook counts; to change it, use a custom command", a.hooks.place, request.Name)
	}
	return nil
}

// idInEngine is empty if there is no engine, or no such image.
func idInEngine(ctx context.Context, request build.Request) digest.Digest {
	local, err := request.Options.Clients.ImageEngine(ctx)
	if err != nil {
		return ""
	}
	found, _ := local.Image(ctx, request.Name)
	return found.ID
}

func (a *artifact) hookVariables(name string) map[string]string {
	parts := imageVariables(name)
	return map[string]string{
		"SKAFFOLD_IMAGE":         name,
		"SKAFFOLD_PUSH_IMAGE":    "false",
		"SKAFFOLD_IMAGE_REPO":    parts["IMAGE_REPO"],
		"SKAFFOLD_IMAGE_TAG":     parts["IMAGE_TAG"],
		"SKAFFOLD_BUILD_CONTEXT": a.context,
	}
}

// Unwrap expands the templates with today's values.
func (a *artifact) Unwrap() (plain build.Builder, lost []string) {
	t := a.templates(a.name)
	plain = a.plain(t, nil)
	if _, isCommand := plain.(*command); isCommand {
		return nil, []string{"it is built by a custom command"}
	}
	if t.used {
		lost = append(lost, "its templates, which are filled in once and for all")
	}
	if !a.hooks.isEmpty() {
		lost = append(lost, "its hooks")
	}
	if !a.dependencies().isEmpty() {
		lost = append(lost, "its dependencies")
	}
	return plain, lost
}
