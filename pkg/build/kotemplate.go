package build

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/devload/devload/internal/base/gotemplate"
)

// goFlags are the flags that ko gives to go build.
func (s KoSettings) goFlags(values koValues) ([]string, error) {
	flags, err := values.expand(s.Flags)
	if err != nil {
		return nil, err
	}
	ldflags, err := values.expand(s.Ldflags)
	if err != nil {
		return nil, err
	}
	flags = append(flags, "-trimpath")
	if len(ldflags) > 0 {
		flags = append(flags, "-ldflags="+strings.Join(ldflags, " "))
	}
	return flags, nil
}

// koValues are what ko's templates can name. The methods run a program only if a template asks.
type koValues struct {
	Env       map[string]string
	Date      string
	Timestamp int64

	output func(program string, args ...string) string
}

func newKoValues(ctx context.Context, dir string, environment []string) koValues {
	values := koValues{Env: map[string]string{"LDFLAGS": ""}}
	for _, entry := range environment {
		key, value, _ := strings.Cut(entry, "=")
		values.Env[key] = value
	}
	now := time.Now()
	epoch, err := strconv.ParseInt(values.Env["SOURCE_DATE_EPOCH"], 10, 64)
	if err == nil {
		now = time.Unix(epoch, 0)
	}
	values.Date = now.Format(time.RFC3339)
	values.Timestamp = now.Unix()
	values.output = func(program string, args ...string) string {
		cmd := exec.CommandContext(ctx, program, args...)
		cmd.Dir = dir
		cmd.Env = environment
		printed, _ := cmd.Output() // ko, too, leaves the value empty, as outside a repository.
		return strings.TrimSpace(string(printed))
	}
	return values
}

func (v koValues) expand(texts []string) ([]string, error) {
	var expanded []string
	for _, text := range texts {
		one, err := gotemplate.Expand(text, v, gotemplate.Options{Strict: true})
		if err != nil {
			return nil, fmt.Errorf("expand %q: %w", text, err)
		}
		expanded = append(expanded, one)
	}
	return expanded, nil
}

// GoEnv is what `go env` prints.
func (v koValues) GoEnv() (map[string]string, error) {
	var variables map[string]string
	err := json.Unmarshal([]byte(v.output("go", "env", "-json")), &variables)
	return variables, err
}

type koGit struct {
	Branch, Tag, ShortCommit, FullCommit, CommitDate, TreeState string
	CommitTimestamp                                             int64
	IsDirty, IsClean                                            bool
}

// Git describes the checkout.
func (v koValues) Git() koGit {
	commit := func(format string) string {
		return v.output("git", "-c", "log.showSignature=false", "show", "--quiet", "--format="+format, "HEAD")
	}
	git := koGit{
		Branch:      v.output("git", "rev-parse", "--abbrev-ref", "HEAD", "--quiet"),
		Tag:         v.output("git", "describe", "--tags", "--abbrev=0"),
		ShortCommit: commit("%h"),
		FullCommit:  commit("%H"),
		IsDirty:     v.output("git", "status", "--porcelain") != "",
		TreeState:   "clean",
	}
	git.CommitTimestamp, _ = strconv.ParseInt(commit("%ct"), 10, 64)
	git.CommitDate = time.Unix(git.CommitTimestamp, 0).UTC().Format(time.RFC3339)
	git.IsClean = !git.IsDirty
	if git.IsDirty {
		git.TreeState = "dirty"
	}
	return git
}
