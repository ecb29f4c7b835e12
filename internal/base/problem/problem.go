// Package problem gives errors a stable code, so that scripts can distinguish
// them and the command can choose its exit status.
package problem

import (
	"errors"
	"fmt"
)

// Code names one kind of failure. Codes appear in JSON output and never change.
// Package devload gives each a name for Go callers, and docs/loading.md lists them.
type Code string

// Failures that the user fixes by changing the command line or a file.
const (
	Usage  Code = "usage"
	Config Code = "config"
)

// Failures of the work itself.
const (
	Failed              Code = "failed"
	Interrupted         Code = "interrupted"
	Timeout             Code = "timeout"
	EngineUnreachable   Code = "engine-unreachable"
	ImageNotFound       Code = "image-not-found"
	BadArchive          Code = "bad-archive"
	NothingBuilt        Code = "nothing-built"
	BuildFailed         Code = "build-failed"
	ClusterUnreachable  Code = "cluster-unreachable"
	ClusterNotFound     Code = "cluster-not-found"
	PlatformMismatch    Code = "platform-mismatch"
	WrongNode           Code = "wrong-node"
	NoAccess            Code = "no-access"
	NotAllowed          Code = "not-allowed"
	NoRegistry          Code = "no-registry"
	RegistryUnreachable Code = "registry-unreachable"
	RegistryAuth        Code = "registry-auth"
	RegistryUntrusted   Code = "registry-untrusted"
	RegistryPlainHTTP   Code = "registry-plain-http"
	NoNode              Code = "no-node"
	NoWorkload          Code = "no-workload"
	RolloutFailed       Code = "rollout-failed"
	Findings            Code = "findings"
	NameTaken           Code = "name-taken"
	Stalled             Code = "stalled"
	NodeFailed          Code = "node-failed"
	DeployFailed        Code = "deploy-failed"
	NoDev               Code = "no-dev"
)

type codedError struct {
	code Code
	error
}

func (c codedError) Unwrap() error { return c.error }

// Errorf is fmt.Errorf for an error that carries the code.
func (c Code) Errorf(format string, args ...any) error {
	return codedError{c, fmt.Errorf(format, args...)}
}

// Default gives err this code, unless it is nil or already has a more exact one.
func (c Code) Default(err error) error {
	if err == nil || CodeOf(err) != Failed {
		return err
	}
	return codedError{c, err}
}

// CodeOf returns the outermost code in err's chain, or Failed if there is none.
func CodeOf(err error) Code {
	if found, ok := errors.AsType[codedError](err); ok {
		return found.code
	}
	return Failed
}

// remediableError is an error that one command fixes.
type remediableError struct {
	error
	command []string
}

func (e remediableError) Unwrap() error { return e.error }

// WithRemedy attaches the command that fixes err. The command is kept apart from the message and never parsed out
// of it, since a message may quote text that a cluster wrote.
func WithRemedy(err error, command ...string) error { return remediableError{err, command} }

// RemedyOf returns the command that WithRemedy attached, or nil.
func RemedyOf(err error) []string {
	found, _ := errors.AsType[remediableError](err)
	return found.command
}
