package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/session"
	"github.com/devload/devload/internal/workload/doctor"
	"github.com/devload/devload/pkg/detect"
)

// doctorStallTimeout is how long a node may keep a diagnosis waiting.
const doctorStallTimeout = 10 * time.Second

func (a *app) doctorCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "doctor [POD]",
		Short: "Explain why an image will not start here, and print the fix",
		Long: "Explain why an image will not start here, and print the fix. It changes nothing.\n\n" +
			"With no POD it checks the nodes and the pods of every namespace, or of the one that -n names.\n" +
			"With --cluster it checks the nodes alone, also while the API server is down.\n" +
			"It starts no pod to reach a node, unless you pass --via pod.",
		Example: "  devload doctor\n  devload doctor web-7d4b9c -n shop\n  devload doctor --cluster kind/dev",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if !command.Flags().Changed("stall-timeout") {
				a.options.Load.StallTimeout = doctorStallTimeout
			}
			return a.runDoctor(command.Context(), args)
		},
	}
	a.registerAccess(command.Flags())
	command.Flags().Lookup("stall-timeout").DefValue = doctorStallTimeout.String()
	return command
}

func (a *app) runDoctor(ctx context.Context, args []string) error {
	findings, err := a.diagnose(ctx, args)
	a.document = map[string][]doctor.Finding{"findings": append([]doctor.Finding{}, findings...)}
	if err != nil || ctx.Err() != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	errorCount := 0
	for _, finding := range findings {
		if finding.Severity == doctor.Error {
			errorCount++
		}
	}
	a.result(func(to io.Writer) {
		for _, finding := range findings {
			fmt.Fprintf(to, "%s %s: %s\n  %s\n", finding.Severity, finding.Code, finding.Subject, finding.Cause)
			for _, fact := range finding.Evidence {
				fmt.Fprintf(to, "  - %s\n", fact)
			}
			fmt.Fprintf(to, "  To fix it:\n    %s\n\n", strings.ReplaceAll(finding.Fix, "\n", "\n    "))
		}
		if len(findings) == 0 {
			fmt.Fprintln(to, "No findings")
		}
	})
	if errorCount > 0 {
		return problem.Findings.Errorf("found %s", count(errorCount, "error"))
	}
	return nil
}

func (a *app) diagnose(ctx context.Context, args []string) ([]doctor.Finding, error) {
	if err := a.needNodes(); err != nil {
		return nil, err
	}
	s := session.New(a.options)
	defer s.Close()
	err := s.ConnectToLook(ctx, nil)
	if code := problem.CodeOf(err); code == problem.ClusterUnreachable || code == problem.EngineUnreachable {
		return []doctor.Finding{doctor.Unreachable("cluster", doctor.Error, err)}, nil
	}
	if err != nil {
		return nil, err
	}
	input := doctor.Input{
		Nodes: s.Connections(), OnlyPods: len(args) > 0,
		AccessFlags: a.accessFlags(), ViaPod: a.options.Load.Via == detect.ViaPod,
	}
	input.Cluster, _ = s.Cluster(ctx) // The connection has found it.
	input.API, err = s.OptionalAPI()
	switch {
	case err != nil:
	case input.OnlyPods:
		input.Pods, err = doctor.FindPod(ctx, input.API, a.options.Scope, args[0])
	default:
		input.Pods, err = doctor.ListPods(ctx, input.API, a.options.Namespace)
	}
	if err != nil {
		return nil, err
	}
	here := s.LocalImages(ctx)
	defer here.Close()
	input.Local, input.NoEngine = here, here.NoEngine
	return doctor.Examine(ctx, input), nil
}

// accessFlags spells out the flags without which a printed fix would not reach the nodes as this run did.
func (a *app) accessFlags() []string {
	var words []string
	add := func(flag, value string) {
		if value != "" {
			words = append(words, flag, value)
		}
	}
	add("--via", string(a.options.Load.Via))
	add("--node-engine", a.options.Target.NodeEngine)
	add("--ssh-user", a.options.Load.SSH.User)
	add("--krustlet-data-dir", a.options.Load.Wasm.KrustletDataDir)
	for _, name := range a.options.AllowedContexts {
		add("--allow-context", name)
	}
	if a.options.Load.StallTimeout > usualStallTimeout {
		add("--stall-timeout", a.options.Load.StallTimeout.String())
	}
	if a.options.Load.Via == detect.ViaPod {
		add("--namespace", a.options.Namespace) // It says where the pods may run.
	}
	return words
}
