//go:build integration

package integration

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/devload/devload/integration/lab"
)

// asShown matches a line of output, whatever its times and sizes are, and whatever an ellipsis stands for.
func asShown(line string) string {
	figure := regexp.MustCompile(`\d+\\\.\d+s|\d+ B`)
	return "^" + strings.ReplaceAll(figure.ReplaceAllString(regexp.QuoteMeta(line), `\d[\d.]*(s| B)`), "…", ".*") + "$"
}

// withLabsKind has kind make clusters from the lab's node image, since nothing can be pulled.
func (p *project) withLabsKind() *project {
	p.t.Helper()
	kind, err := exec.LookPath("kind")
	check(p.t, err)
	p.write("../kind.yaml", lab.KindConfig())
	return p.withPrograms(os.Getenv("PATH"), map[string]string{
		"devload": fmt.Sprintf(`exec %s "$@"`, os.Getenv(lab.BinaryVariable)),
		"kind": fmt.Sprintf(`[ "$1" != create ] || set -- "$@" --image %s --config %s; exec %s "$@"`,
			lab.NodeImage, p.path("../kind.yaml"), kind),
	})
}

// TestTutorial runs each block of commands, and looks for each block of output.
func TestTutorial(t *testing.T) {
	t.Parallel()
	p := emptyProject(t).withLabsKind()
	cluster := lab.DescribeCluster("tutorial", 0, p.kubeconfig())
	t.Cleanup(func() { check(t, cluster.Delete(t.Context())) })
	p = p.with("KUBECONFIG=" + cluster.Kubeconfig)
	fenced := regexp.MustCompile("(?s)```(sh|text)\n(.*?)\n```")
	blocks := fenced.FindAllStringSubmatch(readFile(t, "../docs/tutorial.md"), -1)
	var loop *devLoop
	var printed string // By the last commands, if anything.
	for _, block := range blocks {
		language, text := block[1], block[2]
		switch {
		case language == "text" && printed == "":
			for line := range strings.SplitSeq(text, "\n") {
				loop.await(asShown(line))
			}
		case language == "text":
			wantLinesAsShown(t, printed, text)
		case strings.HasPrefix(text, "devload dev"):
			loop, printed = p.follow(p.program("bash", "-c", "exec "+text)), ""
		default:
			if strings.HasPrefix(text, "kind delete") {
				loop.interrupt()
			}
			printed = p.typeIn(text)
		}
	}
	wantText(t, printed, "Deleted nodes")
}

// typeIn runs commands, and stays in the folder that they end in. It returns what they printed on both streams.
func (p *project) typeIn(commands string) string {
	p.t.Helper()
	folder := p.t.TempDir() + "/folder"
	ran := p.shell(fmt.Sprintf("exec 2>&1\n%s\ntest $? = 0\npwd >%s", commands, folder)).wantStatus(0)
	p.dir = strings.TrimSpace(readFile(p.t, folder))
	return ran.stdout
}

func wantLinesAsShown(t *testing.T, printed, shown string) {
	t.Helper()
	for line := range strings.SplitSeq(shown, "\n") {
		if !regexp.MustCompile("(?m)" + asShown(line)).MatchString(printed) {
			t.Errorf("the tutorial shows %q, but the commands printed:\n%s", line, printed)
		}
	}
}
