package contract

import (
	"context"
	"testing"
	"time"

	contentapi "github.com/containerd/containerd/api/services/content/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/testkit/containerdtest"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/loaders"
	"github.com/devload/devload/pkg/loaders/access"
)

func TestFailedStepLeavesTheLastGoodImage(t *testing.T) {
	t.Parallel()
	const reason = "no space left on device"
	c := startCluster(t, detect.ViaVM, "node-a")
	c.mustLoad(t, build("one"), loaders.Loaded, 2)

	methods := []string{"Leases.Create", "Content.Write", "Snapshots.Prepare", "Diff.Apply", "Snapshots.Commit"}
	for _, method := range methods {
		t.Log(method, "fails")
		c.nodes[0].SetHook(func(_ context.Context, call containerdtest.Call) error {
			if call.Method == method {
				return status.Error(codes.Unknown, reason)
			}
			return nil
		})
		c.mustFail(t, build("two"), reason)
		c.collectGarbage(t)
		c.wantOutput(t, appName, "one")
		c.wantNothingLeftBehind(t)
	}

	c.nodes[0].SetHook(nil)
	c.mustLoad(t, build("two"), loaders.Loaded, 1)
	c.wantOutput(t, appName, "two")
}

func TestLoadSurvivesTheCollectorBeforeEveryCall(t *testing.T) {
	t.Parallel()
	c := startCluster(t, detect.ViaVM, "node-a")
	containerd := c.nodes[0]
	containerd.SetHook(func(context.Context, containerdtest.Call) error {
		return containerd.CollectGarbage(t.Context())
	})

	c.mustLoad(t, build("one"), loaders.Loaded, 2)
	c.collectGarbage(t)
	c.wantOutput(t, appName, "one")
}

func TestLayerThatIsDamagedOnItsWayIsRefused(t *testing.T) {
	t.Parallel()
	c := startCluster(t, detect.ViaVM, "node-a")
	c.mustLoad(t, build("one"), loaders.Loaded, 2)
	c.nodes[0].SetHook(func(_ context.Context, call containerdtest.Call) error {
		write, _ := call.Request.(*contentapi.WriteContentRequest)
		if isGzip(write.GetData()) {
			write.Data[gzipTimeOffset]++
		}
		return nil
	})

	c.mustFail(t, build("two"), "unexpected commit digest")
	c.collectGarbage(t)
	c.wantOutput(t, appName, "one")
}

func isGzip(data []byte) bool {
	return len(data) > gzipTimeOffset && data[0] == 0x1f && data[1] == 0x8b
}

func TestLoadFailsIfCRINeverListsTheImage(t *testing.T) {
	t.Parallel()
	c := startCluster(t, detect.ViaVM, "node-a")
	c.nodes[0].SetCRIDelay(time.Hour)

	// The stall timeout also bounds the wait for CRI. On a busy machine, a short one can end an earlier step.
	for timeout := 500 * time.Millisecond; timeout < time.Minute; timeout *= 4 {
		report, err := c.load(t, build("one"), loaders.Options{Options: access.Options{StallTimeout: timeout}})
		if problem.CodeOf(err) != problem.Stalled {
			wantFailure(t, report, err, "CRI does not list it")
			return
		}
	}
	t.Error("every load stalled")
}

// CRI lists an image whose layers are not unpacked, so its list alone must not make a load a no-op.
func TestListedImageWithoutItsSnapshotIsRepaired(t *testing.T) {
	t.Parallel()
	c := startCluster(t, detect.ViaVM, "node-a")
	c.mustLoad(t, build("one"), loaders.Loaded, 2)
	check(t, c.nodes[0].RemoveTopSnapshot(t.Context(), appName))

	c.mustLoad(t, build("one"), loaders.Loaded, 0)
	c.wantOutput(t, appName, "one")
}

func TestOneFailingNodeDoesNotStopTheOther(t *testing.T) {
	t.Parallel()
	c := startCluster(t, detect.ViaVM, "node-a", "node-b")
	c.nodes[0].SetHook(func(_ context.Context, call containerdtest.Call) error {
		if call.Method == "Content.Write" {
			return status.Error(codes.Unknown, "no space left on device")
		}
		return nil
	})

	report, err := c.load(t, build("one"), c.options())
	if err == nil || report.Nodes[0].Status != loaders.Failed || report.Nodes[1].Status != loaders.Loaded {
		t.Errorf("got %+v and the error %v, want a failure of the first node alone", report.Nodes, err)
	}
	c.nodes = c.nodes[1:]
	c.wantOutput(t, appName, "one")
}

func TestDryRunWritesNothing(t *testing.T) {
	t.Parallel()
	c := startCluster(t, detect.ViaVM, "node-a")

	report, err := c.load(t, build("one"), loaders.Options{DryRun: true})
	check(t, err)
	if report.Nodes[0].Status != loaders.Skipped || report.Nodes[0].BytesToSend == 0 {
		t.Errorf("got %+v, want it skipped, with bytes to send", report.Nodes[0])
	}
	c.wantNoWrites(t)
}
