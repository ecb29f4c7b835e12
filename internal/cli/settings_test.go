package cli

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/devload/devload/internal/app/dev"
	"github.com/devload/devload/pkg/loaders"
)

var (
	// A flag's name is matched whole, so that --context is not found in another program's --context-dir.
	flagInText    = regexp.MustCompile(`(?:^|[\s(])(--[a-z][a-z-]*|-[a-zA-Z]\b)`)
	shortFlagCue  = regexp.MustCompile(`\b(pass|use|with|check|add|or|and|raise|set) -[a-zA-Z]\b`)
	settingInText = regexp.MustCompile(
		`\b(Options|Source|Target|BuildRequest|RegistryUp)\.[A-Z]\w*|\b(Via|Rollout)[A-Z]\w+`)
	// A rewritten flag that runs on was rewritten by the row of a shorter setting, as in --pinned or --via.X.
	halfRewritten = regexp.MustCompile(`--[a-z-]+([A-Z]|\.[A-Z]| = )`)
)

// TestLibraryMessagesNameSettingsAndNoFlags holds both ends: a Go caller is never told of a flag,
// and a user of the command is never told of a Go setting.
func TestLibraryMessagesNameSettingsAndNoFlags(t *testing.T) {
	root := commandTree()
	for _, m := range messagesInSource(t) {
		if setting := settingInText.FindString(m.text) + halfRewritten.FindString(m.text); setting != "" {
			t.Errorf("%s is printed with %q; add a row to %s: %q", m.position, setting, tableOfFlags, m.written)
		}
		file := m.position.Filename
		if strings.HasPrefix(file, "internal/cli/") || strings.HasPrefix(file, "internal/app/doctor/") {
			continue
		}
		// A ConfigMap's help is read by people, never by a caller.
		written, _, _ := strings.Cut(m.written, "\nhelp: ")
		if flags := ownFlagsIn(root, written); len(flags) > 0 {
			t.Errorf("%s names %q, and should name a setting: %q", m.position, flags, m.written)
		}
	}
}

// ownFlagsIn finds devload's flags, but not those in a quoted command of another program.
func ownFlagsIn(root *cobra.Command, text string) (flags []string) {
	text = codeSpan.ReplaceAllStringFunc(text, func(span string) string {
		if _, args, isOurs := strings.Cut(span, "devload "); isOurs {
			return "devload " + strings.TrimSuffix(args, "`")
		}
		return ""
	})
	for _, match := range flagInText.FindAllStringSubmatch(text, -1) {
		flag := match[1]
		// Scripts for the nodes are full of short flags, so one counts only where words advise it.
		isShort := !strings.HasPrefix(flag, "--")
		isAdvised := shortFlagCue.MatchString(text) || strings.Contains(text, "devload ")
		if isOwnFlag(root, flag) && (!isShort || isAdvised) {
			flags = append(flags, flag)
		}
	}
	return flags
}

func isOwnFlag(root *cobra.Command, flag string) bool {
	if name, isLong := strings.CutPrefix(flag, "--"); isLong {
		return slices.ContainsFunc(visible(root), func(each *cobra.Command) bool { return each.Flag(name) != nil })
	}
	return root.PersistentFlags().ShorthandLookup(flag[1:]) != nil
}

func TestOwnFlagsAreToldFromOtherPrograms(t *testing.T) {
	root := commandTree()
	for text, want := range map[string]int{
		"leave --pin out":                         1,
		"so pass -n or -A":                        2,
		"run `helm template . | devload load -q`": 1,
		"run `docker build --platform linux/386`": 0,
		"run `devload allow`":                     0,
		"[ -f /etc/hosts ] && echo yes":           0,
	} {
		if got := ownFlagsIn(root, text); len(got) != want {
			t.Errorf("%q has the flags %q, want %d", text, got, want)
		}
	}
}

// printed returns all that a console writes, with -v and in the given format.
func printed(format outputFormat, write func(*console)) string {
	var all strings.Builder
	c := newConsole(Streams{Out: &all, Err: &all}, &globals{verbose: true, output: format})
	write(c)
	return all.String()
}

func TestEveryPathRewritesALibraryMessage(t *testing.T) {
	const text = "raise Options.StallTimeout"
	failure := errors.New(text)
	node := loaders.NodeReport{Status: loaders.Skipped, Reason: text}
	report := &loaders.Report{Images: []loaders.ImageReport{{Nodes: []loaders.NodeReport{node}}}}
	for name, got := range map[string]string{
		"error":   printed(outputText, func(c *console) { c.OnError(failure) }),
		"warning": printed(outputText, func(c *console) { c.warn("%s", text) }),
		"node":    printed(outputText, func(c *console) { c.OnEvent(loaders.Event{Kind: loaders.Note, Text: text}) }),
		"once":    printed(outputText, func(c *console) { c.OnStandingWarning(text) }),
		"note":    printed(outputText, func(c *console) { c.OnNote(text) }),
		"detail":  printed(outputText, func(c *console) { c.OnDetail(text) }),
		"notice":  printed(outputText, func(c *console) { c.showNotice(text) }),
		"round":   printed(outputText, func(c *console) { c.OnRound(dev.Summary{RolloutErr: failure}) }),
		"report":  printed(outputText, func(c *console) { c.showReport(report, 0) }),
		"JSON":    printed(outputJSON, func(c *console) { c.write(c.encode(failure, report)) }),
	} {
		if !strings.Contains(got, "raise --stall-timeout") || strings.Contains(got, "Options.") {
			t.Errorf("the %s is printed as %q", name, got)
		}
	}
}

func TestPodsAndBuildersAreNeverRewritten(t *testing.T) {
	const text = "panic: Options.Context is nil"
	crash := errors.New("it keeps crashing\n| " + text)
	for name, got := range map[string]string{
		"pod's log":        printed(outputText, func(c *console) { c.OnPodLog("web", text) }),
		"builder's output": printed(outputText, func(c *console) { fmt.Fprintln(c.OnBuildStart("app"), text) }),
		"log in an error":  printed(outputText, func(c *console) { c.OnError(crash) }),
		"log in JSON":      printed(outputJSON, func(c *console) { c.write(c.encode(crash)) }),
		"log in a finding": printed(outputText, func(c *console) {
			c.keepVerbatim(text)
			c.result(func(to io.Writer) { fmt.Fprintln(to, "it ended with", text) })
		}),
	} {
		if !strings.Contains(got, text) {
			t.Errorf("the %s is printed as %q", name, got)
		}
	}
}
