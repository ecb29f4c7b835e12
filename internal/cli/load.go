package cli

import (
	"cmp"
	"context"
	"slices"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/spf13/cobra"

	"github.com/devload/devload/internal/app/manifests"
	"github.com/devload/devload/internal/app/skaffold"
	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders"
)

type loadRequest struct {
	loadFlags
	as            string
	fromManifests []string
	fromBuild     string
	missing       missingPolicy
}

func (a *app) loadCommand() *cobra.Command {
	var request loadRequest
	command := &cobra.Command{
		Use:   "load [SOURCE...]",
		Short: "Put images on the cluster's nodes, sending only what they lack",
		Long: "Put images on the cluster's nodes, sending only what they lack.\n\n" +
			"A SOURCE is an image in the engine (name, ID or digest), a Docker or OCI archive (plain, gzip or zstd),\n" +
			"an OCI layout folder, a .wasm file, - for an archive on standard input, or registry://NAME.\n" +
			"With no SOURCE, load takes what `devload build` last made in this project.",
		Example: "  devload load --rollout\n  devload load api:dev worker:dev\n  devload load build/app.tar --as app:dev --nodes dev-worker\n" +
			"  helm template ./chart | devload load --from-manifests -",
		ValidArgsFunction: completeEngineImages,
		RunE:              func(command *cobra.Command, args []string) error { return a.runLoad(command.Context(), request, args) },
	}
	flags := command.Flags()
	request.register(flags)
	flags.StringVar(&request.as, "as", "", "give the image this `NAME` on the nodes")
	flags.Var((*platformsFlag)(&request.Platforms), "platform", "load the first of these platforms that an image has (default: each node's own)")
	flags.StringArrayVar(&request.fromManifests, "from-manifests", nil, "load the local images that the manifests in this `FILE`, folder or - name")
	flags.StringVar(&request.fromBuild, "from-build", "", "load the tags in this `FILE` (or -) of skaffold build --file-output")
	flags.Var(&request.missing, "missing", "what to do about a named image that is not here (default: skip, and for --from-build fail)")
	return command
}

func (a *app) runLoad(ctx context.Context, request loadRequest, args []string) error {
	a.document = &loaders.Report{Images: []loaders.ImageReport{}}
	named := len(request.fromManifests) > 0 || request.fromBuild != ""
	switch {
	case slices.Contains(args, "") || slices.Contains(request.fromManifests, ""):
		return problem.Usage.Errorf("a SOURCE is empty; name an image, or leave it out")
	case request.as != "" && (len(args) > 1 || named):
		return problem.Usage.Errorf("--as names one image, so it needs one SOURCE; load each by itself")
	case request.missing != "" && !named:
		return problem.Usage.Errorf("--missing concerns --from-manifests and --from-build; add one, or leave it out")
	}
	var sources []image.Source
	if len(args) > 0 {
		builds := a.recordedBuilds()
		for _, arg := range args {
			sources = append(sources, a.sourceOf(ctx, builds, arg, request.as))
		}
	}
	if named {
		return a.loadNamed(ctx, request, sources)
	}
	open := a.opener(sources)
	if len(sources) == 0 {
		var err error
		if open, err = a.lastBuilds(request.as); err != nil {
			return err
		}
	}
	return a.load(ctx, request.loadFlags, open)
}

func (a *app) loadNamed(ctx context.Context, request loadRequest, sources []image.Source) error {
	uses, err := a.namedImages(ctx, request)
	if err != nil {
		return err
	}
	request.exactTags = len(request.fromManifests) > 0
	policy := missingSkip
	if request.fromBuild != "" {
		policy = missingFail
	}
	found, err := a.findSources(ctx, uses, cmp.Or(request.missing, policy))
	if sources = append(sources, found...); err != nil || len(sources) == 0 {
		if err == nil {
			a.line("Nothing to load")
		}
		return err
	}
	err = a.load(ctx, request.loadFlags, a.opener(sources))
	// A deploy to staging pushes what it builds. That this machine also has a third party's image must not stop it.
	builtHere := slices.ContainsFunc(uses, func(use manifests.Use) bool { return skaffold.Built(use.Name) })
	if problem.CodeOf(err) == problem.NotAllowed && skaffold.RunsHook() && !builtHere {
		a.warn("nothing was loaded, since this cluster is not on this machine and skaffold built nothing for it here")
		return nil
	}
	return err
}

// load finds the cluster and reaches its nodes while the images open.
func (a *app) load(ctx context.Context, flags loadFlags, open opener) error {
	start := time.Now()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	found := background(func() (*detect.Cluster, error) { return a.findCluster(ctx) })
	reached := background(func() (*site, error) {
		cluster, err := found()
		if err != nil {
			return nil, err
		}
		return a.reachCluster(ctx, cluster, flags)
	})
	options := flags.imageOptions()
	options.Platforms = func() []ocispec.Platform {
		if cluster, err := found(); err == nil && len(flags.Platforms) == 0 {
			return cluster.Platforms()
		}
		return flags.Platforms
	}
	images, openErr := open(ctx, options)
	if openErr != nil {
		cancel()
	} else {
		defer images.Close()
	}
	s, reachErr := reached()
	if reachErr == nil {
		defer s.loader.Close()
	}
	if err := cmp.Or(openErr, reachErr); err != nil {
		return err
	}
	finish := a.afterLoad(ctx, s, flags)
	report, err := s.loader.Load(ctx, images.Images)
	if a.showReport(report, time.Since(start)); err != nil {
		return err
	}
	return finish(report)
}

// background starts a task, and returns the function that waits for it.
func background[Result any](task func() (Result, error)) (wait func() (Result, error)) {
	var result Result
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		result, err = task()
	}()
	return func() (Result, error) {
		<-done
		return result, err
	}
}

type opener func(context.Context, image.Options) (*image.Set, error)

func (a *app) opener(sources []image.Source) opener {
	return func(ctx context.Context, options image.Options) (*image.Set, error) {
		defer a.timed("open")()
		options.Stdin = a.stdin()
		options.OnWarning = a.showWarning
		return image.Open(ctx, options, sources...)
	}
}
