//go:build integration

package ci

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab"
)

// asShown matches a line of output, whatever its times and sizes are, and whatever an ellipsis stands for.
func asShown(line string) string {
	figure := regexp.MustCompile(`\d+\\\.\d+s|\d+ B`)
	return "^" + strings.ReplaceAll(figure.ReplaceAllString(regexp.QuoteMeta(line), `\d[\d.]*(s| B)`), "…", ".*") + "$"
}

// withLabsKind has kind make clusters from the lab's node image, since nothing can be pulled.
func withLabsKind(p *harness.Project) *harness.Project {
	p.T.Helper()
	kind, err := exec.LookPath("kind")
	harness.Check(p.T, err)
	p.Write("../kind.yaml", lab.KindConfig())
	return p.WithPrograms(os.Getenv("PATH"), map[string]string{
		"devload": fmt.Sprintf(`exec %s "$@"`, os.Getenv(lab.BinaryVariable)),
		"kind": fmt.Sprintf(`[ "$1" != create ] || set -- "$@" --image %s --config %s; exec %s "$@"`,
			lab.NodeImage, p.Path("../kind.yaml"), kind),
	})
}

// TestTutorial runs each block of commands, and looks for each block of output.
func TestTutorial(t *testing.T) {
	harness.Parallel(t)
	p := withLabsKind(harness.EmptyProject(t))
	cluster := lab.DescribeCluster("tutorial", 0, p.Kubeconfig())
	t.Cleanup(func() { harness.Check(t, cluster.Delete(t.Context())) })
	p = p.With("KUBECONFIG=" + cluster.Kubeconfig)
	fenced := regexp.MustCompile("(?s)```(sh|text)\n(.*?)\n```")
	blocks := fenced.FindAllStringSubmatch(harness.ReadFile(t, harness.InCheckout("docs/tutorial.md")), -1)
	var loop *harness.DevLoop
	var printed string // By the last commands, if anything.
	for _, block := range blocks {
		language, text := block[1], block[2]
		switch {
		case language == "text" && printed == "":
			for line := range strings.SplitSeq(text, "\n") {
				loop.Await(asShown(line))
			}
		case language == "text":
			wantLinesAsShown(t, printed, text)
		case strings.HasPrefix(text, "devload dev"):
			loop, printed = p.Follow(p.Program("bash", "-c", "exec "+text)), ""
		default:
			if strings.HasPrefix(text, "kind delete") {
				loop.Interrupt()
			}
			printed = typeIn(p, text)
		}
	}
	harness.WantText(t, printed, "Deleted nodes")
}

// typeIn runs commands, and stays in the folder that they end in. It returns what they printed on both streams.
func typeIn(p *harness.Project, commands string) string {
	p.T.Helper()
	folder := p.T.TempDir() + "/folder"
	ran := p.Shell(fmt.Sprintf("exec 2>&1\n%s\ntest $? = 0\npwd >%s", commands, folder)).WantStatus(0)
	p.Dir = strings.TrimSpace(harness.ReadFile(p.T, folder))
	return ran.Stdout
}

func wantLinesAsShown(t *testing.T, printed, shown string) {
	t.Helper()
	for line := range strings.SplitSeq(shown, "\n") {
		if !regexp.MustCompile("(?m)" + asShown(line)).MatchString(printed) {
			t.Errorf("the tutorial shows %q, but the commands printed:\n%s", line, printed)
		}
	}
}
