package project

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/image"
)

// surveyDepth is how many folders down Init looks, as far as services/shop/api.
const surveyDepth = 3

// survey finds the images for Init. It takes them from another tool's file, or else searches the folders.
func survey(ctx context.Context, options Options) (*Project, error) {
	folder, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	options.Purpose = spec.ToBuild
	found := slices.DeleteFunc(descriptionsIn(folder), func(each description) bool { return each.kind == ownKind })
	var warnings []string
	if len(found) > 0 {
		best, read, err := readBest(ctx, found, folder, options)
		if best.kind.isList() || err != nil {
			read.Warnings = append(read.Warnings, fmt.Sprintf("%s now takes the place of %s, "+
				"with the values that its variables and profiles have today; check it for secrets", options.File, best))
			return best.kind.finish(ctx, read, options), err
		}
	}
	for _, each := range found {
		if each.kind.isList() {
			warnings = append(warnings, fmt.Sprintf("%s is passed over, as by a build", each))
		}
	}
	images := append(imagesIn(folder, true), imagesBelow(folder)...)
	if len(images) == 0 {
		return nil, nothingToBuild(folder)
	}
	makeNamesUnique(images)
	return dockerfileKind.finish(ctx, spec.Project{Images: images, Warnings: warnings}, options), nil
}

// imagesBelow finds the images in the subfolders. It skips the folders that hold dependencies.
func imagesBelow(folder string) []spec.Image {
	var images []spec.Image
	folders := []string{folder}
	for range surveyDepth {
		folders = subfolders(folders)
		for _, each := range folders {
			images = append(images, imagesIn(each, spec.MayExist(filepath.Join(each, "go.mod")))...)
		}
	}
	return images
}

func subfolders(parents []string) []string {
	foreign := []string{"vendor", "node_modules", "testdata", "third_party"}
	var folders []string
	for _, parent := range parents {
		entries, _ := os.ReadDir(parent) // What cannot be read cannot be built.
		for _, entry := range entries {
			if entry.IsDir() && !strings.HasPrefix(entry.Name(), ".") && !slices.Contains(foreign, entry.Name()) {
				folders = append(folders, filepath.Join(parent, entry.Name()))
			}
		}
	}
	return folders
}

// imagesIn finds a folder's Dockerfiles, or else its Go programs. The Place of each is its folder.
func imagesIn(folder string, withGo bool) []spec.Image {
	images := dockerfileImages(folder)
	if len(images) == 0 && withGo {
		images = goImages(folder)
	}
	for i := range images {
		images[i].Place = folder
	}
	return images
}

func dockerfileImages(folder string) []spec.Image {
	var images []spec.Image
	ownNameIsFree := spec.DockerfileIn(folder) == ""
	if !ownNameIsFree {
		images = append(images, imageOf(nameAfter(folder), &build.Dockerfile{Context: folder}))
	}
	entries, _ := os.ReadDir(folder) // What cannot be read cannot be built.
	for _, entry := range entries {
		variant, _ := dockerfileVariant(entry.Name())
		if variant == "" || entry.IsDir() {
			continue
		}
		name := image.DefaultName(variant)
		switch {
		case isMode(variant) && ownNameIsFree:
			name, ownNameIsFree = nameAfter(folder), false
		case isMode(variant):
			name = image.DefaultName(filepath.Base(folder) + "-" + variant)
		}
		images = append(images, imageOf(name, &build.Dockerfile{Context: folder, File: entry.Name()}))
	}
	return images
}

// makeNamesUnique resolves a clash of names by prefixing the later image with the names of its folders.
func makeNamesUnique(images []spec.Image) {
	isTaken := map[image.Name]bool{}
	for i, each := range images {
		short := lastPart(each.Name)
		for folder := each.Place; isTaken[parsed(images[i].Name)]; folder = filepath.Dir(folder) {
			if nameAfter(folder) != spec.WithDefaultTag(short) || folder == filepath.Dir(folder) {
				short = spec.Repository(nameAfter(folder)) + "-" + short
				images[i].Name = spec.WithDefaultTag(short)
			}
		}
		isTaken[parsed(images[i].Name)] = true
	}
}
