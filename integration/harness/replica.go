//go:build linux

package harness

import (
	"testing"

	"github.com/devload/devload/integration/lab/replica"
)

// StartReplica starts a replica, which runs until the test ends.
func StartReplica(t *testing.T, options replica.Options) *replica.Replica {
	t.Helper()
	r, err := replica.Start(t.Context(), Lab, options)
	Check(t, err)
	t.Cleanup(func() { Check(t, r.Delete(t.Context())) })
	return r
}

// Way is a route to a replica's nodes, together with the user who takes it.
type Way struct {
	Name  string
	Via   string
	User  replica.User // On the node. For the route "local" devload itself runs there.
	Allow bool
}

// The ways to a replica's nodes.
var (
	ByExec       = Way{Name: "exec", Via: "exec"}
	BySocket     = Way{Name: "local-socket", Via: "local", User: replica.Root}
	ByGroup      = Way{Name: "local-group", Via: "local", User: replica.Member}
	BySudo       = Way{Name: "local-sudo", Via: "local", User: replica.Admin}
	BySSH        = Way{Name: "ssh", Via: "ssh", User: replica.Admin, Allow: true}
	BySSHInGroup = Way{Name: "ssh-group", Via: "ssh", User: replica.Member, Allow: true}
	ByVM         = Way{Name: "vm", Via: "vm"}
	ByPod        = Way{Name: "pod", Via: "pod", Allow: true}
)

// Flags returns the flags that make devload take this way.
func (w Way) Flags(r *replica.Replica) []string {
	flags := []string{"--via", w.Via}
	if w.Via == "ssh" {
		flags = append(flags, "--ssh-user", string(w.User))
	}
	if w.Allow {
		flags = append(flags, "--allow-context", r.Context)
	}
	return flags
}
