package build

import (
	"strings"
	"testing"

	"github.com/devload/devload/internal/base/problem"
)

func TestBuildCannotChooseANameThatContentDecides(t *testing.T) {
	for _, name := range []string{"app:devload-0123456789ab", "app@sha256:" + strings.Repeat("0", 64)} {
		_, err := Run(t.Context(), []Target{{Name: name, Builder: &Wasm{File: "absent"}}}, Options{})
		if problem.CodeOf(err) != problem.Usage || !strings.Contains(err.Error(), "cannot choose") {
			t.Errorf("%s: %v", name, err)
		}
	}
}
