package manifests

import (
	"regexp"
	"slices"
	"strings"
)

// Stage is what some manifests are for, to judge by their names. A lower one suits a development cluster better.
type Stage int

// These are the stages.
const (
	Development Stage = iota
	Unstated
	// OtherPlace is one of several environments, whose name does not say what it is, such as overlays/eu.
	OtherPlace
	// Production stands for any environment that others share, such as staging.
	Production
)

var (
	productionWord  = regexp.MustCompile(`(?i)(^|[^a-z])(prod|production|prd|preprod|staging|stg|uat)($|[^a-z])`)
	developmentWord = regexp.MustCompile(
		`(?i)(^|[^a-z])(dev|devel|develop|development|local|localhost|kind|k3d|minikube|desktop)($|[^a-z])`)
)

// SoundsLikeProduction reports whether a name, such as shop-prod, has a word that says so.
func SoundsLikeProduction(name string) bool { return productionWord.MatchString(name) }

// SoundsLikeDevelopment reports whether a name, such as values-local.yaml, has such a word and no other stage's.
func SoundsLikeDevelopment(name string) bool {
	return developmentWord.MatchString(name) && !SoundsLikeProduction(name)
}

// stageOf judges by the names of a path's folders.
func stageOf(steps []string) Stage {
	// These words also occur in programs' names, so they count only as a whole name.
	wholeNames := []string{"live", "release", "stage"}
	isProduction := func(step string) bool {
		return SoundsLikeProduction(step) || slices.Contains(wholeNames, strings.ToLower(step))
	}
	switch {
	case slices.ContainsFunc(steps, isProduction):
		return Production
	case slices.ContainsFunc(steps, SoundsLikeDevelopment):
		return Development
	case len(steps) > 1 && slices.ContainsFunc(steps[:len(steps)-1], holdsEnvironments):
		return OtherPlace
	}
	return Unstated
}

func holdsEnvironments(folder string) bool {
	return slices.Contains([]string{"overlays", "overlay", "environments", "envs", "env", "clusters"}, folder)
}
