package store

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// ErrLayerMissing means that a commit needed a layer that was in neither the batch nor the node.
var ErrLayerMissing = errors.New("the node lacks a layer that was left out")

// ErrDeltaFailed means that a commit failed while it applied a delta. It may succeed with the whole layer.
var ErrDeltaFailed = errors.New("a delta was not applied")

// ErrCopyFailed means that a commit failed while it copied a layer. It may succeed if the layer is sent.
var ErrCopyFailed = errors.New("a layer was not copied")

// remedyError is a failure of a runtime together with its usual remedy.
type remedyError struct {
	error
	kind   error // A sentinel for errors.Is, or nil.
	remedy string
}

func (e remedyError) Error() string        { return e.error.Error() + "; " + e.remedy }
func (e remedyError) Unwrap() error        { return e.error }
func (e remedyError) Is(target error) bool { return target == e.kind }

// LayerMissing marks err as an ErrLayerMissing.
func LayerMissing(err error) error {
	return remedyError{error: err, kind: ErrLayerMissing, remedy: "load again"}
}

// RuntimeDown adds the remedy for a runtime that does not answer.
func RuntimeDown(err error) error {
	return remedyError{error: err, remedy: "check that the node's container runtime runs, then load again"}
}

// Failed names the step that err comes from, and adds its remedy if it has a usual one. It returns nil for nil.
func Failed(step string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", step, withRemedy(err))
}

var signsOfRuntimeDown = []string{
	"connection refused", "failed to dial", "cannot access socket", "code = Unavailable", ": unavailable",
}

func withRemedy(err error) error {
	_, hasRemedy := errors.AsType[remedyError](err)
	says := func(text string) bool { return strings.Contains(err.Error(), text) }
	switch {
	case hasRemedy:
		return err
	case says("no space left on device"):
		return remedyError{error: err, remedy: "free some of the node's disk, then load again"}
	case says("failed to get reader from content store"), says("parent snapshot") && says("not found"):
		return LayerMissing(err)
	case slices.ContainsFunc(signsOfRuntimeDown, says):
		return RuntimeDown(err)
	}
	return err
}
