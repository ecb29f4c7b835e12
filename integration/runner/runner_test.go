//go:build unix

package runner

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

const logVariable = "RUNNER_TEST_LOG"

// TestAsSuite plays a suite with one serial test and four parallel tests, and logs when each starts and ends.
func TestAsSuite(t *testing.T) {
	if os.Getenv(SocketVariable) == "" {
		return
	}
	log, err := os.OpenFile(os.Getenv(logVariable), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	work := func(kind string) {
		fmt.Fprintln(log, "+"+kind)
		time.Sleep(20 * time.Millisecond)
		fmt.Fprintln(log, "-"+kind)
	}
	work("serial")
	var tests sync.WaitGroup
	for range 4 {
		tests.Go(func() {
			turn, err := new(net.Dialer).DialContext(t.Context(), "unix", os.Getenv(SocketVariable))
			if err != nil {
				t.Error(err)
				return
			}
			defer turn.Close()
			_, _ = turn.Read(make([]byte, 1))
			work("parallel")
		})
	}
	tests.Wait()
}

func TestSerialTestsRunAloneAndParallelTestsKeepTheLimit(t *testing.T) {
	log := filepath.Join(t.TempDir(), "log")
	t.Setenv(logVariable, log)
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	suite := []string{self, "-test.run=TestAsSuite"}
	suites := []Suite{{t.TempDir(), suite}, {t.TempDir(), []string{"false"}}, {t.TempDir(), suite}}
	var out strings.Builder
	if err := Run(t.Context(), suites, 2, &out); err == nil || err.Error() != suites[1].Dir+": exit status 1" {
		t.Errorf("the error is %v, want only the second suite's\n%s", err, &out)
	}
	text, _ := os.ReadFile(log)
	events := strings.Fields(string(text))
	if len(events) != 20 || !slices.Equal(events[:4], []string{"+serial", "-serial", "+serial", "-serial"}) {
		t.Fatalf("the serial tests should come first, one by one, and then 8 others: %v", events)
	}
	running := 0
	for _, event := range events {
		running += map[byte]int{'+': 1, '-': -1}[event[0]]
		if running > 2 {
			t.Fatalf("more than two tests ran at once: %v", events)
		}
	}
}

func TestMatchingIgnoresSubtests(t *testing.T) {
	all := []Test{{Name: "TestA"}, {Name: "TestB"}, {Name: "TestC"}}
	for pattern, want := range map[string][]Test{"": all, "A/C|B": all[:2], "A/(x|C)": all[:1], "Test[B/]": all[1:2]} {
		if got, err := Matching(all, pattern); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q selects %v, %v; want %v", pattern, got, err, want)
		}
	}
}

// A test that called t.Parallel itself would run beside the serial tests of other suites.
func TestSuitesDeclareThemselvesThroughTheHarness(t *testing.T) {
	if _, err := Find("../suites"); err != nil {
		t.Error(err)
	}
	files, _ := filepath.Glob("../suites/*/*.go")
	for _, file := range files {
		if source, err := os.ReadFile(file); err != nil || strings.Contains(string(source), "t.Parallel()") {
			t.Errorf("%s must call harness.Parallel in place of t.Parallel (%v)", file, err)
		}
	}
}
