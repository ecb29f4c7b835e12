package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"github.com/devload/devload/internal/session"
	"github.com/devload/devload/internal/workload/prune"
	"github.com/devload/devload/pkg/image"
)

func (a *app) imagesCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "images [NAME...]",
		Short: "List the builds that devload has put on the nodes",
		Long: "List the builds that devload has put on the nodes.\n\n" +
			"A terminal gets one row for each build. A pipe or a file gets one for each build on each node.",
		Example:           "  devload images\n  devload images api --context kind-dev -o json",
		ValidArgsFunction: completeEngineImages,
		RunE: func(command *cobra.Command, names []string) error {
			return a.runImages(command.Context(), names)
		},
	}
	a.registerRoute(command.Flags())
	return command
}

func (a *app) runImages(ctx context.Context, names []string) error {
	a.warnOfRegistryRoute()
	listing, err := a.listBuilds(ctx, names)
	if listing == nil {
		return err
	}
	for _, each := range listing.Images {
		a.ref(each.Ref)
	}
	a.document = listing
	a.result(func(to io.Writer) {
		if isTerminal(a.streams.Out) {
			printByBuild(to, listing)
		} else {
			printByNode(to, listing)
		}
	})
	return err
}

func (a *app) listBuilds(ctx context.Context, names []string) (*prune.Listing, error) {
	filter, err := prune.ParseFilter(names)
	if err != nil {
		return nil, err
	}
	s := session.New(a.options)
	defer s.Close()
	if err := s.ConnectToLook(ctx, names); err != nil {
		return nil, err
	}
	api, err := s.OptionalAPI()
	if err != nil {
		return nil, err
	}
	use, err := prune.ReadVisibleUse(ctx, api, a.options.Namespace)
	if err != nil {
		return nil, err
	}
	here := s.LocalImages(ctx)
	defer here.Close()
	return prune.List(ctx, s.Connections(), filter, use, here)
}

// buildColumns are the columns that both tables have, after the image's name.
const buildColumns = "ID\tSIZE\tAGE\tSTATE\tIN USE\tLOCAL"

func printByNode(to io.Writer, listing *prune.Listing) {
	fmt.Fprintln(to, "NODE\tIMAGE\t"+buildColumns)
	for _, each := range listing.Images {
		fmt.Fprintf(to, "%s\t%s\t%s\n", each.Node, nameOf(each), strings.Join(cellsOf(each), "\t"))
	}
}

func nameOf(listed prune.ListedBuild) string {
	if len(listed.Names) > 0 {
		return listed.Names[0].Short()
	}
	return listed.Ref.Short()
}

func cellsOf(listed prune.ListedBuild) []string {
	age, state, inUse := "-", "current", "no"
	if !listed.Loaded.IsZero() {
		age = strings.ToLower(units.HumanDuration(time.Since(listed.Loaded)))
	}
	if listed.Superseded {
		state = "superseded"
	}
	if listed.Pinned {
		state += ", pinned"
	}
	if listed.InUse {
		inUse = "yes"
	}
	id := fmt.Sprintf("%.12s", strings.TrimPrefix(listed.ID.String(), "sha256:"))
	return []string{id, formatSize(listed.Size), age, state, inUse, string(listed.Local)}
}

const (
	tableWidth = 100
	columnGap  = 2
)

// buildRow is a build on all the nodes on which it has the same name and state.
type buildRow struct {
	prune.ListedBuild
	nodes []string
}

func rowsOf(builds []prune.ListedBuild) (rows []*buildRow) {
	type key struct {
		ref                image.Name
		name               string
		superseded, pinned bool
	}
	byKey := map[key]*buildRow{}
	for _, each := range builds {
		own := key{each.Ref, nameOf(each), each.Superseded, each.Pinned}
		if byKey[own] == nil {
			byKey[own] = &buildRow{ListedBuild: each}
			rows = append(rows, byKey[own])
		}
		byKey[own].nodes = append(byKey[own].nodes, each.Node)
		byKey[own].InUse = byKey[own].InUse || each.InUse
	}
	slices.SortStableFunc(rows, func(a, b *buildRow) int { return b.Loaded.Compare(a.Loaded) })
	return rows
}

// printByBuild gives the image's name the room that the other columns leave.
func printByBuild(to io.Writer, listing *prune.Listing) {
	rows := rowsOf(listing.Images)
	table := [][]string{strings.Split("IMAGE\t"+buildColumns, "\t")}
	for _, row := range rows {
		table = append(table, append([]string{nameOf(row.ListedBuild)}, cellsOf(row.ListedBuild)...))
	}
	widths := make([]int, len(table[0]))
	for _, cells := range table {
		for i, cell := range cells {
			widths[i] = max(widths[i], len(cell))
		}
	}
	room := tableWidth
	for _, width := range widths[1:] {
		room -= width + columnGap
	}
	widths[0] = min(widths[0], room)
	for i, cells := range table {
		var line strings.Builder
		for column, cell := range cells {
			fmt.Fprintf(&line, "%-*s", widths[column]+columnGap, keepEnd(cell, widths[column]))
		}
		fmt.Fprintln(to, strings.TrimRight(line.String(), " "))
		if i > 0 && len(rows[i-1].nodes) < len(listing.Nodes) {
			for _, node := range rows[i-1].nodes {
				fmt.Fprintln(to, "  on "+keepEnd(node, tableWidth-len("  on ")))
			}
		}
	}
}

// keepEnd shortens a name at its start, where names tend to be alike.
func keepEnd(name string, width int) string {
	const mark = "..."
	if len(name) <= width {
		return name
	}
	return mark + name[len(name)-width+len(mark):]
}
