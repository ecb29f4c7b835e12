package cli

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/project"
	"github.com/devload/devload/pkg/detect"
)

// completionTimeout keeps the shell from seeming stuck. A lookup that fails offers no completions.
const completionTimeout = 2 * time.Second

func (a *app) registerCompletions(command *cobra.Command) {
	fixed := func(values ...string) cobra.CompletionFunc {
		return cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)
	}
	for flag, complete := range map[string]cobra.CompletionFunc{
		"context": a.completeContexts, "allow-context": a.completeContexts, "nodes": a.completeNodes,
		"via": fixed(routeNames()...), "output": fixed("json", "ref"), "missing": fixed("skip", "fail", "pull"),
		"wasm-format": fixed("image", "cncf", "krustlet"),
	} {
		_ = command.RegisterFlagCompletionFunc(flag, complete) // The command lacks the flag, or has inherited it.
	}
	for _, child := range command.Commands() {
		a.registerCompletions(child)
	}
}

func (a *app) completeContexts(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	return kube.Contexts(a.options.Target.Kubeconfig), cobra.ShellCompDirectiveNoFileComp
}

func (a *app) completeNodes(command *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	var names []string
	ctx, cancel := context.WithTimeout(command.Context(), completionTimeout)
	defer cancel()
	if cluster, err := detect.Detect(ctx, a.options.Target); err == nil {
		for _, node := range cluster.Nodes {
			names = append(names, typed[:strings.LastIndexByte(typed, ',')+1]+printable(node.Name))
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

func completeEngineImages(command *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	var names []string
	ctx, cancel := context.WithTimeout(command.Context(), completionTimeout)
	defer cancel()
	if docker, err := engine.ConnectLocal(ctx); err == nil {
		defer docker.Close()
		tags, _ := docker.Tags(ctx)
		for _, tag := range tags {
			if strings.HasPrefix(tag, typed) {
				names = append(names, tag)
			}
		}
	}
	return names, cobra.ShellCompDirectiveDefault
}

func (a *app) completeProjectImages(command *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(command.Context(), completionTimeout)
	defer cancel()
	read, err := project.Load(ctx, a.options.Project())
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return read.Names(), cobra.ShellCompDirectiveNoFileComp
}
