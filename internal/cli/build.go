package cli

import (
	"context"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/devload/devload/internal/app/session"
	"github.com/devload/devload/internal/app/skaffold"
	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/pkg/loaders"
)

type buildFlags struct {
	loadFlags
	request session.BuildRequest
	args    []string
}

func (f *buildFlags) registerBuildArgs(flags *pflag.FlagSet) {
	flags.StringArrayVar(&f.args, "build-arg", nil,
		"set a build argument, as `KEY=VALUE`, or as KEY to take it from the environment")
}

func (a *app) buildCommand() *cobra.Command {
	var chosen buildFlags
	onlyWithLoad := pflag.NewFlagSet("", pflag.ContinueOnError)
	chosen.register(onlyWithLoad)
	command := &cobra.Command{
		Use:   "build [NAME...]",
		Short: "Build the project's images for the cluster's platform",
		Long: "Build the project's images side by side, for the platform of the cluster's nodes.\n\n" +
			"The images are those of devload.yaml, or else of skaffold.yaml. " +
			"Without either, a Dockerfile in this folder builds <folder>:dev,\n" +
			"and failing that, a Go main package does.",
		Example:           "  devload build\n  devload build api --build-arg MODE=debug\n  devload build --load",
		ValidArgsFunction: a.completeProjectImages,
		RunE: func(command *cobra.Command, names []string) error {
			if err := refuseLoadFlags(onlyWithLoad); err != nil && !chosen.request.Load {
				return err
			}
			return a.runBuild(command.Context(), chosen, names)
		},
	}
	flags := command.Flags()
	flags.StringVar(&chosen.request.As, "as", "", "build the one image under this `NAME`")
	flags.StringVar(&chosen.request.Tag, "tag", "", "give every image this `TAG`")
	chosen.registerBuildArgs(flags)
	flags.StringVar(&chosen.request.FileOutput, "file-output", "",
		"write the content references to this `FILE`, for skaffold deploy --build-artifacts")
	flags.Var((*platformsFlag)(&chosen.Platforms), "platform", "build for these platforms (default: the nodes')")
	flags.BoolVar(&chosen.request.Load, "load", false, "load each image as soon as it is built")
	flags.AddFlagSet(onlyWithLoad)
	return command
}

// refuseLoadFlags returns the error for a flag that was given, though only a load has any use for it.
func refuseLoadFlags(onlyWithLoad *pflag.FlagSet) (err error) {
	onlyWithLoad.VisitAll(func(flag *pflag.Flag) {
		servesBaseImages := flag.Name == "registry-ca" || flag.Name == "registry-plain-http"
		if flag.Changed && !servesBaseImages {
			err = problem.Usage.Errorf("--%s concerns the load; add --load, or leave it out", flag.Name)
		}
	})
	return err
}

func (a *app) runBuild(ctx context.Context, flags buildFlags, names []string) error {
	a.document = &loaders.Report{Images: []loaders.ImageReport{}}
	if err := flags.readToolVariables(); err != nil {
		return problem.Usage.Errorf("PLATFORMS: %w", err)
	}
	request, err := flags.requestFor(names)
	if err != nil {
		return err
	}
	s := a.newSession(flags.loadFlags)
	defer s.Close()
	_, err = s.Build(ctx, request)
	return err
}

// readToolVariables fills in what skaffold's custom builder or Tilt's custom_build asks for in the environment.
func (f *buildFlags) readToolVariables() error {
	if f.request.As != "" || f.request.Tag != "" {
		return nil
	}
	asked, isSkaffold := skaffold.CustomBuild()
	if !isSkaffold {
		f.request.As = os.Getenv("EXPECTED_REF")
		f.request.AsChoosesImage = f.request.As != ""
		return nil
	}
	f.request.As = asked.Image
	f.request.AsChoosesImage = true
	f.request.Skaffold = &asked
	if asked.Platforms == "" || len(f.Platforms) > 0 {
		return nil
	}
	return (*platformsFlag)(&f.Platforms).Set(asked.Platforms)
}

func (f *buildFlags) requestFor(names []string) (session.BuildRequest, error) {
	request := f.request
	request.Names = names
	request.Args = map[string]string{}
	for _, arg := range f.args {
		key, value, set := strings.Cut(arg, "=")
		if key == "" {
			return request, problem.Usage.Errorf("a --build-arg has no name; write it as KEY=VALUE")
		}
		if !set {
			value, set = os.LookupEnv(key)
		}
		if set {
			request.Args[key] = value
		}
	}
	return request, nil
}
