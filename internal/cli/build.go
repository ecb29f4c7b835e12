package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/devload/devload/internal/app/project"
	"github.com/devload/devload/internal/app/skaffold"
	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/loaders"
)

type buildRequest struct {
	loadFlags
	as, tag    string
	args       []string
	load       bool
	fileOutput string
	// ordered tells that another tool chose the name, and skaffold is set if that was skaffold.
	ordered  bool
	skaffold *skaffold.Request
}

func (r *buildRequest) registerBuildArgs(flags *pflag.FlagSet) {
	flags.StringArrayVar(&r.args, "build-arg", nil, "set a build argument, as `KEY=VALUE`, or as KEY to take it from the environment")
}

func (a *app) buildCommand() *cobra.Command {
	var request buildRequest
	onlyWithLoad := pflag.NewFlagSet("", pflag.ContinueOnError)
	request.register(onlyWithLoad)
	command := &cobra.Command{
		Use:   "build [NAME...]",
		Short: "Build the project's images for the cluster's platform",
		Long: "Build the project's images side by side, for the platform of the cluster's nodes.\n\n" +
			"The images are those of devload.yaml, or else of skaffold.yaml. Without either, a Dockerfile in this folder builds <folder>:dev,\nand failing that, a Go main package does.",
		Example:           "  devload build\n  devload build api --build-arg MODE=debug\n  devload build --load",
		ValidArgsFunction: a.completeProjectImages,
		RunE: func(command *cobra.Command, names []string) (err error) {
			onlyWithLoad.VisitAll(func(flag *pflag.Flag) {
				if flag.Changed && !request.load && flag.Name != "registry-ca" && flag.Name != "registry-plain-http" { // These two serve base images too.
					err = problem.Usage.Errorf("--%s concerns the load; add --load, or leave it out", flag.Name)
				}
			})
			if err != nil {
				return err
			}
			return a.runBuild(command.Context(), request, names)
		},
	}
	flags := command.Flags()
	flags.StringVar(&request.as, "as", "", "build the one image under this `NAME`")
	flags.StringVar(&request.tag, "tag", "", "give every image this `TAG`")
	request.registerBuildArgs(flags)
	flags.StringVar(&request.fileOutput, "file-output", "", "write the content references to this `FILE`, for skaffold deploy --build-artifacts")
	flags.Var((*platformsFlag)(&request.Platforms), "platform", "build for these platforms (default: the nodes')")
	flags.BoolVar(&request.load, "load", false, "load each image as soon as it is built")
	flags.AddFlagSet(onlyWithLoad)
	return command
}

func (a *app) runBuild(ctx context.Context, request buildRequest, names []string) error {
	a.document = &loaders.Report{Images: []loaders.ImageReport{}}
	if err := request.takeOrders(); err != nil {
		return problem.Usage.Errorf("PLATFORMS: %w", err)
	}
	round, err := a.newRound(request, names)
	if err != nil {
		return err
	}
	cluster, err := a.clusterToBuildFor(ctx, request)
	if err != nil {
		return err
	}
	if round.options.Platforms = request.Platforms; cluster != nil && len(request.Platforms) == 0 {
		round.options.Platforms = buildPlatforms(cluster, request.Nodes)
	}
	finish := func(*loaders.Report) error { return nil }
	if request.load {
		request.Platforms = platformsToLoad(request.Platforms, buildPlatforms(cluster, request.Nodes))
		s, err := a.reachCluster(ctx, cluster, request.loadFlags)
		if err != nil {
			return err
		}
		defer s.loader.Close()
		round.loader, finish = s.loader, a.afterLoad(ctx, s, request.loadFlags)
	}
	built, err := round.run(ctx)
	report := a.showBuilds(built, request.load)
	if err == nil && request.fileOutput != "" {
		err = writeFileOutput(request.fileOutput, built)
	}
	if err != nil {
		return err
	}
	return finish(report)
}

// clusterToBuildFor returns nil where a build can do without a cluster and has none.
func (a *app) clusterToBuildFor(ctx context.Context, request buildRequest) (*detect.Cluster, error) {
	if !request.load && (len(request.Platforms) > 0 || request.skaffold != nil) {
		return nil, nil
	}
	cluster, err := a.findCluster(ctx)
	switch {
	case err == nil || request.load || ctx.Err() != nil:
		return cluster, err
	case problem.CodeOf(err) == problem.Usage:
		return nil, err
	case problem.CodeOf(err) == problem.Config && a.target == (detect.Options{}):
		a.detail("building for the builder's own platform: %s", err)
	default:
		a.warn("building for the builder's own platform: %s", err)
	}
	return nil, nil
}

func buildPlatforms(cluster *detect.Cluster, names []string) []ocispec.Platform {
	chosen := detect.Cluster{Nodes: slices.DeleteFunc(slices.Clone(cluster.Nodes), func(node detect.Node) bool {
		return node.Platform.OS != "linux" || len(names) > 0 && !slices.Contains(names, node.Name)
	})}
	return chosen.Platforms()
}

// platformsToLoad leaves each node its own platform, since a build's list is no order of preference.
// A list that suits no node, or a single platform, is for nodes that emulate.
func platformsToLoad(built, ofNodes []ocispec.Platform) []ocispec.Platform {
	suitsANode := func(p ocispec.Platform) bool {
		return slices.ContainsFunc(ofNodes, func(own ocispec.Platform) bool { return own.OS == p.OS && own.Architecture == p.Architecture })
	}
	if len(built) > 1 && slices.ContainsFunc(built, suitsANode) {
		return nil
	}
	return built
}

// rename applies --as and --tag.
func (r buildRequest) rename(targets []build.Target) ([]build.Target, error) {
	if r.as != "" && len(targets) > 1 {
		return nil, problem.Usage.Errorf("--as names one image, and %d would be built; name the one to build, or use --tag", len(targets))
	}
	renamed := slices.Clone(targets)
	for i := range renamed {
		if r.as != "" {
			renamed[i].Name = project.WithDefaultTag(r.as)
		}
		if r.tag != "" {
			renamed[i].Name = project.WithTag(renamed[i].Name, r.tag)
		}
		if slices.ContainsFunc(renamed[:i], func(t build.Target) bool { return t.Name == renamed[i].Name }) {
			return nil, problem.Usage.Errorf("--tag would call two images %s; build each by itself", renamed[i].Name)
		}
	}
	return renamed, nil
}

func (r buildRequest) buildArgs() (map[string]string, error) {
	args := map[string]string{}
	for _, arg := range r.args {
		key, value, set := strings.Cut(arg, "=")
		if key == "" {
			return nil, problem.Usage.Default(errors.New("a --build-arg has no name; write it as KEY=VALUE"))
		}
		if !set {
			value, set = os.LookupEnv(key)
		}
		if set {
			args[key] = value
		}
	}
	return args, nil
}

func (a *app) showBuilds(built []builtImage, loaded bool) *loaders.Report {
	var took time.Duration
	report := &loaders.Report{Images: []loaders.ImageReport{}}
	for _, each := range built {
		took = max(took, each.loadTook)
		report.Cluster, report.Images = each.cluster, append(report.Images, each.ImageReport)
	}
	a.result(func(to io.Writer) {
		for _, each := range built {
			fmt.Fprintf(to, "Built %s in %s (%.19s)\n", each.Name.Short(), formatDuration(each.took), each.ID)
		}
	})
	if loaded && len(built) > 0 {
		a.showReport(report, took)
		return report
	}
	a.document = struct {
		Images []loaders.ImageReport `json:"images"`
	}{report.Images}
	for _, each := range built {
		a.ref(each.Ref)
	}
	return report
}
