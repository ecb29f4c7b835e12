package cli

import (
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

var update = flag.Bool("update", false, "rewrite docs/commands.md")

func TestCommandReference(t *testing.T) {
	const path = "../../docs/commands.md"
	want := reference(commandTree())
	if *update {
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	got, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if string(got) != want {
		t.Error("docs/commands.md differs from the commands' help; run `make docs`")
	}
}

func TestEveryCommandHasAnExample(t *testing.T) {
	for _, command := range visible(commandTree()) {
		if !strings.Contains(command.Example, command.CommandPath()) {
			t.Errorf("`%s` has no example of itself", command.CommandPath())
		}
	}
}

// commandTree lacks help and completion, which cobra adds when it runs.
func commandTree() *cobra.Command {
	a := newApp(Streams{Out: io.Discard, Err: io.Discard})
	return a.rootCommand()
}

// visible lists a command and all below it, in the order of the help.
func visible(command *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{command}
	for _, child := range command.Commands() {
		if child.IsAvailableCommand() {
			all = append(all, visible(child)...)
		}
	}
	return all
}

func reference(root *cobra.Command) string {
	var page strings.Builder
	fmt.Fprint(&page, "# Commands\n\n<!-- `make docs` writes this page from the help texts in internal/cli. -->\n\n")
	commands := visible(root)[1:]
	for _, command := range root.Commands() {
		fmt.Fprintf(&page, "[%s](#devload-%[1]s), ", command.Name())
	}
	fmt.Fprint(&page, "[completion](installing.md#shell-completion)\n")
	fmt.Fprintf(&page, "\n## Global flags\n%s", flagTable(flagRows(root.PersistentFlags())))
	shared := sharedRows(commands)
	fmt.Fprintf(&page, "\n## Loading flags\n\nThese commands share them: `%s`.\n%s",
		strings.Join(loadingCommands, "`, `"), flagTable(shared))
	for _, command := range commands {
		description := command.Long
		if description == "" {
			description = command.Short + "."
		}
		fmt.Fprintf(&page, "\n## %s\n\n", command.CommandPath())
		if command.Use != command.Name() {
			fmt.Fprintf(&page, "`%s %s`\n\n", command.Parent().CommandPath(), command.Use)
		}
		fmt.Fprintf(&page, "%s\n\n", prose(description))
		for line := range strings.SplitSeq(command.Example, "\n") {
			fmt.Fprintf(&page, "    %s\n", strings.TrimSpace(line))
		}
		rows := flagRows(command.LocalFlags())
		if slices.Contains(loadingCommands, command.Name()) {
			fmt.Fprint(&page, "\nIt takes the [loading flags](#loading-flags) too.\n")
		} else if names := flagsInBoth(rows, shared); len(names) > 0 {
			fmt.Fprintf(&page, "\nIt takes %s too.\n", strings.Join(names, ", "))
		}
		rows = slices.DeleteFunc(rows, func(row string) bool { return slices.Contains(shared, row) })
		fmt.Fprint(&page, flagTable(rows))
	}
	return page.String()
}

func flagsInBoth(rows, others []string) (names []string) {
	for _, row := range rows {
		if slices.Contains(others, row) {
			names = append(names, "`"+advisedFlag.FindString(row)+"`")
		}
	}
	return names
}

var loadingCommands = []string{"build", "dev", "load"}

// sharedRows are the flags that read the same in all of loadingCommands.
func sharedRows(commands []*cobra.Command) (shared []string) {
	seen := map[string]int{}
	for _, command := range commands {
		if !slices.Contains(loadingCommands, command.Name()) {
			continue
		}
		for _, row := range flagRows(command.LocalFlags()) {
			seen[row]++
			if seen[row] == len(loadingCommands) {
				shared = append(shared, row)
			}
		}
	}
	return shared
}

// flagRows takes the help's own lines, so that values and defaults read the same in both.
func flagRows(flags *pflag.FlagSet) (rows []string) {
	for line := range strings.Lines(flags.FlagUsages()) {
		name, meaning, _ := strings.Cut(strings.TrimSpace(line), "  ")
		rows = append(rows, fmt.Sprintf("| `%s` | %s |\n", cell(name), cell(prose(strings.TrimSpace(meaning)))))
	}
	return rows
}

func flagTable(rows []string) string {
	if len(rows) == 0 {
		return ""
	}
	return "\n| Flag | Meaning |\n|---|---|\n" + strings.Join(rows, "")
}

// prose escapes what Markdown would take for HTML or emphasis, outside code spans.
func prose(text string) string {
	parts := strings.Split(text, "`")
	for i := 0; i < len(parts); i += 2 {
		parts[i] = strings.NewReplacer("<", `\<`, "*", `\*`).Replace(parts[i])
	}
	return strings.Join(parts, "`")
}

func cell(text string) string { return strings.ReplaceAll(text, "|", `\|`) }
