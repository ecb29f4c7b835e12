package cli

import (
	"cmp"
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/project/skaffold"
	"github.com/devload/devload/internal/session"
	"github.com/devload/devload/internal/session/named"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders"
)

type loadRequest struct {
	as            string
	fromManifests []string
	fromBuild     string
	missing       missingFlag
}

func (a *app) loadCommand() *cobra.Command {
	var request loadRequest
	command := &cobra.Command{
		Use:   "load [SOURCE...]",
		Short: "Put images on the cluster's nodes, sending only what they lack",
		Long: "Put images on the cluster's nodes, sending only what they lack.\n\n" +
			"A SOURCE is an image in the engine (name, ID or digest), " +
			"a Docker or OCI archive (plain, gzip or zstd),\n" +
			"an OCI layout folder, a .wasm file, - for an archive on standard input, or registry://NAME.\n" +
			"With no SOURCE, load takes what `devload build` last made in this project,\n" +
			"and the images under `preload:` in devload.yaml.",
		Example: "  devload load --rollout\n  devload load api:dev worker:dev\n" +
			"  devload load build/app.tar --as app:dev --nodes dev-worker\n" +
			"  helm template ./chart | devload load --from-manifests -",
		ValidArgsFunction: completeEngineImages,
		RunE: func(command *cobra.Command, args []string) error {
			return a.runLoad(command.Context(), request, args)
		},
	}
	flags := command.Flags()
	a.registerLoading(flags)
	flags.StringVar(&request.as, "as", "", "give the image this `NAME` on the nodes")
	flags.Var((*platformsFlag)(&a.options.Load.Platforms), "platform",
		"load the first of these platforms that an image has (default: each node's own)")
	flags.StringArrayVar(&request.fromManifests, "from-manifests", nil,
		"load the local images that the manifests in this `FILE`, folder or - name")
	flags.StringVar(&request.fromBuild, "from-build", "",
		"load the tags in this `FILE` (or -) of skaffold build --file-output")
	flags.Var(&request.missing, "missing",
		"what to do about a named image that is not here (default: skip, and for --from-build fail)")
	return command
}

func (r loadRequest) namesImages() bool { return len(r.fromManifests) > 0 || r.fromBuild != "" }

func (a *app) runLoad(ctx context.Context, request loadRequest, args []string) error {
	a.document = &loaders.Report{Images: []loaders.ImageReport{}}
	switch {
	case slices.Contains(args, "") || slices.Contains(request.fromManifests, ""):
		return problem.Usage.Errorf("a SOURCE is empty; name an image, or leave it out")
	case request.as != "" && (len(args) > 1 || request.namesImages()):
		return problem.Usage.Errorf("--as names one image, so it needs one SOURCE; load each by itself")
	case request.missing != "" && !request.namesImages():
		return problem.Usage.Errorf("--missing concerns --from-manifests and --from-build; add one, or leave it out")
	}
	var sources []image.Source
	for _, arg := range args {
		sources = append(sources, image.Source{From: arg, As: request.as})
	}
	s := session.New(a.options)
	defer s.Close()
	var result session.Result
	var err error
	switch {
	case request.namesImages():
		result, err = a.loadNamed(ctx, s, request, sources)
	case len(sources) > 0:
		result, err = s.Load(ctx, sources)
	default:
		result, err = s.LoadLastBuilds(ctx, request.as)
	}
	return a.finishLoad(ctx, s, result, err)
}

func (a *app) loadNamed(
	ctx context.Context, s *session.Session, request loadRequest, sources []image.Source,
) (session.Result, error) {
	uses, err := a.namedImages(ctx, request)
	if err != nil {
		return session.Result{}, err
	}
	usual := named.SkipMissing
	if request.fromBuild != "" {
		usual = named.FailMissing
	}
	result, err := s.LoadNamed(ctx, named.Request{
		Uses:      uses,
		Sources:   sources,
		Missing:   cmp.Or(named.MissingPolicy(request.missing), usual),
		ExactTags: len(request.fromManifests) > 0,
		InHook:    skaffold.RunsHook(),
	})
	if result.NothingToLoad {
		a.line("Nothing to load")
	}
	return result, err
}

// finishLoad shows what was built and loaded, and only then has the session roll out and prune.
// err is the failure that came with the result.
func (a *app) finishLoad(ctx context.Context, s *session.Session, result session.Result, err error) error {
	a.showResult(result)
	if err != nil {
		return err
	}
	workloads, err := s.Finish(ctx, result)
	if workloads != nil {
		a.extra["rollout"] = workloads
	}
	return err
}
