package owner

import (
	"fmt"
	"os/exec"
	"testing"
)

func TestOnlyAnEndedProcessOfThisMachineHasEnded(t *testing.T) {
	child := exec.CommandContext(t.Context(), "true")
	if err := child.Run(); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]bool{
		Name():                                   false,
		fmt.Sprint(machine(), child.Process.Pid): true,
		fmt.Sprint("0123456789abcdef.", child.Process.Pid): false,
		"": false,
	} {
		if got := HasEnded(name); got != want {
			t.Errorf("HasEnded(%q) is %t", name, got)
		}
	}
}
