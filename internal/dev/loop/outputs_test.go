package loop

import "testing"

func TestSavesAreDistinguishedFromWhatACommandWrites(t *testing.T) {
	o := &outputs{}
	want := func(why string, again bool, changed ...string) {
		t.Helper()
		if saves := o.recordRound(changed); len(saves) > 0 != again {
			t.Errorf("%s: the saves are %q", why, saves)
		}
	}
	want("the first round", false, "main.o")
	want("its output again", false, "main.o")
	want("a save", true, "main.o", "main.c")
	want("the same file saved again", true, "main.o", "main.c")
	want("no more saves", false, "main.o")
	for range outputAfterRounds - 1 {
		want("an output that the first round lacked", true, "late.o")
	}
	want("that output once too often", false, "late.o")
	want("that output later", false, "late.o")
	o.forget("late.o")
	want("a file that the user has saved since", true, "late.o")
	for round := range maxRepeats {
		want("saves of two files in turn", round < maxRepeats-1, []string{"main.c", "late.o"}[round%2])
	}
}
