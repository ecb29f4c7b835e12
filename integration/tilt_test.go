//go:build integration

package integration

import "testing"

func TestTiltExample(t *testing.T) {
	t.Parallel()
	p, namespace := exampleProject(t, "tilt").installed(), newNamespace(t, "")
	message := p.greet()
	p.runTilt(namespace)
	wantLivePodsToPrint(t, theLab.Cluster, namespace, 1, message)
}

func (p *project) runTilt(namespace string) {
	p.t.Helper()
	home := p.t.TempDir()
	p = p.with("TILT_DISABLE_ANALYTICS=1", "TILT_DEV_DIR="+home,
		"XDG_DATA_HOME="+home, "XDG_STATE_HOME="+home, "XDG_RUNTIME_DIR="+home)
	p.shell("tilt ci --port 0 --timeout 3m --namespace " + namespace).wantStatus(0)
}
