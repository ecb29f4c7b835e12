//go:build linux

package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/projects"
)

// benchCase gives one row of the table, or several that share a costly set-up.
type benchCase struct {
	name    string
	measure func(r *rig, ctx context.Context) error
	charted bool
}

// The cases that keep the base on the nodes come first, so that it is loaded once.
var cases = []benchCase{
	{"tree", (*rig).tree, true},
	{"tree-small", (*rig).treeSmall, false},
	{"changed", (*rig).changed, true},
	{"link", (*rig).link, false},
	{"changed-registry", (*rig).changedRegistry, true},
	{"changed-large", (*rig).changedLarge, true},
	{"changed-classic", (*rig).changedClassic, true},
	{"unchanged-registry", (*rig).unchangedRegistry, true},
	{"many", (*rig).many, true},
	{"dev", (*rig).dev, true},
	{"tree-patch", (*rig).treePatch, true},
	{"tree-dev", (*rig).treeDev, false},
	{"sync", (*rig).sync, true},
	{"sync-large", (*rig).syncLarge, false},
	{"three", (*rig).three, false},
	{"idle", (*rig).idleOffTerminal, false},
	{"idle-terminal", (*rig).idleOnTerminal, false},
	{"unchanged", (*rig).unchanged, false},
	{"go", goOn(lowerImage), false},
	{"go-busybox", goOn(lab.BaseImage), false},
	{"operator", (*rig).operator, false},
	{"operator-dev", (*rig).operatorDev, false},
	{"operator-first", (*rig).operatorFirst, false},
	{"rust-dev", (*rig).rustDev, false},
	{"spring", builtAndLoaded(projects.Spring, "Spring Boot"), false},
	{"typescript", builtAndLoaded(projects.TypeScript, "TypeScript"), false},
	{"fastapi-sync", (*rig).fastAPISync, false},
	{"first", (*rig).first, true},
	{"first-one", (*rig).firstOne, false},
	{"first-link", (*rig).firstLink, false},
	{"preload", (*rig).preload, true},
	{"tree-first", (*rig).treeFirst, false},
	{"tree-renewed", (*rig).treeRenewed, false},
	{"tree-large", (*rig).treeLarge, false},
	{"disk", (*rig).disk, false},
	{"nodes", (*rig).twentyNodes, false},
	{"huge", (*rig).huge, false},
	{"changed-k3d", (*rig).changedK3d, false},
	{"first-k3d", (*rig).firstK3d, false},
	{"tree-k3d", (*rig).treeK3d, false},
	{"changed-local", (*rig).changedLocal, false},
	{"changed-ssh", (*rig).changedSSH, false},
	{"tree-ssh", (*rig).treeSSH, false},
}

// selectCases takes names separated by commas. None means all.
func selectCases(names string) ([]benchCase, error) {
	if names == "" {
		return cases, nil
	}
	known := make([]string, len(cases))
	for i, c := range cases {
		known[i] = c.name
	}
	var selected []benchCase
	for name := range strings.SplitSeq(names, ",") {
		i := slices.Index(known, strings.TrimSpace(name))
		if i < 0 {
			return nil, fmt.Errorf("unknown case %q; choose from %s", name, strings.Join(known, ", "))
		}
		selected = append(selected, cases[i])
	}
	return selected, nil
}
