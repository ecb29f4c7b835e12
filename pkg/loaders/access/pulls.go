package access

import (
	"context"
	"errors"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/driver/kubelet"
	"github.com/devload/devload/internal/driver/shell"
	"github.com/devload/devload/internal/store/containerd"
	"github.com/devload/devload/pkg/detect"
)

// ReadPulls returns the kubelet's current pull records. If they cannot be read, it estimates them from the names of
// the node's images. On a kubelet that keeps no records, it reads nothing.
func (n *Node) ReadPulls(ctx context.Context, conn *Conn, names map[string]digest.Digest) (kubelet.Pulls, error) {
	if n.Runtime == detect.KrustletRuntime || !n.mayVerifyPulls(ctx, conn) {
		return kubelet.Pulls{}, nil
	}
	ctx, watch := n.Watch(ctx)
	defer watch.Stop()
	pulls, err := n.readPullRecords(ctx, conn)
	if errors.Is(err, kubelet.ErrUnreadable) {
		n.Detailf(ctx, "%s, so they are estimated from the node's names", err)
		pulls, err = kubelet.FromNames(names), nil
	}
	if pulls.Verification.Policy == "" {
		pulls.Verification = n.pullVerification(ctx)
	}
	return pulls, err
}

func (n *Node) kubeletPlace(conn *Conn) kubelet.Place {
	if conn.shell != nil {
		return kubelet.PlaceOf(conn.shell.machine.Socket)
	}
	return kubelet.PlaceOf(conn.socket)
}

func (n *Node) mayVerifyPulls(ctx context.Context, conn *Conn) bool {
	if conn.shell != nil && slices.Contains(conn.shell.machine.Found, n.kubeletPlace(conn).Folder()) {
		return true
	}
	// Root would have found the folder in its usual place. Only a kubelet that verifies by default is worth asking,
	// in case it keeps its files elsewhere.
	if conn.isRoot() && !kubelet.VerifiesPullsByDefault(n.KubeletVersion) {
		return false
	}
	return n.KubeletVersion != "" && n.pullVerification(ctx).IsOn()
}

func (n *Node) readPullRecords(ctx context.Context, conn *Conn) (kubelet.Pulls, error) {
	place := n.kubeletPlace(conn)
	api, isAPI := conn.store.(*containerd.API)
	if isAPI && !conn.isRoot() {
		files, err := api.ReadFolder(ctx, place.Records())
		if err != nil {
			return kubelet.Pulls{}, errors.Join(kubelet.ErrUnreadable, err)
		}
		return kubelet.FromRecords(files), nil
	}
	if conn.shell == nil {
		return kubelet.Pulls{}, kubelet.ErrUnreadable
	}
	if isAPI {
		api.Close() // A script ends the tunnel. The next call opens a new one.
	}
	return place.Read(func(script shell.Script) ([]byte, error) {
		return conn.shell.Run(ctx, conn.shell.machine.AsRoot(script))
	})
}

// pullVerification asks the kubelet through the API server, once.
// For a node that was found without the API server, it assumes the default policy.
func (n *Node) pullVerification(ctx context.Context) kubelet.PullVerification {
	if known := n.verification.Load(); known != nil {
		return *known
	}
	const onByDefault = true
	assumed := kubelet.Settings{}.PullVerification(onByDefault)
	if n.KubeletVersion == "" {
		return assumed
	}
	api, err := n.cluster.Clients.API()
	if err != nil {
		return assumed
	}
	answer := kubelet.PullVerificationOf(ctx, api, n.Name, n.KubeletVersion)
	if ctx.Err() == nil {
		n.verification.Store(&answer)
	}
	return answer
}
