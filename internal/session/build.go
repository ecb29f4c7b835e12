package session

import (
	"context"
	"fmt"
	"slices"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/project"
	"github.com/devload/devload/internal/project/skaffold"
	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/internal/session/record"
	"github.com/devload/devload/internal/workload"
	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/loaders"
)

// BuildRequest says which of a project's images to build, and how.
type BuildRequest struct {
	// Project is the project as it was already read. Nil means the session's file.
	Project *project.Project
	Names   []string // None means all.
	// Context is the folder of a Dockerfile's build, as on Docker's command line, or a Go program's folder.
	Context string
	As, Tag string // These rename the images.
	// AsChoosesImage is true if another tool chose As. As then also says which image to build.
	AsChoosesImage bool
	Args           map[string]string
	Jobs           int // The most builds at once. Zero leaves it to the project, or else to the machine.
	Load           bool
	Patching       Patching
	Warm           *bool // Nil means true.
	NoCache        bool
	// Skaffold is set if skaffold runs this build as its custom builder.
	Skaffold *skaffold.Request
	// FileOutput is where to write skaffold's file of builds, if anywhere.
	FileOutput string
}

// Build is one image that was built.
type Build struct {
	loaders.ImageReport
	Took, LoadTook time.Duration
	// OnlyNeeded is true if the image was built only because another image needs it. It is not loaded.
	OnlyNeeded bool
	// Patched counts the files of a patch build. It is nil for a whole build.
	Patched *int
	// Deleted names a file that a patch build only hides, if there is one.
	Deleted string

	cluster loaders.ClusterReport
	entry   record.Build
	result  build.Result
}

// Warm names the toolchains whose caches the build had.
func (b Build) Warm() []string { return b.result.Warm }

// BuiltAs is the image's name as the request or the project spells it. A load through a registry reports another.
func (b Build) BuiltAs() string { return b.entry.Name }

// InEngine reports whether the engine holds this very build.
func (b Build) InEngine() bool { return b.entry.EngineID() != "" && b.entry.Base.ID == "" }

// Build builds the images side by side. If the request asks for a load, each is loaded as soon as it is built.
// The caller shows the result, and then passes it to Finish.
func (s *Session) Build(ctx context.Context, request BuildRequest) (Result, error) {
	batch, err := s.prepare(ctx, request)
	if err != nil {
		return Result{}, err
	}
	preload := s.preloadOfBuild(ctx, batch.request)
	var workloads func() (workload.Contents, error)
	if request.Load {
		workloads = s.listWorkloads(ctx)
	}
	builds, err := batch.run(ctx)
	result := resultOf(builds, request.Load)
	if err == nil && request.FileOutput != "" {
		err = batch.writeSkaffoldBuilds(request.FileOutput, askedFor(builds))
	}
	if err == nil {
		result.workloads, result.preload = workloads, preload
		result.match = Matching{Project: batch.request.Project, preloaded: namesOf(preload)}
	}
	return result, err
}

func askedFor(builds []Build) []Build {
	return slices.DeleteFunc(slices.Clone(builds), func(each Build) bool { return each.OnlyNeeded })
}

// prepare reads the project, and selects its images.
func (s *Session) prepare(ctx context.Context, request BuildRequest) (*batch, error) {
	var err error
	if request.Project == nil {
		request.Project, err = s.ReadProject(ctx, request, spec.ToBuild)
		if err != nil {
			return nil, err
		}
	}
	selected, err := request.selectImages()
	if err != nil {
		return nil, err
	}
	return s.prepareFor(ctx, request, selected)
}

// prepareFor chooses the platforms, and starts to reach the nodes if there will be a load.
func (s *Session) prepareFor(ctx context.Context, request BuildRequest, selected []Member) (*batch, error) {
	cluster, err := s.clusterToBuildFor(ctx, request)
	if err != nil {
		return nil, err
	}
	asked := s.options.Load.Platforms
	ofNodes := linuxPlatforms(cluster, s.options.Load.Nodes)
	platforms := asked
	if len(asked) == 0 {
		platforms = ofNodes
	}
	prepared, err := s.newBatch(ctx, request, selected, platforms)
	if err != nil || !request.Load {
		return prepared, err
	}
	return prepared, s.connect(ctx, platformsToLoad(asked, ofNodes))
}

// clusterToBuildFor returns nil where a build can do without a cluster and has none.
func (s *Session) clusterToBuildFor(ctx context.Context, request BuildRequest) (*detect.Cluster, error) {
	if !request.Load && (len(s.options.Load.Platforms) > 0 || request.Skaffold != nil) {
		return nil, nil
	}
	cluster, err := s.Cluster(ctx)
	if err == nil || request.Load || ctx.Err() != nil || problem.CodeOf(err) == problem.Usage {
		return cluster, err
	}
	message := fmt.Sprintf("building for the builder's own platform: %s", err)
	if problem.CodeOf(err) == problem.Config && s.options.Target == (detect.Options{}) {
		event.Detailf(ctx, "%s", message) // The user has no cluster, and asked for none.
	} else {
		event.Warnf(ctx, "%s", message)
	}
	return nil, nil
}

// linuxPlatforms returns the platforms of the named nodes, or of all nodes.
// No container can be built for a krustlet node's platform.
func linuxPlatforms(cluster *detect.Cluster, names []string) []ocispec.Platform {
	if cluster == nil {
		return nil
	}
	var chosen detect.Cluster
	for _, node := range cluster.Nodes {
		if node.Platform.OS == "linux" && (len(names) == 0 || slices.Contains(names, node.Name)) {
			chosen.Nodes = append(chosen.Nodes, node)
		}
	}
	return chosen.Platforms()
}

// platformsToLoad leaves each node its own platform, since a build's list is no order of preference.
// A list that suits no node, or a single platform, is for nodes that emulate.
func platformsToLoad(built, ofNodes []ocispec.Platform) []ocispec.Platform {
	suitsANode := func(p ocispec.Platform) bool {
		return slices.ContainsFunc(ofNodes, func(own ocispec.Platform) bool {
			return own.OS == p.OS && own.Architecture == p.Architecture
		})
	}
	if len(built) > 1 && slices.ContainsFunc(built, suitsANode) {
		return nil
	}
	return built
}

func resultOf(builds []Build, loaded bool) Result {
	report := &loaders.Report{Images: []loaders.ImageReport{}}
	result := Result{Builds: builds, Report: report, Loaded: loaded && len(askedFor(builds)) > 0}
	for _, each := range askedFor(builds) {
		result.LoadTook = max(result.LoadTook, each.LoadTook)
		report.Cluster = each.cluster
		report.Images = append(report.Images, each.ImageReport)
	}
	return result
}
