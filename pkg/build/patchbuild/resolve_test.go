//go:build unix

package patchbuild

import (
	"strings"
	"testing"
)

func TestThePatchLayer(t *testing.T) {
	for name, c := range map[string]struct{ instructions, edits, want string }{
		"no edit":            {"COPY src /app", "", ""},
		"a file not copied":  {"COPY src /app", "other=2", ""},
		"an edit":            {"COPY src /app", "src/sub/b=2", "app/:755 app/sub/:755 app/sub/b:644=2"},
		"a new folder":       {"COPY src /app", "src/new/ src/new/c=2", "app/:755 app/new/:755 app/new/c:644=2"},
		"a link":             {"COPY src /app", "src/l->a", "app/:755 app/l:777->a"},
		"a renamed file":     {"COPY other /renamed", "other=2", "renamed:644=2"},
		"a file in a folder": {"COPY other /etc/", "other=2", "etc/:755 etc/other:644=2"},
		"two places":         {"COPY src /x; COPY src /y", "src/a=2", "x/:755 x/a:644=2 y/:755 y/a:644=2"},
		"after a RUN":        {"COPY other /o; RUN make; COPY src /app", "src/a=2", "app/:755 app/a:644=2"},

		"a new mode":          {"COPY src /app", "src/a:751", "app/:755 app/a:751=1"},
		"a folder's new mode": {"COPY src /app", "src/sub:700", "app/:755 app/sub/:700"},
		"an octal --chmod":    {"COPY --chmod=4711 src /app", "src/a=2", "app/:755 app/a:4711=2"},
		"a symbolic --chmod":  {"COPY --chmod=u+x,go= src /app", "src/a=2", "app/:755 app/a:700=2"},
		"--chown by name":     {"COPY --chown=node:staff src /app", "src/c=2", "app/:755 app/c:644@1000.50=2"},
		"the base's folder":   {"COPY src /srv", "src/a=2", "srv/:2750@7.8 srv/a:644=2"},

		"a deleted file":   {"COPY src /app", "-src/a", "app/:755 app/.wh.a:0"},
		"a deleted folder": {"COPY src /app", "-src/sub", "app/:755 app/.wh.sub:0"},
		"a move":           {"COPY src /app", "-src/a src/c=1", "app/:755 app/.wh.a:0 app/c:644=1"},
		"come and gone":    {"COPY src /app", "src/c=1 -src/c", ""},
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t, c.instructions)
			p.buildWhole()
			p.edit(c.edits)
			if got := p.outcome(); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestEditsThatNeedAWholeBuild(t *testing.T) {
	for want, c := range map[string]struct{ instructions, before, edits string }{
		"src/a is copied before the RUN on line 3":  {"COPY src /app; RUN make", "", "src/a=2"},
		"src/a has changed between a file and a":    {"COPY src /app", "", "-src/a src/a/"},
		"has hard links":                            {"COPY src /app", "", "src/c+src/a"},
		"src/.wh.a has a name that layers reserve":  {"COPY src /app", "", "src/.wh.a=1"},
		"src is itself a source of the COPY":        {"COPY src /app", "", "src:700"},
		"other is a link that the build follows":    {"COPY other /o", "", "-other other->src/a"},
		"/etc/motd, where another instruction puts": {"COPY src /etc", "src/motd=1", "-src/motd"},
		"/app/a, where another instruction puts":    {"COPY src /app; COPY other /app/a", "", "src/a=2"},
		"which is both a file and a folder":         {"COPY src /etc", "", "src/motd/"},
		"/marked is no plain folder in the image":   {"COPY src /marked", "", "src/a=2"},
		"/etc/passwd, which --chown reads":          {"COPY --chown=a src /etc", "", "src/passwd=1"},
		"the first file of the COPY --chown":        {"COPY --chown=a empty /e", "empty/", "empty/a=1"},
		".dockerignore has changed":                 {"COPY src /app", "", ".dockerignore=x"},
		"changes since the last whole build pass":   {"COPY src /app", "", "src/a=" + strings.Repeat("x", 1<<20)},
	} {
		t.Run(want, func(t *testing.T) {
			p := newProject(t, c.instructions)
			p.edit(c.before)
			p.buildWhole()
			p.edit(c.edits)
			p.wantRefusal(want)
		})
	}
}

func (p *project) wantRefusal(want string) {
	p.t.Helper()
	if got := p.outcome(); !strings.HasPrefix(got, "refused: ") || !strings.Contains(got, want) {
		p.t.Errorf("got %.200q, want a refusal with %q", got, want)
	}
}
