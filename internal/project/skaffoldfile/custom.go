package skaffoldfile

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/containerd/platforms"

	"github.com/devload/devload/internal/driver/buildtool"
	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
)

type customKeys struct {
	BuildCommand string         `yaml:"buildCommand"`
	Dependencies dependencyKeys `yaml:"dependencies"`
}

func (k customKeys) isDevload() bool {
	return slices.Equal(strings.Fields(k.BuildCommand), []string{"devload", "build"})
}

func (a *artifact) custom(t *templates, aliases map[string]string) build.Builder {
	keys := a.keys.Custom
	hasOwnProject := spec.MayExist(filepath.Join(a.context, "devload.yaml"))
	if (!keys.isDevload() || hasOwnProject) && !isNested() {
		return &command{artifact: a, line: t.expand("buildCommand", keys.BuildCommand), aliases: aliases}
	}
	// The command is devload itself, so the context's files decide how the image is built.
	programs := spec.GoPrograms(a.context)
	if spec.DockerfileIn(a.context) == "" && len(programs) == 1 {
		return programs[0].Builder()
	}
	return a.dockerfile(a.context, "", aliases)
}

// command is a custom builder, which must leave its image in the engine.
type command struct {
	artifact *artifact
	line     string
	aliases  map[string]string
}

func (c *command) Build(ctx context.Context, request build.Request) (build.Result, error) {
	if strings.TrimSpace(c.line) == "" {
		return build.Result{}, c.artifact.errorf("its buildCommand is empty; give one that builds $IMAGE")
	}
	local, err := request.Options.Clients.ImageEngine(ctx)
	if err != nil {
		return build.Result{}, err
	}
	if len(request.Options.Args) > 0 {
		event.WarnOncef(ctx, "%s is built by a custom command, which takes no build arguments", request.Name)
	}
	before, _ := local.Image(ctx, request.Name) // There may be none yet.
	cmd := buildtool.Shell(ctx, c.line)
	cmd.Dir = c.artifact.context
	cmd.Env = c.artifact.env.forCommand(c.variables(request))
	if err := buildtool.Run(cmd, request.Log); err != nil {
		return build.Result{}, fmt.Errorf("its buildCommand failed: %w", err)
	}
	after, err := local.Image(ctx, request.Name)
	if err != nil {
		return build.Result{}, c.artifact.errorf(
			"its buildCommand left no %s in the engine (%s); it must tag the image as $IMAGE", request.Name, err)
	}
	if after.ID == before.ID && !after.Tagged.IsZero() && after.Tagged.Equal(before.Tagged) {
		event.WarnOncef(ctx, "%s: its buildCommand left %s as it was; "+
			"if that is an old image, make the command tag the new one as $IMAGE", c.artifact.place, request.Name)
	}
	return build.Result{Source: image.Source{From: after.ID.String()}}, nil
}

func (c *command) variables(request build.Request) map[string]string {
	var wanted []string
	for _, platform := range request.Options.Platforms {
		wanted = append(wanted, platforms.Format(platform))
	}
	variables := map[string]string{
		"IMAGE":         request.Name,
		"IMAGE_REPO":    spec.Repository(request.Name),
		"IMAGE_TAG":     imageVariables(request.Name)["IMAGE_TAG"],
		"PUSH_IMAGE":    "false",
		"BUILD_CONTEXT": c.artifact.context,
		"PLATFORMS":     strings.Join(wanted, ","),
		"SKIP_TEST":     "false",
	}
	maps.Copy(variables, c.aliases)
	return variables
}

// Inputs returns the inputs of the Dockerfile that the dependencies name. With no dependencies, it returns the whole
// context. The artifact adds any listed paths.
func (c *command) Inputs(ctx context.Context, afterFailure bool) build.Inputs {
	folder := c.artifact.context
	keys := c.artifact.keys.Custom.Dependencies
	var inputs build.Inputs
	switch {
	case keys.Dockerfile.Path != "":
		// The command may build any stage with any arguments, so the inputs must not depend on those.
		named := build.Target{Dockerfile: &build.Dockerfile{Context: folder, File: keys.Dockerfile.Path}}
		inputs = named.Inputs(ctx, afterFailure)
	case keys.Command == "" && len(keys.Paths) == 0:
		inputs.Trees = []string{folder}
	}
	inputs.WrittenByBuild = true
	return inputs
}
