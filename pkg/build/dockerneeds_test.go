package build

import (
	"slices"
	"testing"

	"github.com/devload/devload/internal/driver/engine"
)

func TestARepeatedStageNameMeansTheLastStage(t *testing.T) {
	const stages = "FROM first AS build\nFROM second AS build\n"
	for dockerfile, target := range map[string]string{
		stages + "FROM build\n":                          "",
		stages + "FROM scratch\nCOPY --from=build / /\n": "",
		stages + "FROM third\n":                          "build",
	} {
		if got := imagesIn([]byte(dockerfile), engine.Build{Target: target}); !slices.Equal(got, []string{"second"}) {
			t.Errorf("%q needs %q, want only second", dockerfile, got)
		}
	}
}
