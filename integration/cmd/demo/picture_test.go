package main

import (
	"encoding/xml"
	"slices"
	"strings"
	"testing"
)

func TestPictureHoldsEachLineAsItWasPrinted(t *testing.T) {
	lines := []string{"$ echo 'a & b' > <file>", "  node  loaded"}
	var drawn struct {
		Lines []string `xml:"text"`
	}
	svg := picture(strings.Join(lines, "\n") + "\n")
	if err := xml.Unmarshal([]byte(svg), &drawn); err != nil || !slices.Equal(drawn.Lines, lines) {
		t.Errorf("got %q, %v", drawn.Lines, err)
	}
}
