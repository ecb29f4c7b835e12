//go:build integration

package integration

import "testing"

func TestTiltExample(t *testing.T) {
	t.Parallel()
	p, namespace := exampleProject(t, "tilt").installed(), newNamespace(t, "")
	message, home := p.greet(), t.TempDir()
	p = p.with("TILT_DISABLE_ANALYTICS=1", "TILT_DEV_DIR="+home,
		"XDG_DATA_HOME="+home, "XDG_STATE_HOME="+home, "XDG_RUNTIME_DIR="+home)
	p.shell("tilt ci --port 0 --timeout 3m --namespace " + namespace).wantStatus(0)
	wantLivePodsToPrint(t, theLab.Cluster, namespace, 1, message)
}
