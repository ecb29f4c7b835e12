// Package cli is devload's commands. It turns flags into a session's options,
// and the session's events and results into text or JSON.
package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"regexp"
	"strings"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/cli/link"
	"github.com/devload/devload/pkg/event"
)

// Streams are a process's standard streams.
type Streams struct {
	In       io.Reader
	Out, Err io.Writer
}

// The exit statuses.
const (
	statusOK          = 0
	statusFailed      = 1
	statusUsage       = 2
	statusInterrupted = 130
)

// app is one run of the program.
type app struct {
	globals
	*console
	// started is false while a failure can only be cobra's complaint about the command line.
	started bool
	cancel  context.CancelFunc
}

func newApp(streams Streams) *app {
	a := &app{cancel: func() {}}
	a.console = newConsole(streams, &a.globals)
	a.options.Load.MayPrompt = isTerminal(streams.Err)
	if !isTerminal(streams.In) { // On a terminal, a read would only wait.
		a.options.Stdin = streams.In
	}
	return a
}

// Run runs a command line and returns the exit status. Cancelling ctx counts as an interrupt.
func Run(ctx context.Context, args []string, streams Streams) int {
	// Compose's library logs what devload reports itself, or what does not concern a build.
	logrus.SetOutput(io.Discard)
	a := newApp(streams)
	if len(args) > 0 {
		if tool, isTool := link.Named(args[0]); isTool {
			return a.runAs(ctx, tool, args)
		}
	}
	err := a.execute(ctx, joinWait(args))
	return statusOf(a.finish(explainToolCommand(args, err)))
}

func (a *app) execute(ctx context.Context, args []string) error {
	root := a.rootCommand()
	root.SetArgs(args)
	command, err := root.ExecuteContextC(event.Listen(ctx, a.show))
	a.cancel()
	a.isDev = a.isDev || command.Name() == "dev" // Its command line may have been refused.
	switch {
	case err == nil:
	case ctx.Err() != nil:
		err = problem.Interrupted.Errorf("interrupted")
	case !a.started:
		a.output = outputIn(args)
		if problem.CodeOf(err) == problem.Failed {
			err = problem.Usage.Errorf("%s; see `%s --help`", withoutLogins(inOneLine(err)), command.CommandPath())
		}
	case errors.Is(command.Context().Err(), context.DeadlineExceeded):
		err = context.Cause(command.Context())
	}
	return err
}

// inOneLine joins the lines of a complaint from cobra, which puts each suggestion on its own line.
func inOneLine(complaint error) string {
	text := strings.NewReplacer("?\n\t", "? ", "\n\t", " or ").Replace(complaint.Error())
	return strings.Join(strings.Fields(text), " ")
}

var login = regexp.MustCompile(`[^\s"/]+:[^\s"]+@`)

// withoutLogins hides credentials, since cobra's complaints quote the value that they refuse.
func withoutLogins(text string) string { return login.ReplaceAllString(text, "[hidden]@") }

func statusOf(err error) int {
	if err == nil {
		return statusOK
	}
	switch problem.CodeOf(err) {
	case problem.Interrupted:
		return statusInterrupted
	case problem.Usage, problem.Config:
		return statusUsage
	default:
		return statusFailed
	}
}

// outputIn finds -o on a command line that could not be parsed, since -o json prints a document on failure too.
func outputIn(args []string) (output outputFormat) {
	_ = output.Set(os.Getenv(variableOf("output"))) // Any other value leaves it at text.
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	flags.SetOutput(io.Discard)
	flags.VarP(&output, "output", "o", "")
	_ = flags.Parse(args) // The command line's fault is reported already.
	return output
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "devload",
		Short: "Build images and load them into a development cluster",
		Long: "devload puts locally built images on the nodes of the cluster that your kubeconfig points at.\n" +
			"Exit status 0 means that a pod can start from exactly that image, " +
			"and only what the nodes lacked was sent.\n\n" +
			"Each global flag has a variable, such as DEVLOAD_CONTEXT for --context.",
		Example:           "  devload build && devload load",
		Version:           version(),
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: a.start,
	}
	root.SetIn(a.streams.In)
	root.SetOut(a.streams.Out)
	root.SetErr(a.streams.Err)
	a.register(root.PersistentFlags())
	root.AddCommand(a.detectCommand(), a.buildCommand(), a.loadCommand(), a.devCommand(), a.waitCommand(),
		a.doctorCommand(), a.imagesCommand(), a.pruneCommand(),
		a.registryCommand(), a.allowCommand(), a.initCommand(), a.linkCommand(), a.versionCommand())
	for _, tool := range link.Tools() {
		root.AddCommand(a.toolCommand(tool))
	}
	a.registerCompletions(root)
	return root
}

func (a *app) start(command *cobra.Command, _ []string) error {
	if err := a.complete(command); err != nil {
		return err
	}
	if a.timeout > 0 {
		advice := "see with -v which step is slow"
		if command.Name() == "wait" {
			advice = "look at what dev is doing"
		}
		var ctx context.Context
		ctx, a.cancel = context.WithTimeoutCause(command.Context(), a.timeout,
			problem.Timeout.Errorf("not done within %s; raise --timeout, or %s", a.timeout, advice))
		command.SetContext(ctx)
	}
	a.started = true
	return nil
}
