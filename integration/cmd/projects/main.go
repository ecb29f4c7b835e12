//go:build linux

// Command projects is for trying the real projects by hand, inside the lab.
package main

import (
	"context"
	"errors"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"

	"github.com/devload/devload/integration/lab/projects"
)

var errUsage = errors.New(`usage:
  projects write NAME DIR   write the project into DIR
  projects add NAME DIR     add the spare dependency to the project in DIR
  projects run NAME CMD...  run CMD while the project's mirror is served, and count its requests

  NAME is operator, rust, spring, typescript or fastapi`)

func main() {
	progress := log.New(os.Stderr, "projects: ", 0)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], progress)
	stop()
	if err != nil {
		progress.Print(err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, progress *log.Logger) error {
	if len(args) < 3 {
		return errUsage
	}
	i := slices.IndexFunc(projects.All, func(kind projects.Kind) bool { return kind.Name == args[1] })
	if i < 0 {
		return errUsage
	}
	project, err := projects.Open(ctx, projects.All[i])
	if err != nil {
		return err
	}
	defer project.Close()
	switch args[0] {
	case "write":
		_, err := project.Write(args[2])
		return err
	case "add":
		return project.At(args[2]).AddDependency()
	case "run":
		cmd := exec.CommandContext(ctx, args[2], args[3:]...)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
		cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
		err := cmd.Run()
		progress.Printf("the mirror got %d requests", len(project.Mirror.TakeRequests()))
		return err
	}
	return errUsage
}
