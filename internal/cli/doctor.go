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
	"github.com/devload/devload/internal/workload/doctor"
	"github.com/devload/devload/pkg/detect"
)

// doctorStallTimeout is how long a node may keep a diagnosis waiting.
const doctorStallTimeout = 10 * time.Second

func (a *app) doctorCommand() *cobra.Command {
	var flags loadFlags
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
			return a.runDoctor(command.Context(), flags, args)
		},
	}
	flags.registerAccess(command.Flags(), doctorStallTimeout)
	return command
}

func (a *app) runDoctor(ctx context.Context, flags loadFlags, args []string) error {
	findings, err := a.diagnose(ctx, flags, args)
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

func (a *app) diagnose(ctx context.Context, flags loadFlags, args []string) ([]doctor.Finding, error) {
	if err := flags.needNodes(); err != nil {
		return nil, err
	}
	var pod *string
	if len(args) > 0 {
		pod = &args[0]
	}
	s := a.newSession(flags)
	defer s.Close()
	return s.Diagnose(ctx, pod, a.accessFlags(flags))
}

// accessFlags spells out the flags without which a printed fix would not reach the nodes as this run did.
func (a *app) accessFlags(flags loadFlags) []string {
	var words []string
	add := func(flag, value string) {
		if value != "" {
			words = append(words, flag, value)
		}
	}
	add("--via", string(flags.Via))
	add("--node-engine", a.target.NodeEngine)
	add("--ssh-user", a.sshUser)
	add("--krustlet-data-dir", flags.Wasm.KrustletDataDir)
	for _, name := range a.allowedContexts {
		add("--allow-context", name)
	}
	if flags.StallTimeout > usualStallTimeout {
		add("--stall-timeout", flags.StallTimeout.String())
	}
	if flags.Via == detect.ViaPod {
		add("--namespace", a.namespace) // It says where the pods may run.
	}
	return words
}
