package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/cli/link"
	"github.com/devload/devload/internal/project/manifests"
	"github.com/devload/devload/internal/session"
	"github.com/devload/devload/internal/session/named"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders"
)

// statusNotFound is a shell's exit status for a program that is not installed.
const statusNotFound = 127

// Arguments returns the command line for Run. A link named kind means `devload kind`.
func Arguments(process []string) []string {
	if tool, isLink := link.LinkedAs(process[0]); isLink {
		return append([]string{string(tool)}, process[1:]...)
	}
	return process[1:]
}

func (a *app) toolCommand(tool link.Tool) *cobra.Command {
	line := loadLines[tool]
	return &cobra.Command{
		Use:   fmt.Sprintf("%s %s", tool, line.use),
		Short: fmt.Sprintf("Load images with %s's own command line", tool),
		Long: fmt.Sprintf("Load images with %s's own command line.\n\nIt takes %s.\n"+
			"Any other command or flag goes to the real %[1]s on PATH. Set devload's global flags by their variables.",
			tool, line.flags),
		Example:               fmt.Sprintf("  devload %s %s", tool, line.example),
		DisableFlagParsing:    true,
		DisableFlagsInUseLine: true,
		RunE: func(command *cobra.Command, args []string) error {
			load, isLoad := tool.Parse(args)
			if !isLoad {
				return problem.Usage.Errorf(
					"%s must be the first word after devload; set devload's global flags by their variables", tool)
			}
			return a.loadAsTool(command.Context(), load)
		},
	}
}

// runAs runs a tool's command line, whose first word is the tool.
func (a *app) runAs(ctx context.Context, tool link.Tool, args []string) int {
	load, isLoad := tool.Parse(args[1:])
	var failure error
	switch {
	case load.ForExport:
		isLoad = false
		_ = a.execute(ctx, args) // If a blob is still missing, the real tool says so.
	case isLoad:
		failure = a.execute(ctx, args)
		if !isBeyondDevload(failure) || !load.CanRepeat() {
			return statusOf(a.finish(failure))
		}
	}
	program, isInstalled := tool.FindReal()
	switch {
	case !isInstalled && isLoad:
		return statusOf(a.finish(failure))
	case !isInstalled:
		a.showError(fmt.Errorf("there is no real %s on PATH, and devload itself does only `%[1]s %s`; "+
			"install %[1]s, or see `devload help %[1]s`", tool, loadLines[tool].use))
		return statusNotFound
	case isLoad:
		a.stopBars()
		a.warn("%s does this load, since devload cannot: %s", program.Path, failure)
	}
	status, err := program.Run(args[1:])
	if err != nil {
		a.showError(fmt.Errorf("run %s: %w; install it again, or take it off PATH", program.Path, err))
		return statusFailed
	}
	return status
}

// isBeyondDevload reports whether the real tool may succeed where devload has failed.
// The real tool then gets the load, so that a link breaks nothing that worked before.
func isBeyondDevload(err error) bool {
	codes := []problem.Code{
		problem.Usage, problem.Config, problem.EngineUnreachable, problem.ClusterUnreachable, problem.NoAccess,
		problem.PlatformMismatch, // The nodes may emulate that platform.
		problem.NotAllowed,       // The real tool loads only a cluster that it has made, wherever that runs.
	}
	return err != nil && slices.Contains(codes, problem.CodeOf(err))
}

// loadAsTool loads into each cluster. Like k3d, it goes on after one has failed.
func (a *app) loadAsTool(ctx context.Context, load link.Load) error {
	a.document = &loaders.Report{Images: []loaders.ImageReport{}}
	a.quiet = a.quiet || load.Quiet
	a.verbose = a.verbose || load.Verbose
	for _, note := range load.Notes {
		a.warn("%s", note)
	}
	var failures []error
	for _, cluster := range load.Clusters {
		failures = append(failures, a.loadInto(ctx, cluster, load))
	}
	return errors.Join(failures...)
}

func (a *app) loadInto(ctx context.Context, cluster detect.Options, load link.Load) error {
	a.options.Target.Cluster, a.options.Target.Context = cluster.Cluster, cluster.Context
	if cluster.Cluster != "" {
		a.options.Target.Kubeconfig = ""
	}
	options := &a.options.Load
	options.Nodes = load.Nodes
	if !load.ForExport {
		_, err := a.loadOnce(ctx, load)
		return err
	}
	// An export must not move the tag, so this goes on only if the nodes have this machine's image already.
	options.DryRun = true
	planned, err := a.loadOnce(ctx, load)
	if err != nil || planned.NothingToLoad || !isEverywhere(planned.Report) {
		return err
	}
	options.DryRun, options.NoDelta = false, true
	_, err = a.loadOnce(ctx, load)
	return err
}

func isEverywhere(report *loaders.Report) bool {
	lacksIt := func(node loaders.NodeReport) bool { return node.Status != loaders.Present }
	return !slices.ContainsFunc(report.Images, func(each loaders.ImageReport) bool {
		return slices.ContainsFunc(each.Nodes, lacksIt)
	})
}

func (a *app) loadOnce(ctx context.Context, load link.Load) (session.Result, error) {
	if load.ForExport {
		ctx = event.Only(ctx, event.Waiting)
	}
	s := session.New(a.options)
	defer s.Close()
	if err := a.checkProfile(ctx, s, load); err != nil {
		return session.Result{}, err
	}
	request := named.Request{Sources: load.Sources, Missing: named.PullMissing, MustBeCurrent: true}
	if load.ForExport {
		request.Missing = named.SkipMissing
	}
	for _, typed := range load.EngineOrRegistry {
		name, err := image.ParseName(typed)
		if err != nil {
			return session.Result{}, err
		}
		if name.Tag() == "" {
			request.Sources = append(request.Sources, image.InRegistry(typed))
		} else {
			request.Uses = append(request.Uses, manifests.Use{Typed: typed, Name: name, Place: "the command line"})
		}
	}
	result, err := s.LoadNamed(ctx, request)
	if load.ForExport {
		return result, err // It is not shown, since the real tool may write its archive to standard output.
	}
	return result, a.finishLoad(ctx, s, result, err)
}

// checkProfile refuses a cluster that is not minikube's, though its context has the profile's name.
func (a *app) checkProfile(ctx context.Context, s *session.Session, load link.Load) error {
	if load.Tool != link.Minikube {
		return nil
	}
	cluster, err := s.Cluster(ctx)
	if err != nil || cluster.Type == detect.Minikube {
		return err
	}
	mismatch := problem.Config.Errorf("the context %s is a %s cluster, and not minikube's",
		a.options.Target.Context, cluster.Type)
	if _, isInstalled := load.Tool.FindReal(); isInstalled {
		return mismatch
	}
	a.warn("%s; it is loaded, since there is no minikube here that the profile could belong to", mismatch)
	return nil
}

// explainToolCommand explains the failure of a line in which only the tool's name was changed to devload.
// The line is tried first, since an image may be called docker-image.
func explainToolCommand(args []string, failure error) error {
	code := problem.CodeOf(failure)
	if failure == nil || len(args) < 2 ||
		!slices.Contains([]problem.Code{problem.Usage, problem.ImageNotFound, problem.EngineUnreachable}, code) {
		return failure
	}
	for _, tool := range []link.Tool{link.Kind, link.Minikube, link.K3d} {
		if _, isLoad := tool.Parse(args); isLoad {
			return problem.Usage.Errorf("`%s %s` is a command of %s; type `devload %[3]s %s`, or `devload load IMAGE`",
				args[0], args[1], tool, withoutLogins(strings.Join(args, " ")))
		}
	}
	return failure
}
