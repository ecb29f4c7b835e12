package devload

import (
	"context"
	"errors"

	"github.com/devload/devload/internal/base/problem"
)

// Code names one kind of failure. It is the errorCode of the command's JSON, and never changes. More may be added.
type Code string

// The codes.
const (
	CodeUsage               Code = "usage"
	CodeConfig              Code = "config"
	CodeFailed              Code = "failed"
	CodeInterrupted         Code = "interrupted"
	CodeTimeout             Code = "timeout"
	CodeEngineUnreachable   Code = "engine-unreachable"
	CodeImageNotFound       Code = "image-not-found"
	CodeBadArchive          Code = "bad-archive"
	CodeNothingBuilt        Code = "nothing-built"
	CodeBuildFailed         Code = "build-failed"
	CodeClusterUnreachable  Code = "cluster-unreachable"
	CodeClusterNotFound     Code = "cluster-not-found"
	CodePlatformMismatch    Code = "platform-mismatch"
	CodeWrongNode           Code = "wrong-node"
	CodeNoAccess            Code = "no-access"
	CodeNotAllowed          Code = "not-allowed"
	CodeNoRegistry          Code = "no-registry"
	CodeRegistryUnreachable Code = "registry-unreachable"
	CodeRegistryAuth        Code = "registry-auth"
	CodeRegistryUntrusted   Code = "registry-untrusted"
	CodeRegistryPlainHTTP   Code = "registry-plain-http"
	CodeNoNode              Code = "no-node"
	CodeNoWorkload          Code = "no-workload"
	CodeRolloutFailed       Code = "rollout-failed"
	CodeFindings            Code = "findings"
	CodeNameTaken           Code = "name-taken"
	CodeStalled             Code = "stalled"
	CodeNodeFailed          Code = "node-failed"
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
