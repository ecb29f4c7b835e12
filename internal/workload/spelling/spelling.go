// Package spelling guesses which image a mistyped name was meant to be.
package spelling

import (
	"path"
	"strings"

	"github.com/agext/levenshtein"

	"github.com/devload/devload/pkg/image"
)

// mostTypos is how many letters may be wrong in a name. Two letters that changed places count as two.
const mostTypos = 2

// Closest returns the first of the known names that the typed one is most likely a misspelling of, or nothing.
func Closest(typed image.Name, known []image.Name) image.Name {
	var best image.Name
	fewest := mostTypos + 1
	for _, name := range known {
		typos := levenshtein.Distance(typed.Short(), name.Short(), nil)
		if typos < fewest && couldBeTypo(typed, name) {
			best, fewest = name, typos
		}
	}
	return best
}

// couldBeTypo rules out names that are close only because they are short, or are two versions of one image.
func couldBeTypo(typed, name image.Name) bool {
	if typed.Tag() != name.Tag() && withoutDigits(typed.Tag()) == withoutDigits(name.Tag()) {
		return false
	}
	sameRepository := mostlySame(path.Base(typed.Repository()), path.Base(name.Repository()))
	return sameRepository && mostlySame(typed.Tag(), name.Tag())
}

// mostlySame allows half of the shorter word to differ, rounded up.
func mostlySame(a, b string) bool {
	return levenshtein.Distance(a, b, nil) <= (min(len(a), len(b))+1)/2
}

func withoutDigits(text string) string {
	return strings.Map(func(letter rune) rune {
		if '0' <= letter && letter <= '9' {
			return -1
		}
		return letter
	}, text)
}
