package image

import (
	"os"
	"testing"

	"github.com/devload/devload/internal/testkit/imagetest"
)

func TestKindOfASource(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("saved", imagetest.Archive("app:dev", "a").Tar(), 0o600); err != nil {
		t.Fatal(err)
	}
	for source, want := range map[Source]SourceKind{
		{From: "-"}:                StdinSource,
		{From: "app:dev"}:          EngineSource,
		{From: "absent.tar"}:       PathSource,
		{From: "saved"}:            PathSource,
		{From: "cache://sha256:0"}: CacheSource,
		InEngine("saved"):          EngineSource,
		InRegistry("app.tar"):      RegistrySource,
	} {
		if got := source.Kind(); got != want {
			t.Errorf("%s is of the kind %s, want %s", source.From, got, want)
		}
	}
}

func TestResolvedSourceDoesNotLookAtTheDiskAgain(t *testing.T) {
	t.Chdir(t.TempDir())
	source := Source{From: "saved"}.Resolve()
	if err := os.WriteFile("saved", imagetest.Archive("app:dev", "a").Tar(), 0o600); err != nil {
		t.Fatal(err)
	}
	if got := source.Kind(); got != EngineSource {
		t.Errorf("a file that appeared later made the source's kind %s", got)
	}
}
