package dev

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/devload/devload/internal/base/hostpath"
	"github.com/devload/devload/pkg/build"
)

// inputs are the files whose change calls for a new round. The fields are as in build.Inputs.
type inputs struct {
	files        []string
	trees        []string
	skips        func(path string, isFolder bool) bool
	selfChanging bool
	// stamps record when the files were last written. They may be ignore files, on which skips depends.
	stamps       []string
	afterFailure bool
}

func inputsOf(ctx context.Context, target build.Target, afterFailure bool) inputs {
	read := target.Inputs(ctx, afterFailure)
	in := inputs{
		files: read.Files, trees: read.Trees, skips: read.Skips, selfChanging: read.WrittenByBuild,
		afterFailure: afterFailure,
	}
	for _, file := range in.files {
		if info, err := os.Stat(file); err == nil {
			in.stamps = append(in.stamps, fmt.Sprint(file, info.ModTime(), info.Size()))
		}
	}
	return in
}

// isLike reports whether the same folders have to be watched for both.
func (in inputs) isLike(other inputs) bool {
	return slices.Equal(in.files, other.files) && slices.Equal(in.trees, other.trees) &&
		slices.Equal(in.stamps, other.stamps) && in.afterFailure == other.afterFailure
}

// roots are the folders in which watching starts.
func (in inputs) roots() []string {
	roots := slices.Clone(in.trees)
	for _, file := range in.files {
		roots = append(roots, filepath.Dir(file))
	}
	return slices.Compact(slices.Sorted(slices.Values(roots)))
}

// with adds the inputs of an image that this one needs.
func (in inputs) with(base inputs) inputs {
	return inputs{
		files: slices.Concat(in.files, base.files),
		trees: slices.Concat(in.trees, base.trees),
		skips: func(path string, isFolder bool) bool {
			return !in.has(path, isFolder) && !base.has(path, isFolder)
		},
		selfChanging: in.selfChanging || base.selfChanging,
		stamps:       slices.Concat(in.stamps, base.stamps),
		afterFailure: in.afterFailure,
	}
}

// hookedBuilder is a builder that the project surrounds with commands, which may write to its inputs.
type hookedBuilder struct{ build.Builder }

func (a hookedBuilder) Inputs(ctx context.Context, afterFailure bool) build.Inputs {
	read := a.Builder.Inputs(ctx, afterFailure)
	read.WrittenByBuild = true
	return read
}

func (a hookedBuilder) Needs(ctx context.Context, options build.Options) []build.Need {
	return build.Target{Builder: a.Builder}.Needs(ctx, options)
}

// has reports whether a path is an input. For a folder, it reports whether the folder may hold one.
func (in inputs) has(path string, isFolder bool) bool {
	if slices.Contains(in.files, path) {
		return true
	}
	isInATree := slices.ContainsFunc(in.trees, func(tree string) bool { return hostpath.IsWithin(tree, path) })
	if !isInATree || hostpath.IsScratch(path) {
		return false
	}
	return in.skips == nil || !in.skips(path, isFolder)
}
