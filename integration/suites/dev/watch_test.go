//go:build integration

package dev

import (
	"os"
	"testing"

	"github.com/devload/devload/integration/harness"
)

func TestDevSeesWhatOnlyABuildShows(t *testing.T) {
	harness.Slow(t)
	harness.Parallel(t)
	p := newWebProject(t)
	base := p.Name + "-base:dev"
	p.Write("base/Dockerfile", harness.ReadFile(t, p.Path("Dockerfile"))+"ONBUILD COPY page /www/index.html\n")
	p.Shell("docker build -t " + base + " -f base/Dockerfile . && rm -r base").WantStatus(0)
	p.Write("Dockerfile", "FROM "+base+"\n")
	p.Write("page", "first\n")
	harness.Check(t, os.Link(p.Path("page"), p.Path("../outside")))
	applyWeb(p)
	port := freePort(t)
	d := p.Dev("--nodes", harness.Worker(), "--forward", port+":service/web:80")
	d.Await(`  ready `)

	t.Log("Only the base names the page, and a write through the other link sends no event.")
	p.Shell("echo second > ../outside").WantStatus(0)
	d.Await(`  ready `)
	harness.WantEqual(t, "the page", mustFetch(t, port), "second")
	d.Interrupt()
}
