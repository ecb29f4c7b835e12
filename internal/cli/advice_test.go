package cli

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

var (
	everyCommand = []string{
		"allow", "build", "detect", "dev", "doctor", "images", "load", "prune",
		"registry up", "registry status", "registry down",
	}
	reachingNodes = []string{"build", "detect", "dev", "doctor", "images", "load", "prune", "registry up"}
	building      = []string{"build", "dev"}
	onlyLoad      = []string{"load"}
)

// printedBy names the commands that can print the messages of a folder or a file. The longest path counts.
// The messages of a file that is not covered here may advise only what every command takes.
var printedBy = map[string][]string{
	"internal/cli/build.go":           {"build"},
	"internal/cli/dev.go":             {"dev"},
	"internal/cli/doctor.go":          {"doctor"},
	"internal/cli/load.go":            onlyLoad,
	"internal/cli/loadflags.go":       reachingNodes,
	"internal/cli/prune.go":           {"prune"},
	"internal/cli/sources.go":         onlyLoad,
	"internal/cli/linkhelp.go":        {}, // These flags are other tools'.
	"internal/dev/loop":               {"dev"},
	"internal/project":                building,
	"pkg/build/patchbuild":            building,
	"internal/workload/doctor":        {"doctor"},
	"internal/project/manifests":      onlyLoad,
	"internal/store/containerd":       reachingNodes,
	"internal/store/docker":           reachingNodes,
	"internal/store/kind":             reachingNodes,
	"internal/store/krustlet":         reachingNodes,
	"internal/workload/ownregistry":   {"registry up"},
	"internal/driver/shell":           reachingNodes,
	"internal/cache/pulled":           loadingCommands,
	"internal/driver/registry":        loadingCommands,
	"internal/workload/rollout":       loadingCommands,
	"internal/project/skaffold":       onlyLoad,
	"internal/session/batch.go":       {"build"},
	"internal/session/members.go":     {"build"}, // dev renames nothing.
	"internal/session/custombuild.go": {"build"},
	"internal/session/load.go":        onlyLoad,
	"pkg/build":                       building,
	"pkg/detect/registry.go":          {"build", "dev", "load", "registry up", "registry status"},
	"pkg/loaders/ways.go":             loadingCommands,
	"pkg/image":                       loadingCommands,
	"pkg/image/open.go":               onlyLoad, // A build always has a name.
	"pkg/loaders":                     reachingNodes,
	"pkg/loaders/pull.go":             loadingCommands,
	"pkg/loaders/wasm.go":             loadingCommands,
}

// answers matches the words with which a message names a flag that the user has passed, which is no advice.
var answers = regexp.MustCompile(`leave (out )?--[a-z-]+( [a-z]+ or --[a-z-]+| out)|--nodes takes|` +
	`which --cluster does without|^--cluster (finds|%q)|nor --dry-run|write --rollout or --rollout`)

// refusedBy lists what a command parses, but then refuses or warns of.
var refusedBy = map[string][]string{
	"--via registry": {"detect", "doctor", "images", "prune", "registry up"},
	"--cluster":      {"allow", "dev", "prune", "registry up", "registry status", "registry down"},
}

var (
	codeSpan    = regexp.MustCompile("`[^`]*`")
	advisedFlag = regexp.MustCompile(`--via registry|--[a-z][a-z-]*[a-z]`)
)

// TestAdvisedFlagsAreTaken reads every message in the source. A flag that stands by itself must suit each command
// that can print the message. A flag in a quoted command line, `devload load --pin`, must suit that command.
func TestAdvisedFlagsAreTaken(t *testing.T) {
	root := commandTree()
	var all []advice
	for _, m := range messagesInSource(t) {
		all = append(all, adviceIn(root, m)...)
	}
	if len(all) == 0 {
		t.Fatal("no message with a flag was found")
	}
	for _, each := range all {
		refusing := slices.DeleteFunc(slices.Clone(each.commands), func(line string) bool {
			command, _, err := root.Find(strings.Fields(line))
			return err == nil && takes(command, each.flag)
		})
		if len(refusing) > 0 {
			t.Errorf("%s advises %s, which %q do not take: %q\n"+
				"Add the flag to them, quote a whole command in the message, or correct printedBy.",
				each.position, each.flag, refusing, each.text)
		}
	}
}

// advice is one flag in a message, and the commands that a reader would pass it to.
type advice struct {
	message
	flag     string
	commands []string
}

