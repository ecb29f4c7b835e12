// Package control carries `devload wait` to the running devs of a project, and their answers back.
//
// Each dev answers HTTP on a Unix socket, in a folder that only its user can enter. The socket's name says which
// project it serves, so wait needs neither the cluster nor a readable project.
package control

import (
	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/pkg/event"
)

// Image is where one image stands when a wait ends.
type Image struct {
	Name      string           `json:"image"`
	Ref       string           `json:"ref,omitempty"` // The name by which a pod gets exactly this build.
	State     event.State      `json:"state"`
	Workloads []event.Workload `json:"workloads,omitempty"`
	Ports     []string         `json:"ports,omitempty"`
}

// waitPath takes a request and gives an answer. It changes whenever their meaning does.
const waitPath = "/v1/wait"

type request struct {
	Names []string `json:"names"`
}

type answer struct {
	Images    []Image      `json:"images"`
	Error     string       `json:"error,omitempty"`
	ErrorCode problem.Code `json:"errorCode,omitempty"`
}

func answerOf(images []Image, failure error) answer {
	if failure == nil {
		return answer{Images: images}
	}
	return answer{Images: images, Error: failure.Error(), ErrorCode: problem.CodeOf(failure)}
}

func (a answer) failure() error {
	if a.ErrorCode == "" {
		return nil
	}
	return a.ErrorCode.Errorf("%s", a.Error)
}
