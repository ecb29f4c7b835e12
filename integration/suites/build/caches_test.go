//go:build integration

package build

import (
	"crypto/rand"
	"strings"
	"testing"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab"
)

// fetchingDockerfile has a stand-in for npm, which says whether it had to fetch each package of a list.
// That shows in the image, where no real toolchain lets its cache show.
// The nodes' image serves as Debian, since the lab's busybox has too small a tar.
const fetchingDockerfile = "FROM " + lab.NodeImage + ` AS build
COPY <<"END" /bin/npm
#!/bin/sh
cache=~/.npm/_cacache/content-v2
mkdir -p $cache
for each in $(cat $1); do
	[ -f $cache/$each ] && echo had $each || { echo $each >$cache/$each && echo fetched $each; }
done
END
RUN chmod +x /bin/npm
COPY packages .
RUN \
    # The packages.
    --network=none npm packages >/first
COPY script .
RUN <<END
npm packages >/second
. ./script
END
FROM ` + lab.BaseImage + `
COPY --from=build /first /second /
CMD ["cat", "/first", "/second"]
`

// newFetchingProject returns a project after its first build.
func newFetchingProject(t *testing.T) *harness.Project {
	t.Helper()
	p := harness.EmptyProject(t)
	p.Write("Dockerfile", fetchingDockerfile)
	p.Write("script", "true")
	harness.WantEqual(t, "the first build", buildWith(p, "a"), "fetched a, had a")
	return p
}

// buildWith returns what the two steps have said. New spaces keep BuildKit from finding the steps in its cache.
func buildWith(p *harness.Project, packages string, flags ...string) string {
	p.T.Helper()
	p.Write("packages", packages+strings.Map(func(r rune) rune { return []rune(" \n")[r%2] }, rand.Text()))
	p.Run(append([]string{"build", "--platform=linux/amd64"}, flags...)...)
	return strings.ReplaceAll(harness.PrintedBy(p.T, p.Image()), "\n", ", ")
}

func TestAStageKeepsItsDownloads(t *testing.T) {
	harness.Parallel(t)
	p := newFetchingProject(t)
	harness.WantEqual(t, "the next build", buildWith(p, "a b"), "had a, fetched b, had a, had b")
	harness.WantEqual(t, "with --warm=false", buildWith(p, "b", "--warm=false"), "fetched b, had b")
	harness.WantEqual(t, "with --no-cache", buildWith(p, "b", "--no-cache"), "fetched b, had b")
	newFetchingProject(t) // Another project has caches of its own.

	harness.WantEqual(t, "after those", buildWith(p, "b"), "had b, had b")
	p.Run("prune")
	// The first step comes from BuildKit's cache, and the second finds what that has fetched.
	p.Write("script", ": "+p.Name)
	harness.WantText(t, p.Run("build", "--platform=linux/amd64").Stdout, "as a warm build for node")
	harness.WantEqual(t, "an edit after a prune", harness.PrintedBy(t, p.Image()), "had b\nhad b")
	harness.WantEqual(t, "new packages after a prune", buildWith(p, "a"), "fetched a, had a")

	p.Edit("Dockerfile", "CMD", "COPY --from=build /root /root\nCMD")
	harness.WantEqual(t, "with the cache in the image", buildWith(p, "a"), "fetched a, had a")
}

func TestAStepThatFailsForItsCacheRunsOnceMore(t *testing.T) {
	harness.Slow(t)
	harness.Parallel(t)
	p := newFetchingProject(t)
	const again = "built once more without the caches"

	p.Write("script", "echo \"src/main.ts(3,7): error TS2322: "+p.Name+"\"; exit 2")
	failed := p.Try("build", "--platform=linux/amd64").WantStatus(1, "Dockerfile:16: RUN <<END", "error TS2322")
	if strings.Contains(failed.Stderr, again) || strings.Contains(failed.Stderr, "/dev/devload") {
		t.Errorf("a mistake in the source gives:\n%s", failed.Stderr)
	}

	p.Write("script", "find /dev/devload/cache -name '*.tar' -exec sh -c 'echo damaged >$0' {} ';'; : "+p.Name)
	p.Run("build", "--platform=linux/amd64")
	p.Write("script", "true")
	p.Write("packages", "a "+p.Name)
	harness.WantText(t, p.Run("build", "--platform=linux/amd64").Stderr, again)
	buildWith(p, "c")
	harness.WantEqual(t, "with new caches", buildWith(p, "c"), "had c, had c")

	p.Write("script", "[ ! -d /dev/devload ] # "+p.Name)
	for _, says := range []string{again, "no more warm builds until its Dockerfile changes"} {
		harness.WantText(t, p.Run("build", "--platform=linux/amd64").Stderr, says)
	}
	if said := p.Run("build", "--platform=linux/amd64").Stderr; strings.Contains(said, again) {
		t.Errorf("it has tried a third time:\n%s", said)
	}
}
