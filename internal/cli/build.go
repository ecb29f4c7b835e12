package cli

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/devload/devload/internal/base/hostpath"
	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/project"
	"github.com/devload/devload/internal/project/skaffold"
	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/internal/session"
	"github.com/devload/devload/pkg/loaders"
)

type buildFlags struct {
	request session.BuildRequest
	args    []string
	// dockerNames are the values of -t.
	dockerNames []string
}

// registerBuilding adds the flags of every command that builds.
func (a *app) registerBuilding(f *buildFlags, flags *pflag.FlagSet) {
	flags.StringArrayVar(&f.args, "build-arg", nil,
		"set a build argument, as `KEY=VALUE`, or as KEY to take it from the environment")
	flags.IntVar(&f.request.Jobs, "jobs", 0,
		"build at most `N` images at once (default: one for each processor, but at least 4)")
	optionalBool(flags, &f.request.Warm, "warm",
		"keep the toolchains' caches between a Dockerfile's builds; it is the default, and =false turns it off")
	a.registerProfiles(flags)
}

func (a *app) registerProfiles(flags *pflag.FlagSet) {
	flags.StringSliceVarP(&a.options.Profiles, "profile", "p", nil,
		"turn on skaffold's or compose's profile `NAME`; repeatable")
}

func (a *app) buildCommand() *cobra.Command {
	var chosen buildFlags
	onlyWithLoad := pflag.NewFlagSet("", pflag.ContinueOnError)
	a.registerLoading(onlyWithLoad)
	command := &cobra.Command{
		Use:   "build [NAME...]",
		Short: "Build the project's images for the cluster's platform",
		Long: "Build the project's images side by side, for the platform of the cluster's nodes.\n\n" +
			"The project is the first of: devload.yaml, skaffold's file, a Dockerfile or Containerfile, " +
			"Go main packages,\ncompose's file and bake's file, here or in a folder above. " +
			"A compose or bake file wins over a Dockerfile that it builds.\n" +
			"An image is built after those that it needs.\n\n" +
			"A target stage, secrets and Docker's other flags go in devload.yaml, which `devload init` writes.",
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
	flags.StringArrayVarP(&chosen.dockerNames, "name", "t", nil,
		"as --as, but a `NAME` with no tag gets latest, as with docker build")
	a.registerBuilding(&chosen, flags)
	flags.StringVar(&chosen.request.FileOutput, "file-output", "",
		"write the content references to this `FILE`, for skaffold deploy --build-artifacts")
	flags.Var((*platformsFlag)(&a.options.Load.Platforms), "platform",
		"build for these platforms (default: the nodes')")
	optionalBool(flags, &chosen.request.Patching.Wanted, "patch",
		"add the changed files to the last whole build, where that gives the same files")
	flags.BoolVar(&chosen.request.NoCache, "no-cache", false, "run every step of each Dockerfile again, with no cache")
	flags.BoolVar(&chosen.request.Load, "load", false, "load each image as soon as it is built")
	flags.AddFlagSet(onlyWithLoad)
	return command
}

// optionalBool adds a flag that leaves its value nil unless it is given.
func optionalBool(flags *pflag.FlagSet, value **bool, name, usage string) {
	flags.BoolFunc(name, usage, func(text string) error {
		isOn, err := strconv.ParseBool(text)
		if err != nil {
			return errors.New("write true or false")
		}
		*value = &isOn
		return nil
	})
}

// refuseLoadFlags returns the error for a flag that was given, though only a load has any use for it.
func refuseLoadFlags(onlyWithLoad *pflag.FlagSet) (err error) {
	onlyWithLoad.VisitAll(func(flag *pflag.Flag) {
		servesBaseImages := slices.Contains([]string{"registry-ca", "registry-plain-http", "offline"}, flag.Name)
		if flag.Changed && !servesBaseImages {
			err = problem.Usage.Errorf("--%s concerns the load; add --load, or leave it out", flag.Name)
		}
	})
	return err
}

func (a *app) runBuild(ctx context.Context, flags buildFlags, names []string) error {
	a.document = &loaders.Report{Images: []loaders.ImageReport{}}
	if err := flags.readDockerNames(); err != nil {
		return err
	}
	if err := a.readToolVariables(&flags.request); err != nil {
		return problem.Usage.Errorf("PLATFORMS: %w", err)
	}
	request, err := flags.requestFor(names, a.options.File)
	if err != nil {
		return err
	}
	s := session.New(a.options)
	defer s.Close()
	result, err := s.Build(ctx, request)
	return a.finishLoad(ctx, s, result, err)
}

func (f *buildFlags) readDockerNames() error {
	switch {
	case len(f.dockerNames) == 0:
	case len(f.dockerNames) > 1 || f.request.As != "":
		return problem.Usage.Errorf("a build has one name; give it another with `devload load NAME --as OTHER`")
	default:
		f.request.As = spec.WithDockersTag(f.dockerNames[0])
	}
	return nil
}

// readToolVariables fills in what skaffold's custom builder or Tilt's custom_build asks for in the environment.
func (a *app) readToolVariables(request *session.BuildRequest) error {
	if request.As != "" || request.Tag != "" {
		return nil
	}
	asked, isSkaffold := skaffold.CustomBuild()
	if !isSkaffold {
		request.As = os.Getenv("EXPECTED_REF")
		request.AsChoosesImage = request.As != ""
		return nil
	}
	request.As = asked.Image
	request.AsChoosesImage = true
	request.Skaffold = &asked
	if asked.Platforms == "" || len(a.options.Load.Platforms) > 0 {
		return nil
	}
	return (*platformsFlag)(&a.options.Load.Platforms).Set(asked.Platforms)
}

// isPath reports whether an argument is a folder, as for `docker build`, and not an image's name.
// file is the value of -f.
func isPath(argument, file string) bool {
	if file != "" && hostpath.IsFolder(argument) && project.IsDockerfile(file) {
		return true
	}
	return strings.HasPrefix(argument, ".") || filepath.IsAbs(argument) || strings.HasSuffix(argument, "/")
}

// splitArguments takes the folder out of the names.
func splitArguments(arguments []string, file string) (names []string, folder string, err error) {
	for _, argument := range arguments {
		switch {
		case !isPath(argument, file):
			names = append(names, argument)
		case folder != "" || !hostpath.IsFolder(argument):
			return nil, "", problem.Usage.Errorf(
				"%s is neither an image's name nor the one folder to build; name a project's file with -f", argument)
		default:
			folder = argument
		}
	}
	return names, folder, nil
}

func (f *buildFlags) requestFor(arguments []string, file string) (request session.BuildRequest, err error) {
	request = f.request
	if request.Jobs < 0 {
		return request, problem.Usage.Errorf("--jobs must not be negative")
	}
	request.Names, request.Context, err = splitArguments(arguments, file)
	if err != nil {
		return request, err
	}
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
