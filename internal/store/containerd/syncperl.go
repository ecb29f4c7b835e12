package containerd

import (
	_ "embed"
	"encoding/binary"
	"strconv"
	"strings"

	"github.com/devload/devload/internal/driver/machine"
	"github.com/devload/devload/internal/driver/shell"
)

//go:embed syncperl.pl
var perlWriter string

// syncWithPerl returns the command that runs syncperl.pl, and its input.
func syncWithPerl(perl machine.Program, container string, edits []edit) (shell.Script, []byte) {
	var input []byte
	for _, each := range edits {
		numbers := []int64{each.header.Mode, int64(each.header.Uid), int64(each.header.Gid), each.header.ModTime.Unix()}
		fields := []string{string(each.action), each.path, string(each.content)}
		for _, number := range numbers {
			fields = append(fields, strconv.FormatInt(number, 10))
		}
		for _, field := range fields {
			input = append(binary.BigEndian.AppendUint32(input, uint32(len(field))), field...)
		}
	}
	// A command for a node is one line.
	var program []string
	for line := range strings.Lines(perlWriter) {
		if code := strings.TrimSpace(line); !strings.HasPrefix(code, "#") {
			program = append(program, code)
		}
	}
	size := strconv.Itoa(len(input))
	return perl.Script("-e", strings.Join(program, " "), "--", size, rootOfTask(container), draftName), input
}
