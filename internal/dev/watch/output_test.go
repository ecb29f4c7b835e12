//go:build unix

package watch

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

func (p *project) print(text string) { fmt.Fprint(&p.printed, text) }

func TestALogOfTheOutputIsQuiet(t *testing.T) {
	lines := []string{
		"building web:dev\n", "ok\n", "\n", "web | half a ", "line\n", strings.Repeat("web | GET /healthz\n", 20_000),
		"\x1b[2Kweb:dev  total 2.06s\n",
	}
	for name, c := range map[string]struct {
		before, aside string
		logged        func(string) string
	}{
		"tee":             {},
		"tee -a":          {before: "a line of an earlier run\n"},
		"only one stream": {aside: "warning: this goes to the other stream\n"},
		"script": {
			before: "Script started\n",
			logged: func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") },
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newProject(t, "")
			p.appendTo("dev.log", c.before)
			f := p.watch()
			for _, line := range lines {
				p.print(c.aside + line)
				if c.logged != nil {
					line = c.logged(line)
				}
				p.appendTo("dev.log", line)
				p.wantAfterLook(f, "", "dev.log")
			}
			p.appendTo("dev.log", "a remark of the user\n")
			p.wantAfterLook(f, "dev.log", "")
		})
	}
}

func TestALogThatTeeWritesStartsNothing(t *testing.T) {
	t.Parallel()
	p := newProject(t, "dev.log=")
	f := p.watch()
	tee := exec.CommandContext(t.Context(), "tee", "-a", p.path("dev.log"))
	pipe, err := tee.StdinPipe()
	p.must(cmp.Or(err, tee.Start()))
	for i := range 2000 {
		fmt.Fprintf(io.MultiWriter(&p.printed, pipe), `{"event":"log","text":"line %d"}`+"\n", i)
		time.Sleep(time.Duration(i%50/49) * time.Millisecond)
	}
	p.must(cmp.Or(pipe.Close(), tee.Wait()))
	p.wantAfterLook(f, "", "dev.log")
}

func TestASourceFileIsNeverTakenForALog(t *testing.T) {
	const quoted = "    return undefined_name\n"
	for name, save := range map[string]func(p *project){
		"it gains a line that the compiler has quoted": func(p *project) { p.appendTo("main.py", quoted) },
		"it gains a blank line":                        func(p *project) { p.appendTo("main.py", "\n") },
		"a new file has a short line":                  func(p *project) { p.appendTo("new", "}\n") },
		"a new file has what a pod has logged":         func(p *project) { p.appendTo("new", "the second page\n") },
		"it is replaced by a copy of the output": func(p *project) {
			p.appendTo("../draft", "building web:dev\n"+quoted)
			p.edit("../draft>main.py")
		},
		"the output is pasted later": func(p *project) {
			p.printed.marks[0].at = time.Now().Add(-2 * loggingDelay)
			p.appendTo("new", "building web:dev\n"+quoted)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newProject(t, "")
			p.appendTo("main.py", "def main():\n")
			f := p.watch()
			p.print("building web:dev\n" + quoted + "}\n\nweb | the second page\n")
			p.losesEvents.Store(true) // The save is then judged once, and as a whole.
			save(p)
			f.Look(t.Context())
			if got := f.Take(); len(got.Saved) != 1 {
				t.Errorf("the changes are %+v", got)
			}
		})
	}
}

func TestRedirectedOutputAndTheCacheAreQuiet(t *testing.T) {
	p := newProject(t, "")
	t.Setenv("XDG_CACHE_HOME", p.path("home/.cache"))
	t.Setenv("HOME", p.path("home"))
	log, err := os.Create(p.path("nohup.out"))
	p.must(err)
	defer log.Close()
	stderr := os.Stderr
	os.Stderr = log
	f := p.watch()
	os.Stderr = stderr
	p.appendTo("nohup.out", "what a child process has printed\n")
	folder, err := os.UserCacheDir()
	p.must(err)
	p.edit(p.spell([]string{folder}) + "/devload/blob=1 a=1")
	f.Look(t.Context())
	got := f.Take()
	if quiet := p.spell(got.Quiet); p.spell(got.Saved) != "a" || !strings.HasSuffix(quiet, "devload/blob nohup.out") {
		t.Errorf("the changes are %+v", got)
	}
}
