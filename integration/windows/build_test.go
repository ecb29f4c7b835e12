//go:build wine

package windows

import (
	"encoding/binary"
	"os"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/devload/devload/integration/harness"

	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/wine"
)

const byteOrderMark = "\ufeff"

// The machine has no docker.exe, so these builds go through the Engine API.
func TestDockerfileBuildWithWindowsPaths(t *testing.T) {
	p := emptyProject(t)
	p.write(`web app\docker files\dev.Dockerfile`, crlf(
		"FROM "+lab.BaseImage,
		"COPY . /app",
		"RUN --mount=type=secret,id=home --mount=type=secret,id=rooted cat /run/secrets/* >/secrets",
		`CMD ["/app/bin/start"]`,
	))
	// Windows has no permission to execute, so the build must give it to every file.
	p.write(`web app\bin\start`, "#!/bin/sh\necho $(find /app -name '*.txt') $(cat /secrets)\n")
	p.write(`web app\texts\kept.txt`, "")
	p.write(`web app\texts\ignored.txt`, "")
	p.write(`web app\.dockerignore`, crlf("texts/ignored.txt"))
	p.write("rooted.secret", "two")
	harness.Check(t, writeOnMachine(wine.Profile+`\`+p.name+".secret", []byte("one,")))
	p.write("devload.yaml", byteOrderMark+crlf(
		"images:",
		"  - name: "+p.image(),
		"    dockerfile:",
		`      context: .\web app`,
		`      file: docker files\dev.Dockerfile`,
		"      secrets:",
		"        - id: home",
		`          file: ~\`+p.name+".secret",
		"        - id: rooted",
		"          file: "+strings.TrimPrefix(p.path("rooted.secret"), "D:"),
	))

	p.run("build")
	p.run("load", "--nodes", harness.Worker())
	harness.WantPodsToPrint(t, harness.Lab.Cluster, p.image(), "/app/texts/kept.txt one,two", harness.Worker())
}

// Windows PowerShell's > writes UTF-16.
func TestProjectFileInUTF16(t *testing.T) {
	p := newProject(t, "described in UTF-16")
	text := utf16.Encode([]rune(byteOrderMark + crlf("images:", "  - name: "+p.name+":wide")))
	encoded, err := binary.Append(nil, binary.LittleEndian, text)
	harness.Check(t, err)
	p.write("devload.yaml", string(encoded))
	p.run("build", "--load", "--nodes", harness.Worker())
	harness.WantPodsToPrint(t, harness.Lab.Cluster, p.name+":wide", "described in UTF-16", harness.Worker())
}

func TestLoadFindsTheBuildUnderAnotherSpellingOfItsFolder(t *testing.T) {
	p := newProject(t, "spelt otherwise")
	p.write("devload.yaml", crlf("images: [{name: "+p.name+"}]"))
	p.run("build")
	for _, folder := range []string{strings.ToLower(p.folder), strings.ToUpper(p.folder)} {
		loaded := p.load("load", "--file", folder+`\devload.yaml`, "--nodes", harness.Worker())
		harness.WantEqual(t, "the image", loaded.Images[0].Name, "docker.io/library/"+p.image())
	}
}

// The file is shared with people on other systems.
func TestInitWritesForwardSlashes(t *testing.T) {
	p := emptyProject(t)
	p.write(`services\api\Dockerfile`, crlf("FROM scratch"))
	p.run("init")
	written, err := os.ReadFile(machine.Path(p.path("devload.yaml")))
	harness.Check(t, err)
	harness.WantText(t, string(written), "context: ./services/api")
}

func TestGoBuilder(t *testing.T) {
	p := emptyProject(t).withPrograms(wine.GoPrograms)
	// The program imports nothing, so that Wine has only Go's runtime to compile.
	say := func(message string) {
		p.write(`cmd\hello\main.go`, crlf("package main", `func main() { println("`+message+`") }`))
	}
	p.write("go.mod", crlf("module example.com/hello", "go 1.26"))
	p.write("devload.yaml", crlf(
		"images:",
		"  - name: "+p.image(),
		`    go: {package: .\cmd\hello, base: `+lab.BaseImage+"}",
	))
	say("first " + p.name)
	p.run("build")
	first := p.load("load", "--nodes", harness.Worker())
	harness.WantPodsToPrint(t, harness.Lab.Cluster, p.image(), "first "+p.name, harness.Worker())
	_, err := os.Stat(machine.Path(cachedBlob(first.Images[0].ID)))
	harness.Check(t, err)

	say("second " + p.name)
	p.load("build", "--load", "--nodes", harness.Worker()).Want(t, "loaded", 1)
	harness.WantPodsToPrint(t, harness.Lab.Cluster, p.image(), "second "+p.name, harness.Worker())
}

// cacheFolder is devload's under %LOCALAPPDATA%.
const cacheFolder = wine.Profile + `\AppData\Local\devload`

// cachedBlob returns the Windows path of a blob in devload's cache.
func cachedBlob(digest string) string {
	return cacheFolder + `\images-v1\blobs\` + strings.Replace(digest, ":", `\`, 1)
}

// emptyModule is the shortest wasm module.
const emptyModule = "\x00asm\x01\x00\x00\x00"

// cmd.exe does not read quotes as other programs do.
func TestWasmCommandWithQuotes(t *testing.T) {
	p := emptyProject(t)
	p.write(`ready made\in.wasm`, emptyModule)
	p.write(`build tools\make.cmd`, crlf("@copy /b %1 %2"))
	p.write("devload.yaml", crlf(
		"images:",
		"  - name: "+p.image(),
		"    wasm:",
		"      file: out put.wasm",
		`      command: '"build tools\make.cmd" "ready made\in.wasm" "out put.wasm"'`,
	))
	p.run("build")
	made, err := os.ReadFile(machine.Path(p.path("out put.wasm")))
	harness.Check(t, err)
	harness.WantEqual(t, "what the command made", string(made), emptyModule)
}
