package devload

import (
	"context"
	"errors"

	"github.com/devload/devload/internal/base/problem"
)

// Code names one kind of failure. It is the errorCode of the command's JSON, and never changes. More may be added.
type Code string

// The codes. docs/loading.md lists their strings.
const (
	CodeUsage               = Code(problem.Usage)
	CodeConfig              = Code(problem.Config)
	CodeFailed              = Code(problem.Failed)
	CodeInterrupted         = Code(problem.Interrupted)
	CodeTimeout             = Code(problem.Timeout)
	CodeEngineUnreachable   = Code(problem.EngineUnreachable)
	CodeImageNotFound       = Code(problem.ImageNotFound)
	CodeBadArchive          = Code(problem.BadArchive)
	CodeNothingBuilt        = Code(problem.NothingBuilt)
	CodeBuildFailed         = Code(problem.BuildFailed)
	CodeClusterUnreachable  = Code(problem.ClusterUnreachable)
	CodeClusterNotFound     = Code(problem.ClusterNotFound)
	CodePlatformMismatch    = Code(problem.PlatformMismatch)
	CodeWrongNode           = Code(problem.WrongNode)
	CodeNoAccess            = Code(problem.NoAccess)
	CodeNotAllowed          = Code(problem.NotAllowed)
	CodeNoRegistry          = Code(problem.NoRegistry)
	CodeRegistryUnreachable = Code(problem.RegistryUnreachable)
	CodeRegistryAuth        = Code(problem.RegistryAuth)
	CodeRegistryUntrusted   = Code(problem.RegistryUntrusted)
	CodeRegistryPlainHTTP   = Code(problem.RegistryPlainHTTP)
	CodeNoNode              = Code(problem.NoNode)
	CodeNoWorkload          = Code(problem.NoWorkload)
	CodeRolloutFailed       = Code(problem.RolloutFailed)
	CodeFindings            = Code(problem.Findings)
	CodeNameTaken           = Code(problem.NameTaken)
	CodeStalled             = Code(problem.Stalled)
	CodeNodeFailed          = Code(problem.NodeFailed)
	CodeDeployFailed        = Code(problem.DeployFailed)
	CodeNoDev               = Code(problem.NoDev)
)

// CodeOf returns the code of an error from this package or from one under pkg, however it was wrapped since.
// It returns CodeFailed for any other error, and the empty Code for nil.
func CodeOf(err error) Code {
	if err == nil {
		return ""
	}
	if code := problem.CodeOf(err); code != problem.Failed {
		return Code(code)
	}
	return Code(codeOfEnded(err))
}

// codeOfEnded returns the code for the error of a context that has ended, and Failed for any other.
func codeOfEnded(err error) problem.Code {
	switch {
	case errors.Is(err, context.Canceled):
		return problem.Interrupted
	case errors.Is(err, context.DeadlineExceeded):
		return problem.Timeout
	}
	return problem.Failed
}
