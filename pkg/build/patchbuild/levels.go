package patchbuild

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/pkg/build/dockerfile"
)

// noLayer is the position of an instruction that left no layer.
const noLayer = -1

// level is one layer of the whole build, or an instruction without one.
type level struct {
	position int
	line     int // Of its instruction. It is zero for a WORKDIR, and below the instructions that were paired.
	// step is set if the Dockerfile shows what the layer holds. Its Dest is absolute.
	step *step
	// matches are what each of the step's sources stands for now, in the order of copying. They are read when needed.
	matches []node
}

var errOtherHistory = errors.New("the history of its last whole build does not fit the Dockerfile")

// fromDockerfile is the comment on each entry of a history that stands for an instruction.
const fromDockerfile = "buildkit.dockerfile.v0"

// levelsOf pairs the last instructions with their layers, by the image's history. The top one comes first.
// It also checks that BuildKit expanded each COPY as devload did, which proves that devload read the Dockerfile right.
func levelsOf(tail []step, config ocispec.Image) ([]*level, error) {
	history := config.History
	// For each layer of a base that has no history, BuildKit adds an entry at the end, not in its place.
	for len(history) > 0 && history[len(history)-1].Comment != fromDockerfile {
		history = history[:len(history)-1]
	}
	var levels []*level
	position := len(config.RootFS.DiffIDs)
	for _, entry := range slices.Backward(history) {
		if len(tail) == 0 {
			break
		}
		current := &level{position: noLayer}
		if !entry.EmptyLayer {
			position--
			current.position = position
		}
		keyword, _, _ := strings.Cut(entry.CreatedBy, " ")
		if position < 0 {
			return nil, errOtherHistory
		}
		if keyword == "COPY" || keyword == "ADD" || keyword == "RUN" {
			if err := current.take(tail[len(tail)-1], entry, config); err != nil {
				return nil, err
			}
			tail = tail[:len(tail)-1]
		}
		levels = append(levels, current)
	}
	if len(tail) > 0 {
		return nil, errOtherHistory
	}
	for ; position > 0; position-- {
		levels = append(levels, &level{position: position - 1})
	}
	return levels, nil
}

func (l *level) take(made step, entry ocispec.History, config ocispec.Image) error {
	if !strings.HasPrefix(entry.CreatedBy, string(made.Kind)) {
		return errOtherHistory
	}
	l.line = made.Line
	if len(made.Sources) == 0 {
		return nil
	}
	if !strings.HasSuffix(entry.CreatedBy, " "+made.Paths+" # buildkit") {
		return errOtherHistory
	}
	if !path.IsAbs(made.Dest) {
		made.Dest = path.Join("/", config.Config.WorkingDir, made.Dest)
	}
	l.step = &made
	return nil
}

// seenAt returns what the whole build had at a path once the level at that index was made.
func (r *resolver) seenAt(ctx context.Context, index int, name string) (layerEntry, error) {
	_, entry, err := r.topAt(ctx, index, name)
	return entry, err
}

// topAt is seenAt, and also returns the index of the level that has the entry.
func (r *resolver) topAt(ctx context.Context, index int, name string) (at int, _ layerEntry, _ error) {
	if name == "/" {
		return index, layerEntry{What: aFolder}, nil
	}
	for at = index; at < len(r.levels); at++ {
		entry, err := r.base.lookUp(ctx, r.levels[at].position, name)
		if entry.What == aWhiteout {
			break
		}
		if err != nil || entry.What != nothing {
			return at, entry, err
		}
	}
	return at, layerEntry{}, nil
}

func (r *resolver) matchesOf(l *level) ([]node, error) {
	if l.matches != nil {
		return l.matches, nil
	}
	for _, each := range l.step.Sources {
		found, err := r.files.matches(each)
		if err != nil {
			return nil, err
		}
		l.matches = append(l.matches, found...)
	}
	for _, each := range l.matches {
		if l.step.Kind == dockerfile.Add && each.stamp.Kind == fileKind && mayBeUnpacked(r.files.onDisk(each.path)) {
			return nil, fmt.Errorf("the ADD on line %d unpacks %s", l.step.Line, each.path)
		}
	}
	return l.matches, nil
}

// destOfFile is where a COPY puts a source that is a file. That depends on whether its destination is a folder.
func (r *resolver) destOfFile(ctx context.Context, index int, name string) (string, error) {
	step := r.levels[index].step
	dest, err := r.seenAt(ctx, index, step.Dest)
	if err != nil {
		return "", err
	}
	if dest.isFolder() {
		return path.Join(step.Dest, path.Base(name)), nil
	}
	// If the layer lacks the destination, BuildKit may have followed a link there.
	own, err := r.base.lookUp(ctx, r.levels[index].position, step.Dest)
	if err == nil && (own.What != aFile || len(step.Sources) > 1 || step.Sources[0].HasWildcard()) {
		err = fmt.Errorf("%s is copied on line %d to a place that only a build can tell", name, step.Line)
	}
	return step.Dest, err
}

// providerIn returns the path of the context that a COPY now puts at a path of the image. Its kind is absent if none.
func (r *resolver) providerIn(ctx context.Context, index int, name string) (node, error) {
	current := r.levels[index]
	if !IsWithin(current.step.Dest, name) {
		return node{}, nil
	}
	rest := strings.TrimPrefix(strings.TrimPrefix(name, current.step.Dest), "/")
	matches, err := r.matchesOf(current)
	if err != nil {
		return node{}, err
	}
	for _, match := range slices.Backward(matches) {
		var found node
		switch {
		case match.stamp.isFolder() && rest != "":
			found, err = r.files.find(path.Join(match.path, rest))
		case !match.stamp.isFolder() && (rest == "" || rest == path.Base(match.path)):
			var dest string
			dest, err = r.destOfFile(ctx, index, match.path)
			if dest == name {
				found = match
			}
		}
		if err != nil || found.stamp.Kind != absentKind {
			return found, err
		}
	}
	return node{}, nil
}
