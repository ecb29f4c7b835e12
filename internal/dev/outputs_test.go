package dev

import (
	"path/filepath"
	"testing"
)

func TestSavesAreToldFromWhatACommandWrites(t *testing.T) {
	dir, o := folderOf(t, map[string]string{"main.c": "", "main.o": "", "late.o": ""}), &outputs{}
	want := func(why string, again bool, names ...string) {
		t.Helper()
		var changed []string
		for _, name := range names {
			changed = append(changed, filepath.Join(dir, name))
		}
		if got := o.recordRound(changed); got != again {
			t.Errorf("%s: another round is %t", why, got)
		}
	}
	want("the first round", false, "main.o")
	want("its output again, and a temporary file", false, "main.o", "gone.tmp")
	want("a save", true, "main.o", "main.c")
	want("the same file saved again", true, "main.o", "main.c")
	want("no more saves", false, "main.o")
	for range outputAfterRounds - 1 {
		want("an output that the first round lacked", true, "late.o")
	}
	want("that output once too often", false, "late.o")
	want("that output later", false, "late.o")
	o.forget(filepath.Join(dir, "late.o"))
	want("a file that the user has saved since", true, "late.o")
	for round := range maxRepeats {
		want("saves of two files in turn", round < maxRepeats-1, []string{"main.c", "late.o"}[round%2])
	}
}
