package doctor

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/image"
)

const (
	timedOut    = "dial tcp 192.0.2.1:443: i/o timeout"
	rateLimited = "429 Too Many Requests - Server message: toomanyrequests: You have reached your pull rate limit"
	denied      = "pull access denied, repository does not exist"
)

// unreadableLocal is a machine that lists images, and can open none of them.
type unreadableLocal struct{ fakeLocal }

func (u unreadableLocal) Failure(_ context.Context, name image.Name) error {
	_, listed := u.fakeLocal[name]
	if !listed {
		return nil
	}
	return errors.New("it has left the cache")
}

func TestAnUnreadableImageIsReportedAsSuch(t *testing.T) {
	for _, message := range []string{denied, timedOut} {
		e := examOfOneNode(detect.Containerd, "docker.io/library/api:dev")
		e.Local = unreadableLocal{fakeLocal{appName: nil}}
		finding := findingFor(t, e, waiting("ErrImagePull", message))
		evidence := strings.Join(finding.Evidence, "\n")
		if !strings.Contains(finding.Cause, "cannot read it") || !strings.Contains(evidence, "left the cache") {
			t.Errorf("the finding is %+v", finding)
		}
	}
}

func TestAnUnreadableNearNameIsNotSwitchedToSilently(t *testing.T) {
	e := examOfOneNode(detect.Containerd)
	e.Local = unreadableLocal{fakeLocal{"docker.io/library/apps:dev": nil}}
	fix := findingFor(t, e, waiting("ErrImagePull", denied)).Fix
	if !strings.Contains(fix, "left the cache") {
		t.Errorf("the fix is %q", fix)
	}
}

func TestAPullThatGotNoAnswerSuggestsNoOtherVersion(t *testing.T) {
	for _, each := range []struct {
		wanted, onNode, message string
		code                    Code
		cause                   string
	}{
		{"postgres:16", "postgres:15", timedOut, RegistryOutOfReach, "cannot reach docker.io"},
		{"postgres:16", "postgres:15", "net/http: TLS handshake timeout", RegistryOutOfReach, "cannot reach"},
		{"postgres:16", "postgres:15", rateLimited, RegistryOutOfReach, "rate limit"},
		{"postgres", "postgres:15", timedOut, RegistryOutOfReach, "cannot reach"},
		{"nginx:1.25-alpine", "nginx:1.25.3-alpine", timedOut, RegistryOutOfReach, "cannot reach"},
		{"debian:trixie", "debian:bookworm", timedOut, RegistryOutOfReach, "cannot reach"},
		{"app:v2", "app:v1", denied, NameMismatch, "the node has app:v1"},
		{"app", "app:dev", timedOut, NameMismatch, "the node has app:dev"},
		{"app:dve", "app:dev", timedOut, NameMismatch, "the node has app:dev"},
		{"fronted:v1", "frontend:v1", timedOut, NotFound, "the node has frontend:v1"},
	} {
		pod := waiting("ErrImagePull", each.message)
		pod.Spec.Containers[0].Image = each.wanted
		finding := findingFor(t, examOfOneNode(detect.Containerd, "docker.io/library/"+each.onNode), pod)
		if finding.Code != each.code || !strings.Contains(finding.Cause, each.cause) {
			t.Errorf("%s after %q gives %s: %s", each.wanted, each.message, finding.Code, finding.Cause)
		}
	}
}
