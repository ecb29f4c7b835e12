//go:build linux

// Command lab starts, enters and removes the lab that the integration tests run in.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/projects"
	"github.com/devload/devload/integration/lab/replica"
)

const usage = `usage:
  lab check                 say why this machine cannot host a lab, if so
  lab fetch [-flavour F] [-projects]
                            download and compile what a lab is made of, and start nothing
  lab up [-flavour F]       start a long-lived lab
  lab run [-flavour F] [-fresh] [-devload FILE] [-replica R [-as USER]] CMD...
                            run CMD in the long-lived lab; if there is none, or with
                            -fresh, in one that is removed afterwards
  lab down                  remove long-lived labs, and what killed ones left

  -flavour F      current (the default) or prebuilt
  -projects       fetch the real projects instead, with their base images and dependencies
  -devload FILE   set DEVLOAD_BIN to a copy of FILE that every user can run
  -replica R      start a replica for CMD, which gets its KUBECONFIG and an ssh that has its key:
                  PRODUCT[,NODE...], such as k3s or kubeadm,1.6,1.7/native
  -as USER        run CMD on the replica's first node, as root, admin, careful, guest, member or newcomer`

var errUsage = errors.New(usage)

func main() {
	progress := log.New(os.Stderr, "lab: ", 0)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	// With this, a write to a pipe whose reader was killed is an error, and clean-up goes on.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	status, err := run(ctx, os.Args[1:], progress)
	stop()
	if err != nil {
		progress.Print(err)
		status = max(status, 1)
	}
	os.Exit(status)
}

// run returns the exit status, which for `lab run` is the command's.
func run(ctx context.Context, args []string, progress *log.Logger) (int, error) {
	if len(args) == 0 {
		return 2, errUsage
	}
	verb := args[0]
	if verb == lab.StageCommand {
		return 0, lab.RunStage(ctx, args[1:])
	}
	if verb == replicaCommand && len(args) > 3 {
		return exitStatus(runWithReplica(ctx, args[1], replica.User(args[2]), args[3:], progress))
	}
	flags := flag.NewFlagSet(verb, flag.ContinueOnError)
	flags.Usage = func() {}
	flavour := flags.String("flavour", string(lab.FlavourCurrent), "")
	fresh := flags.Bool("fresh", false, "")
	withProjects := flags.Bool("projects", false, "")
	devload := flags.String("devload", "", "")
	product := flags.String("replica", "", "")
	user := flags.String("as", "", "")
	if err := flags.Parse(args[1:]); err != nil ||
		(verb == "run") != (flags.NArg() > 0) || *user != "" && *product == "" || *withProjects && verb != "fetch" {
		return 2, errUsage
	}
	if _, err := lab.Current(); err == nil {
		return 1, errors.New("this is already inside a lab")
	}
	host, err := lab.NewHost(ctx, progress)
	if err != nil {
		return 1, err
	}
	switch verb {
	case "check":
		return 0, nil
	case "fetch":
		if *withProjects {
			return 0, projects.Fetch(ctx, host)
		}
		return 0, host.Fetch(ctx, lab.Flavour(*flavour))
	case "up":
		return 0, up(ctx, host, lab.Flavour(*flavour))
	case "down":
		return 0, down(ctx, host)
	case "run":
		command, err := withReplica(*product, *user, flags.Args())
		if err != nil {
			return 1, err
		}
		return runInLab(ctx, host, lab.Flavour(*flavour), *fresh, job{command: command, devload: *devload})
	}
	return 2, errUsage
}

func up(ctx context.Context, host *lab.Host, flavour lab.Flavour) error {
	if instance, err := longLived(ctx, host, flavour); instance != nil || err != nil {
		return err
	}
	instance, err := host.Start(ctx, flavour)
	if err != nil {
		return err
	}
	return instance.Detach()
}

func down(ctx context.Context, host *lab.Host) error {
	instances, err := host.Detached(ctx)
	for _, instance := range instances {
		err = errors.Join(err, instance.Remove(ctx))
	}
	return err
}

func runInLab(ctx context.Context, host *lab.Host, flavour lab.Flavour, fresh bool, work job) (int, error) {
	instance, err := longLived(ctx, host, flavour)
	if err != nil {
		return 1, err
	}
	if instance != nil && !fresh {
		return exitStatus(work.run(ctx, instance))
	}
	instance, err = host.Start(ctx, flavour)
	if err != nil {
		return 1, err
	}
	status, err := exitStatus(work.run(ctx, instance))
	return status, errors.Join(err, instance.Remove(ctx))
}

// job is what `lab run` is asked to do.
type job struct {
	command []string
	devload string // Optional.
}

func (j job) run(ctx context.Context, instance *lab.Instance) error {
	if j.devload == "" {
		return instance.Run(ctx, j.command...)
	}
	shared, remove, err := instance.Share(j.devload)
	if err != nil {
		return err
	}
	err = instance.Run(ctx, append([]string{"env", lab.BinaryVariable + "=" + shared}, j.command...)...)
	return errors.Join(err, remove())
}

// longLived returns the long-lived lab of a flavour, or nil.
func longLived(ctx context.Context, host *lab.Host, flavour lab.Flavour) (*lab.Instance, error) {
	instances, err := host.Detached(ctx)
	for _, instance := range instances {
		if instance.Flavour() == flavour {
			return instance, nil
		}
	}
	return nil, err
}

// exitStatus turns the end of a command into a status, as a shell does.
func exitStatus(err error) (int, error) {
	exit, ok := errors.AsType[*exec.ExitError](err)
	if !ok {
		return 0, err
	}
	if status, ok := exit.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal()), nil
	}
	return exit.ExitCode(), nil
}
