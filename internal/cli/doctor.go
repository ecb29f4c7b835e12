package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/devload/devload/internal/app/doctor"
	"github.com/devload/devload/internal/app/local"
	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/pkg/detect"
)

// doctorPatience is how long a node may keep a diagnosis waiting.
const doctorPatience = 10 * time.Second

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
	flags.registerAccess(command.Flags(), doctorPatience)
	return command
}

func (a *app) runDoctor(ctx context.Context, flags loadFlags, args []string) error {
	findings, err := a.diagnose(ctx, flags, args)
	a.document = map[string][]doctor.Finding{"findings": append([]doctor.Finding{}, findings...)}
	if err != nil || ctx.Err() != nil {
		return cmp.Or(context.Cause(ctx), err)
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
	if errors := slices.DeleteFunc(slices.Clone(findings), func(f doctor.Finding) bool { return f.Severity != doctor.Error }); len(errors) > 0 {
		return problem.Findings.Errorf("found %s", count(len(errors), "error"))
	}
	return nil
}

func (a *app) diagnose(ctx context.Context, flags loadFlags, args []string) ([]doctor.Finding, error) {
	if err := flags.needNodes(); err != nil {
		return nil, err
	}
	s, err := a.reach(ctx, flags)
	if code := problem.CodeOf(err); code == problem.ClusterUnreachable || code == problem.EngineUnreachable {
		return []doctor.Finding{doctor.Unreachable("cluster", doctor.Error, err)}, nil
	}
	if err != nil {
		return nil, err
	}
	defer s.loader.Close()
	patient := doctor.Patient{Cluster: s.cluster, Loader: s.loader, API: s.api, OnlyPods: len(args) > 0}
	patient.AccessFlags = a.accessFlags(flags)
	patient.ViaPod = flags.Via == detect.ViaPod
	patient.Pods, err = a.podsToExamine(ctx, s.api, args)
	if err != nil {
		return nil, err
	}
	here := local.List(ctx, a.recordedBuilds())
	defer here.Close()
	patient.Local, patient.NoEngine = here, here.NoEngine
	return doctor.Examine(ctx, patient), nil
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
	if flags.StallTimeout > usualPatience {
		add("--stall-timeout", flags.StallTimeout.String())
	}
	if flags.Via == detect.ViaPod {
		add("--namespace", a.namespace) // It says where the pods may run.
	}
	return words
}

func (a *app) podsToExamine(ctx context.Context, api *kube.Client, args []string) ([]corev1.Pod, error) {
	switch {
	case api == nil && len(args) > 0:
		return nil, problem.Usage.Errorf("a pod is read from the API server, which --cluster does without; use --context")
	case api == nil:
		return nil, nil
	case len(args) == 0:
		pods, err := kube.Pods.List(ctx, api, a.namespace, kube.Selector{})
		if apierrors.IsForbidden(err) && a.namespace == "" {
			return kube.Pods.List(ctx, api, api.Namespace, kube.Selector{})
		}
		return pods, err
	}
	// POD, pod/POD, or a finding's subject, pod/NAMESPACE/POD.
	namespace, name := a.scope(api), strings.TrimPrefix(args[0], "pod/")
	if before, after, both := strings.Cut(name, "/"); both {
		namespace, name = before, after
	}
	pods, err := kube.Pods.List(ctx, api, namespace, kube.Selector{Fields: "metadata.name=" + name})
	if err == nil && len(pods) == 0 {
		err = problem.Usage.Errorf("there is no pod %q; check -n, or pass -A", args[0])
	}
	return pods, err
}
