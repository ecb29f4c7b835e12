package containerd

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/containerd/containerd/api/types/runc/options"
	"google.golang.org/protobuf/proto"

	"github.com/devload/devload/internal/driver/machine"
	"github.com/devload/devload/internal/driver/shell"
	"github.com/devload/devload/internal/testkit/imagetest"
)

// userShell is an ordinary user's shell. It answers each script with a container's record, and keeps what it is fed.
type userShell struct {
	record []byte
	fed    []shell.Script
}

func (s *userShell) Run(context.Context, shell.Script) ([]byte, error) { return s.record, nil }

func (s *userShell) Feed(_ context.Context, script shell.Script, _ func(io.Writer) error) ([]byte, error) {
	s.fed = append(s.fed, script)
	return nil, nil
}

func syncWithRuntime(t *testing.T, shim, binary string) (*userShell, error) {
	t.Helper()
	chosen, err := proto.Marshal(&options.Options{BinaryName: binary})
	if err != nil {
		t.Fatal(err)
	}
	value, err := json.Marshal(chosen)
	if err != nil {
		t.Fatal(err)
	}
	sh := &userShell{record: fmt.Appendf(nil, `{"Runtime": {"Name": %q, "Options": {"value": %s}}}`, shim, value)}
	c := &Ctr{shell: sh, program: machine.Program{"ctr"}}
	return sh, c.WriteInto(t.Context(), "id", imagetest.Layer("saved"))
}

func TestSyncThroughCtrUsesSudo(t *testing.T) {
	sh, err := syncWithRuntime(t, "io.containerd.runc.v2", "")
	if err != nil || len(sh.fed) != 1 || !strings.HasPrefix(string(sh.fed[0]), "sudo -n ") {
		t.Errorf("got the error %v and the scripts %.40q, want one under sudo", err, sh.fed)
	}
}

func TestSyncGoesByTheContainersOwnRuntime(t *testing.T) {
	for _, test := range []struct {
		shim, binary string
		isWritten    bool
	}{
		{"io.containerd.runc.v2", "/usr/local/sbin/runc", true},
		{"io.containerd.runc.v2", "/usr/bin/crun", true},
		{"io.containerd.runc.v2", "/usr/bin/nvidia-container-runtime", true},
		{"io.containerd.runc.v2", "/usr/bin/runsc", false},
		{"io.containerd.runsc.v1", "", false},
		{"io.containerd.kata-qemu.v2", "", false},
	} {
		sh, err := syncWithRuntime(t, test.shim, test.binary)
		if (err == nil) != test.isWritten || (len(sh.fed) > 0) != test.isWritten {
			t.Errorf("%+v: got the error %v and %d writes", test, err, len(sh.fed))
		}
	}
}
