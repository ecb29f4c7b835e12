package cli

import (
	"cmp"
	"context"
	"slices"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/spf13/cobra"

	"github.com/devload/devload/internal/problem"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders"
)

type loadRequest struct {
	loadFlags
	as string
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
		Example: "  devload load\n  devload load api:dev worker:dev\n  devload load build/app.tar --as app:dev --nodes dev-worker",
		RunE:    func(command *cobra.Command, args []string) error { return a.runLoad(command.Context(), request, args) },
	}
	request.register(command.Flags())
	command.Flags().StringVar(&request.as, "as", "", "give the image this `NAME` on the nodes")
	command.Flags().Var((*platformsFlag)(&request.Platforms), "platform", "load the first of these platforms that an image has (default: each node's own)")
	return command
}

func (a *app) runLoad(ctx context.Context, request loadRequest, args []string) error {
	start := time.Now()
	a.document = &loaders.Report{Images: []loaders.ImageReport{}}
	open, err := a.opener(request, args)
	if err != nil {
		return err
	}

	// The cluster is found and its nodes are reached while the images open.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	found := background(func() (*detect.Cluster, error) { return a.findCluster(ctx) })
	connected := background(func() (*loaders.Loader, error) {
		cluster, err := found()
		if err != nil {
			return nil, err
		}
		return a.connect(ctx, cluster, request.Options)
	})
	options := request.imageOptions()
	options.Platforms = func() []ocispec.Platform {
		if cluster, err := found(); err == nil && len(request.Platforms) == 0 {
			return cluster.Platforms()
		}
		return request.Platforms
	}
	images, openErr := open(ctx, options)
	if openErr != nil {
		cancel()
	} else {
		defer images.Close()
	}
	loader, connectErr := connected()
	if connectErr == nil {
		defer loader.Close()
	}
	if err := cmp.Or(openErr, connectErr); err != nil {
		return err
	}
	report, err := loader.Load(ctx, images.Images)
	a.showReport(report, time.Since(start))
	return err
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

// opener checks the sources, and returns the function that opens them.
func (a *app) opener(request loadRequest, args []string) (opener, error) {
	if len(args) == 0 {
		return a.lastBuilds(request.as)
	}
	switch {
	case slices.Contains(args, ""):
		return nil, problem.Usage.Errorf("a SOURCE is empty; name an image, or leave it out")
	case request.as != "" && len(args) > 1:
		return nil, problem.Usage.Errorf("--as names one image, and there are %d sources; load each by itself", len(args))
	}
	var sources []image.Source
	for _, arg := range args {
		sources = append(sources, image.Source{From: arg, As: request.as})
	}
	return func(ctx context.Context, options image.Options) (*image.Set, error) {
		return a.open(ctx, options, sources...)
	}, nil
}

func (a *app) open(ctx context.Context, options image.Options, sources ...image.Source) (*image.Set, error) {
	defer a.timed("open")()
	if !isTerminal(a.streams.In) {
		options.Stdin = a.streams.In
	}
	return image.Open(ctx, options, sources...)
}
