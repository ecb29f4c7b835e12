package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/project/skaffold"
	"github.com/devload/devload/internal/session"
	"github.com/devload/devload/internal/session/userconfig"
)

// globals are the flags of every command.
type globals struct {
	// options are also set by the commands' own flags.
	options session.Options
	output  outputFormat
	quiet   bool
	verbose bool
	timeout time.Duration
}

func (g *globals) register(flags *pflag.FlagSet) {
	flags.StringVar(&g.options.Target.Kubeconfig, "kubeconfig", "",
		"the kubeconfig `FILE` (default: KUBECONFIG, or ~/.kube/config)")
	flags.StringVar(&g.options.Target.Context, "context", "",
		"the kubeconfig's context `NAME` (default: skaffold's deploy.kubeContext, or the current one)")
	flags.StringVar(&g.options.Target.Cluster, "cluster", "",
		"find the nodes of `kind/NAME` or k3d/NAME through the engine, with no kubeconfig")
	flags.StringVar(&g.options.Target.NodeEngine, "node-engine", "",
		"the `ADDRESS` or Docker context of the engine that runs the nodes (default: the images' engine)")
	flags.StringArrayVar(&g.options.AllowedContexts, "allow-context", nil,
		"let this run write to the cluster of context `NAME`, though it is not on this machine")
	flags.StringVar(&g.options.Load.SSH.User, "ssh-user", "", "log in to nodes as `USER`")
	flags.StringVarP(&g.options.Namespace, "namespace", "n", "",
		"the `NAMESPACE` of workloads and short-lived pods (default: the project's, or the context's)")
	flags.BoolVarP(&g.options.AllNamespaces, "all-namespaces", "A", false,
		"take workloads and pods from every namespace")
	flags.DurationVar(&g.options.Wait, "wait", 0, "wait up to this `DURATION` for a cluster that is still starting")
	flags.Lookup("wait").NoOptDefVal = defaultWait.String()
	flags.VarP(&fileFlag{options: &g.options}, "file", "f",
		"the project's `FILE`: devload's, skaffold's, compose's, bake's or a Dockerfile (default: found by name)")
	flags.VarP(&g.output, "output", "o",
		"print one json document (for dev, one event on each line), or one ref for each image")
	flags.BoolVarP(&g.quiet, "quiet", "q", false, "print only errors, warnings and what -o asks for")
	flags.BoolVarP(&g.verbose, "verbose", "v", false, "print the builders' output and the time of each step")
	flags.DurationVar(&g.timeout, "timeout", 0, "give up after this `DURATION`, such as 90s (default: never)")
	flags.Func("cache-size", "keep at most this `SIZE` of images fetched from registries, or with 0 none "+
		"(default: the user's configuration, or "+userconfig.UsualCacheSize+")", g.setCacheSize)
}

func (g *globals) setCacheSize(text string) error {
	size, err := userconfig.ParseSize(text)
	g.options.CacheSize = &size
	return err
}

// complete fills in the flags from the environment, and refuses empty values:
// a variable that a script forgot to set must not choose the default.
func (g *globals) complete(command *cobra.Command) (err error) {
	if err := g.readEnvironment(command.Root().PersistentFlags()); err != nil {
		return err
	}
	command.Flags().Visit(func(flag *pflag.Flag) {
		showsValue := flag.Value.Type() != "func" && flag.Value.Type() != "boolfunc"
		if value := flag.Value.String(); showsValue && (value == "" || value == "[]") {
			err = fmt.Errorf("--%s is empty; give it a value, or leave it out", flag.Name)
		}
	})
	if g.timeout < 0 || g.options.Wait < 0 {
		return errors.New("--timeout and --wait must not be negative")
	}
	return err
}

// variableOf names the environment variable that stands for a global flag.
func variableOf(flag string) string {
	return "DEVLOAD_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// readEnvironment fills in the flags that were not given.
// A cluster or namespace chosen on the command line beats a variable.
func (g *globals) readEnvironment(flags *pflag.FlagSet) (err error) {
	byEngine, byKubeconfig := flags.Changed("cluster"), flags.Changed("context") || flags.Changed("kubeconfig")
	flags.VisitAll(func(flag *pflag.Flag) {
		value, set := os.LookupEnv(variableOf(flag.Name))
		choosesCluster := flag.Name == "cluster" || flag.Name == "context" || flag.Name == "kubeconfig"
		switch {
		case !set || flag.Changed || flag.Name == "cluster" && byKubeconfig || choosesCluster && byEngine:
		case flag.Name == "all-namespaces" && flags.Changed("namespace"):
		case value == "" && choosesCluster:
			err = problem.Usage.Errorf("%s is empty; give it a value, or unset it", variableOf(flag.Name))
		case flag.NoOptDefVal != "" && value == "false":
		case flag.NoOptDefVal != "" && (value == "true" || value == "1"):
			err = cmp.Or(err, flag.Value.Set(flag.NoOptDefVal))
		case value != "":
			if setErr := flag.Value.Set(value); setErr != nil {
				err = problem.Usage.Errorf("%s=%q is not a value for --%s: %w",
					variableOf(flag.Name), value, flag.Name, setErr)
			}
		}
	})
	if g.options.Target.Cluster == "" && g.options.Target.Context == "" {
		g.options.Target.Context = os.Getenv(skaffold.ContextVariable)
		if g.options.Target.Context != "" {
			g.options.CheckContext = skaffold.CheckHookContext
		}
	}
	return err
}

// fileFlag keeps the earlier values too, since Compose merges its files.
type fileFlag struct {
	options *session.Options
	isSet   bool
}

func (f *fileFlag) String() string { return f.options.File }
func (*fileFlag) Type() string     { return "string" }

func (f *fileFlag) Set(value string) error {
	if f.isSet {
		f.options.EarlierFiles = append(f.options.EarlierFiles, f.options.File)
	}
	f.options.File, f.isSet = value, true
	return nil
}

type outputFormat string

const (
	outputText outputFormat = ""
	outputJSON outputFormat = "json"
	outputRef  outputFormat = "ref"
)

func (o *outputFormat) String() string { return string(*o) }
func (*outputFormat) Type() string     { return "json|ref" }

func (o *outputFormat) Set(value string) error {
	if format := outputFormat(value); format != outputJSON && format != outputRef {
		return errors.New("it must be json or ref")
	}
	*o = outputFormat(value)
	return nil
}
