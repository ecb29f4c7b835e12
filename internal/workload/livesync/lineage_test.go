package livesync

import (
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/pkg/build/patchbuild"
	"github.com/devload/devload/pkg/event"
)

// patchOf reads entries such as /a=text, +/new=text, -/gone and /kept/. A slash at the end marks a folder.
func patchOf(text string) *patchbuild.Patch {
	patch := &patchbuild.Patch{ID: digest.FromString(text), BaseID: "base"}
	for word := range strings.FieldsSeq(text) {
		name, content, _ := strings.Cut(strings.TrimLeft(word, "+-"), "=")
		entry := patchbuild.Entry{
			Path: strings.TrimSuffix(name, "/"), Source: strings.Trim(name, "/"), Content: []byte(content),
			IsNew: word[0] == '+', IsFolder: strings.HasSuffix(name, "/"),
		}
		switch {
		case word[0] == '-':
			entry.Action = patchbuild.Remove
		case entry.IsFolder && !entry.IsNew:
			entry.Action = patchbuild.Keep
		}
		patch.Entries = append(patch.Entries, entry)
	}
	return patch
}

func describe(entries []patchbuild.Entry, err error) string {
	if err != nil {
		return "refused"
	}
	var words []string
	for _, entry := range entries {
		words = append(words, map[bool]string{true: "-"}[entry.Action == patchbuild.Remove]+entry.Path)
	}
	return strings.Join(words, " ")
}

func TestWhatAContainerLacks(t *testing.T) {
	for name, c := range map[string]struct{ has, wanted, want string }{
		"only the last save":             {"/d/ /d/a=1", "/d/ /d/a=1 /d/b=1", "/d/b"},
		"a new file that has gone again": {"+/n/ +/n/a=1 /b=1", "/b=1", "-/n"},
		"an edit in a removed folder":    {"/d/ /d/a=1", "-/d/", "-/d"},
		"a link in a folder's place":     {"+/n/ +/n/x=1", "+/lib/ +/lib/x=1 +/n=link", "/lib /lib/x /n"},
		"a folder that has come back":    {"-/d/", "/d/ /d/a=1", "refused"},
		"a file that is as at first":     {"-/a", "", "refused"},
	} {
		known, wanted := newLineage("app"), patchOf(c.wanted)
		has := known.add(patchOf(c.has), nil)
		if got := describe(difference(has, known.add(wanted, nil), wanted)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestMountsAreLeftAlone(t *testing.T) {
	to := update{container: corev1.Container{VolumeMounts: []corev1.VolumeMount{{MountPath: "/app/conf/main.ini"}}}}
	for entries, want := range map[string]string{
		"/app/conf/main.ini=1 /app/conf/main.ini2=1 /etc/hosts=1": "/app/conf/main.ini2",
		"-/app/conf/":  "refused",
		"/data/seed=1": "refused",
	} {
		got := describe(withoutHidden(t.Context(), patchOf(entries).Entries, to, []string{"/data"}))
		if got != want {
			t.Errorf("%s: got %q, want %q", entries, got, want)
		}
	}
}

func TestPatternsAndOtherToolsPlaces(t *testing.T) {
	rules := &Rules{
		Patterns: []string{"src/**/*.js", "!src/gen"},
		Places:   []Place{{Pattern: "src/moved", Strip: "src/", Dest: "/srv"}},
	}
	for entries, want := range map[string]string{
		"+/src/new/ +/src/new/a.js=1 +/src/.a.js.swp=1": "",
		"/src/a.js=1 /src/a.css=1":                      "src/a.css is not among",
		"/src/gen/a.js=1":                               "src/gen/a.js is not among",
		"/src/moved/a.js=1":                             "and not to /srv/moved/a.js",
	} {
		ctx, warnings := listen(t, event.Warning)
		err := checkRules(ctx, rules, patchOf(entries).Entries)
		said := warnings.String()
		if err != nil {
			said = err.Error()
		}
		if !strings.Contains(said, want) || (want == "") != (said == "") {
			t.Errorf("%s: got %q, want %q", entries, said, want)
		}
	}
}
