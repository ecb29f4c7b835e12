package devload_test

import (
	"context"
	"fmt"
	"os"

	"github.com/devload/devload"
)

// A test suite builds and loads its project once, before its tests.
// This is the body of its TestMain(m *testing.M), which then calls m.Run.
func Example() {
	options := devload.Options{File: "examples/ci/devload.yaml", Log: os.Stderr}
	report, err := devload.BuildAndLoad(context.Background(), options)
	if err != nil {
		fmt.Fprintln(os.Stderr, devload.CodeOf(err), err)
		os.Exit(1)
	}
	fmt.Println("pods can name", report.Images[0].Ref)
}