func adviceIn(root *cobra.Command, m message) (all []advice) {
	for _, span := range codeSpan.FindAllString(m.text, -1) {
		line, isOurs := strings.CutPrefix(strings.Trim(span, "`"), "devload ")
		if !isOurs {
			continue
		}
		for _, flag := range advisedFlag.FindAllString(line, -1) {
			all = append(all, advice{m, flag, []string{line}})
		}
	}
	bare := answers.ReplaceAllString(codeSpan.ReplaceAllString(m.text, ""), "")
	for _, flag := range advisedFlag.FindAllString(bare, -1) {
		// What no command takes is a flag of another program.
		if slices.ContainsFunc(visible(root), func(command *cobra.Command) bool { return takes(command, flag) }) {
			all = append(all, advice{m, flag, commandsThatPrint(m.position.Filename)})
		}
	}
	return all
}

func TestCommandsThatNeedTheNodesRefuseTheRegistryRoute(t *testing.T) {
	for _, command := range []string{"detect", "doctor", "registry up"} {
		var out, errs strings.Builder
		args := append(strings.Fields(command), "--via=registry", "--kubeconfig", t.TempDir()+"/absent")
		status := Run(t.Context(), args, Streams{Out: &out, Err: &errs})
		if status != statusUsage || !strings.Contains(errs.String(), "leave --via out") {
			t.Errorf("%s: status %d with %s", command, status, &errs)
		}
	}
}

func TestImagesAndPruneOnlyWarnOfTheRegistryRoute(t *testing.T) {
	for _, command := range []string{"images", "prune"} {
		var out, errs strings.Builder
		args := []string{command, "--kubeconfig", t.TempDir() + "/absent"}
		want := Run(t.Context(), args, Streams{Out: &out, Err: &out})
		status := Run(t.Context(), append(args, "--via=registry"), Streams{Out: &out, Err: &errs})
		if status != want || !strings.Contains(errs.String(), "does not apply") {
			t.Errorf("%s: status %d, want %d, with %s", command, status, want, &errs)
		}
	}
}

func takes(command *cobra.Command, flag string) bool {
	name, _, _ := strings.Cut(strings.TrimPrefix(flag, "--"), " ")
	refused := slices.Contains(refusedBy[flag], strings.TrimPrefix(command.CommandPath(), "devload "))
	return command.Flag(name) != nil && !refused
}

func commandsThatPrint(file string) []string {
	for place := file; place != "."; place = path.Dir(place) {
		if printedBy[place] != nil {
			return printedBy[place]
		}
	}
	return everyCommand
}

// message is a string literal of several words.
type message struct {
	position token.Position
	text     string
}

func messagesInSource(t *testing.T) (messages []message) {
	t.Helper()
	module := os.DirFS("../..")
	for _, folder := range []string{"internal", "pkg"} {
		err := fs.WalkDir(module, folder, func(file string, _ fs.DirEntry, err error) error {
			if err != nil || path.Ext(file) != ".go" || strings.HasSuffix(file, "_test.go") {
				return err
			}
			source, err := fs.ReadFile(module, file)
			messages = append(messages, messagesInFile(t, file, source)...)
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	return messages
}

func messagesInFile(t *testing.T, file string, source []byte) (messages []message) {
	t.Helper()
	positions := token.NewFileSet()
	parsed, err := parser.ParseFile(positions, file, source, parser.SkipObjectResolution)
	if err != nil {
		t.Fatal(err)
	}
	ast.Inspect(parsed, func(node ast.Node) bool {
		literal, isLiteral := node.(*ast.BasicLit)
		if isLiteral && literal.Kind == token.STRING && strings.Contains(literal.Value, " ") {
			text, _ := strconv.Unquote(literal.Value) // The parser has accepted it.
			messages = append(messages, message{positions.Position(literal.Pos()), text})
		}
		return !isHelp(node)
	})
	return messages
}

// isHelp reports whether a node defines a command's or a flag's help, whose texts advise nothing.
func isHelp(node ast.Node) bool {
	switch node := node.(type) {
	case *ast.KeyValueExpr:
		key, isName := node.Key.(*ast.Ident)
		return isName && slices.Contains([]string{"Short", "Long", "Example"}, key.Name)
	case *ast.CallExpr:
		method, isMethod := node.Fun.(*ast.SelectorExpr)
		if !isMethod {
			return false
		}
		receiver, isName := method.X.(*ast.Ident)
		return isName && receiver.Name == "flags"
	}
	return false
}
