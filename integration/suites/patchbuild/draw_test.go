//go:build integration

package patchbuild

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab"
)

// patchBaseDockerfile has what a COPY can run into: files of the context's names, links, odd folders and a user.
const patchBaseDockerfile = "FROM " + lab.BaseImage + `
RUN mkdir -p /srv/lib /srv/a /home/dev /etc && echo base >/srv/x.js && echo base >/srv/lib/y.js && \
	ln -s /srv /link && ln -s x.js /srv/z.txt && chmod 2750 /srv/lib && chmod 1777 /srv/a && \
	echo dev:x:1234:4321::/home/dev:/bin/sh >>/etc/passwd && echo team:x:77: >>/etc/group && chown 1234 /home/dev
ENV HOME_OF_BASE=/home/dev
WORKDIR /home/dev
`

// The pools are small, so that paths collide often.
var (
	drawnFolders = []string{".", ".", "src", "src", "src/lib", "lib", "a", "a/a"}
	drawnFiles   = []string{"x.js", "y.js", "z.txt", "w.log", "read me.md"}
)

// drawing makes a random project, and random edits to it.
type drawing struct {
	*rand.Rand
	*harness.Project
	base string
}

func (d drawing) oneOf(choices ...string) string { return choices[d.IntN(len(choices))] }

// rarely returns one of the choices once in so many times, and otherwise nothing.
func (d drawing) rarely(times int, choices ...string) string {
	if d.IntN(times) > 0 {
		return ""
	}
	return d.oneOf(choices...)
}

func (d drawing) newPath() string { return path.Join(d.oneOf(drawnFolders...), d.oneOf(drawnFiles...)) }

func (d drawing) fill() {
	for _, name := range []string{"x.js", "src/x.js", "lib/y.js"} {
		d.Write(name, name)
	}
	for number := range int64(12) {
		name := d.newPath()
		d.Write(name, fmt.Sprint(d.Int()))
		// BuildKit takes two files of one size and time for the same, and the clock ticks slower than this loop.
		harness.Check(d.T, os.Chtimes(d.Path(name), time.Time{}, time.Unix(time.Now().Unix()-100*(number+1), 0)))
	}
	d.Write(".dockerignore", "Dockerfile\n"+d.rarely(2, "**/*.log\n", "*.log\n", "a\n", "src/lib\n")+
		d.rarely(4, "a\n!a/a/*.js\n", "**/*.txt\n!src/*.txt\n", "*\n!src\n!lib\n!*.js\n", "**/*.md\n!**/a\n"))
	d.Write("Dockerfile", d.dockerfile())
}

func (d drawing) dockerfile() string {
	text := "ARG TOP=/opt\nFROM " + d.base + " AS first\nARG TOP\nARG FOLDER=lib\nENV PLACE=$TOP/place\n" + d.steps(2)
	switch d.IntN(7) {
	case 6:
		text += "FROM " + d.oneOf("scratch", d.base) + "\n" + d.rarely(3, "COPY lib /app\n")
		text += d.copyFromFirst() + d.rarely(2, d.copyFromFirst())
		text += d.rarely(3, "COPY src /app\n", "COPY x.js /app/\n")
	case 0:
		text += "FROM first\n" + d.steps(2)
	case 1:
		text += "FROM " + d.base + " AS other\nCOPY src/x.js /made/\nCOPY <<END /made/y.js\nmade\nEND\n" +
			"FROM first\n" + d.steps(1) + "COPY --from=other /made " + d.oneOf("/app", "/srv", "/app/src") + "\n"
	case 2:
		text += "FROM first AS unused\nRUN false\nFROM " + d.oneOf("scratch", "first", lab.BaseImage) +
			"\nCOPY . /app\nCOPY " + d.oneOf("src /app", "lib /app/src/lib", "x.js /app/y.js") + "\n"
	}
	return text
}

func (d drawing) copyFromFirst() string {
	return "COPY --from=first " + d.rarely(3, "--chown=12 ", "--chmod=750 ") +
		d.oneOf("/app", "/app", "/srv", "/link", "/home", "/opt", "/app/src", "/srv/x.js", "/") + " " +
		d.oneOf("/app", "/srv", "/link", "/other/", "/") + "\n"
}

func (d drawing) steps(most int) string {
	var text strings.Builder
	for range 1 + d.IntN(most) {
		text.WriteString(d.rarely(3, "WORKDIR /app\n", "WORKDIR sub\n", "USER dev\nWORKDIR /mine\nUSER root\n"))
		text.WriteString(d.copy())
		text.WriteString(d.rarely(12,
			"RUN find /app /srv /opt /home /mine -type f -exec md5sum {} + 2>&1 | sort >/sums\n",
			"RUN --mount=source=lib,target=/in find /in -type f -exec md5sum {} + | sort >/mounted\n",
			"COPY <<END /app/x.js\nwritten\nEND\n", "ADD lib /app/added\n", "WORKDIR /app/a\nWORKDIR /\n"))
	}
	return text.String()
}

