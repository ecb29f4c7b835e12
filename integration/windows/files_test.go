//go:build wine

package windows

import (
	"strings"
	"testing"
	"time"

	"github.com/devload/devload/integration/harness"

	"github.com/opencontainers/go-digest"
)

// moduleProject builds with no engine and no compiler, straight into devload's cache.
func moduleProject(t *testing.T) *project {
	t.Helper()
	p := emptyProject(t)
	p.write("module.wasm", emptyModule)
	p.write("devload.yaml", crlf("images: [{name: "+p.name+", wasm: {file: module.wasm}}]"))
	return p
}

// tryWithSettings runs devload with variables that Wine would override if they came from outside.
func (p *project) tryWithSettings(arguments string, settings ...string) harness.Outcome {
	p.t.Helper()
	var lines []string
	for _, setting := range settings {
		lines = append(lines, "@set "+setting)
	}
	p.write("run.cmd", crlf(append(lines, `@"`+devloadProgram+`" `+arguments)...))
	return p.tryProgram("cmd", "/c", "run.cmd")
}

// Windows ignores XDG_CACHE_HOME and TMPDIR, so advice that names them would not help.
func TestAdviceNamesTheVariablesOfWindows(t *testing.T) {
	p := newProject(t, "unused")
	p.tryWithSettings("build", "LOCALAPPDATA=message.txt", "TMP=message.txt").WantStatus(1, "point LOCALAPPDATA at")
	p.reading(strings.NewReader("unused")).tryWithSettings("load -", `TMP=D:\absent`).
		WantStatus(1, "point TMP elsewhere")
}

// holdOpen has another program keep the files that match a pattern open.
func holdOpen(t *testing.T, duration time.Duration, pattern string) {
	t.Helper()
	stop, err := startFake(t.Context(), "holdopen", duration.String(), pattern)
	harness.Check(t, err)
	t.Cleanup(stop)
}

// Windows cannot replace a file that any program has open, and a load keeps its build's blobs open.
func TestBuildWhileAnotherRunReadsTheCache(t *testing.T) {
	p := moduleProject(t)
	p.run("build")
	blob := cachedBlob(digest.FromString(emptyModule).String())
	holdOpen(t, time.Hour, blob)
	p.run("build")
}

// A virus scanner opens each new file for a moment, as another devload does with the record that it reads.
func TestBuildWhileItsRecordIsOpenForAMoment(t *testing.T) {
	p := moduleProject(t)
	p.run("build")
	p.write("module.wasm", emptyModule+"\x00\x02\x01x")
	holdOpen(t, 3*time.Second, cacheFolder+`\builds\*\*.json`)
	p.run("build")
}