func (d drawing) copy() string {
	flags := d.rarely(4, "--chown=12:34 ", "--chown=dev ", "--chown=dev:team ", "--chown=56 ")
	if !strings.Contains(flags, "dev") {
		flags += d.rarely(4, "--link ")
	}
	flags += d.rarely(5, "--chmod=640 ", "--chmod=0755 ", "--chmod=4711 ", "--chmod=u+x,go-r ", "--chmod=a=rX ")
	flags += d.rarely(25, "--exclude=*.txt ", "--parents ")
	folder := d.oneOf("/app", "/app", ".", "./here", "/srv", "/app/src", "$PLACE", "${HOME_OF_BASE}/in", "/link", "/")
	keyword := "COPY "
	if !strings.Contains(flags, "--parents") {
		keyword = d.oneOf(keyword, keyword, "ADD ")
	}
	return keyword + flags + d.oneOf(
		". "+folder, ". "+folder, "./ "+folder+"/", "src "+folder, "/src/ "+folder+"/lib", "$FOLDER "+folder,
		"src lib "+folder+"/", "*.js "+folder+"/", "src/* "+folder+"/", "*/x.js l?b "+folder+"/",
		"x.js "+d.oneOf("/srv", "/app/renamed.js", "/srv/z.txt", "."), `["src", "`+folder+`/with space"]`,
	) + "\n"
}

// existing returns a random path of the project that is not one of its two settings.
func (d drawing) existing(wantsFolder bool) string {
	var names []string
	harness.Check(d.T, fs.WalkDir(os.DirFS(d.Dir), ".", func(name string, entry fs.DirEntry, err error) error {
		isSpared := slices.Contains([]string{".", "Dockerfile", ".dockerignore"}, name)
		if err == nil && entry.IsDir() == wantsFolder && !isSpared {
			names = append(names, name)
		}
		return err
	}))
	return d.oneOf(append(names, "absent")...)
}

// edit makes one change, and describes it. One that the files do not allow is no change, which is a case too.
func (d drawing) edit() string {
	file, folder, fresh := d.existing(false), d.existing(true), d.newPath()
	freshFolder := path.Join(d.oneOf(drawnFolders...), d.oneOf("new", "lib", "a", "y.js"))
	link := d.oneOf("x.js", "../src", "/etc/passwd", "nowhere")
	text := fmt.Append(nil, d.Int())
	mode := []fs.FileMode{0o600, 0o755, 0o664, 0o750 | fs.ModeSetgid}[d.IntN(4)]
	isPlain := func(name string) bool {
		resolved, err := filepath.EvalSymlinks(d.Path(name))
		return err == nil && resolved == d.Path(name)
	}
	create := func(name string, write func(string) error) error {
		if !isPlain(path.Dir(name)) {
			return fs.ErrInvalid // Nothing may be written through a link.
		}
		_ = os.Remove(d.Path(name))
		return write(d.Path(name))
	}
	writeAt := func(at string) error { return os.WriteFile(at, text, 0o644) }
	var what string
	var err error
	switch choice := d.IntN(20); {
	case choice < 5 && isPlain(file):
		what, err = "change "+file, writeAt(d.Path(file))
	case choice < 6:
		what = "pack " + fresh
		err = create(fresh, func(at string) error { return d.Program("tar", "-cf", at, "-C", "lib", ".").Run() })
	case choice < 8:
		what, err = "write "+fresh, create(fresh, writeAt)
	case choice < 10:
		_ = create(freshFolder, func(at string) error { return os.Mkdir(at, 0o755) })
		what, err = "fill "+freshFolder, create(freshFolder+"/x.js", writeAt)
	case choice < 12:
		what, err = "delete "+file, os.Remove(d.Path(file))
	case choice < 13:
		what, err = "delete "+folder, os.RemoveAll(d.Path(folder))
	case choice < 14:
		what = "rename " + file + " to " + fresh
		err = create(fresh, func(at string) error { return os.Rename(d.Path(file), at) })
	case choice < 15:
		what = "rename " + folder + " to " + freshFolder
		err = create(freshFolder, func(at string) error { return os.Rename(d.Path(folder), at) })
	case choice < 17 && isPlain(file):
		what, err = fmt.Sprint("chmod ", mode, " ", file), os.Chmod(d.Path(file), mode)
	case choice < 18:
		what, err = fmt.Sprint("chmod ", mode, " ", folder), os.Chmod(d.Path(folder), mode)
	case d.IntN(5) == 0:
		what, err = "hard link "+fresh, create(fresh, func(at string) error { return os.Link(d.Path(file), at) })
	default:
		what, err = "link "+fresh+" to "+link, create(fresh, func(at string) error { return os.Symlink(link, at) })
	}
	return fmt.Sprintf("%s (%v)", what, err)
}
