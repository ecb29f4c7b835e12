package patchbuild

import (
	"fmt"
	"path"
	"slices"

	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/pkg/build/dockerfile"
)

// plan sorts a Dockerfile's uses of its context into those that a patch build can repeat, and all others.
type plan struct {
	reading *dockerfile.Reading
	// tail is the COPY and ADD instructions of the image itself that come after its last RUN.
	tail []step
	// readers are all other uses of the context.
	readers []reader
	// sources cover all that the build can read of the context.
	sources dockerfile.Sources
}

// step is one COPY or ADD. It keeps its Sources only if it is a plain one, from the context to a known place.
type step struct {
	dockerfile.Step
	// workdirs are the folders of the WORKDIR instructions that follow. A WORKDIR makes its folder if that is missing.
	workdirs []string
}

// reader is a use of the context whose result only a build can find.
type reader struct {
	sources dockerfile.Sources
	what    string // It continues a sentence that starts with a file's name.
	// isStage is true if the files are only copied into a stage that another one reads.
	isStage bool
}

// readPlan calls inEngine for each image that the build reads, so that the caller can notice when one changes.
func readPlan(text []byte, build engine.Build, inEngine func(string) (engine.Image, error)) (plan, error) {
	options := dockerfile.OptionsOf(build)
	options.Inspect = inEngine
	reading := dockerfile.Read(text, options)
	if reading.Incomplete != nil {
		return plan{}, reading.Incomplete
	}
	p := plan{reading: reading, sources: reading.Sources()}
	tails := map[*dockerfile.Stage][]step{}
	for _, stage := range reading.Stages {
		p.tail = slices.Clone(tails[stage.Base.Stage])
		for _, each := range stage.Steps {
			if each.FetchesUnpinned {
				return plan{}, fmt.Errorf("the ADD on line %d fetches a URL, and has no --checksum", each.Line)
			}
			p.add(each)
			for _, from := range each.From {
				what := fmt.Sprintf("is copied into stage %s, which line %d reads", from.Name, each.Line)
				for _, copied := range tails[from.Stage] {
					p.readers = append(p.readers, reader{sources: copied.Sources, what: what, isStage: true})
				}
			}
		}
		tails[stage] = p.tail
	}
	return p, nil // The target is the last of the stages, so its tail remains.
}

const toUnknownPlace = "is copied on line %d to a place that depends on the base image"

// add takes the next step of a stage.
func (p *plan) add(next dockerfile.Step) {
	var obstacle string
	switch {
	case next.Kind == dockerfile.Workdir:
		p.addWorkdir(next.Dest)
		return
	case next.Kind == dockerfile.Run:
		p.addReaders(p.tail, "is copied before the RUN on line %d", next.Line)
		p.addReader(next.Sources, "is mounted by the RUN on line %d", next.Line)
		p.tail = nil
		return
	case next.IsGuess:
		obstacle = "may be copied on line %d, which only the build can tell"
	case next.HasExtras:
		obstacle = "is copied on line %d with --parents, with --exclude, or beside a here-document or a URL"
	case next.Dest == "":
		obstacle = toUnknownPlace
	}
	if obstacle != "" {
		p.addReader(next.Sources, obstacle, next.Line)
	}
	if obstacle != "" || len(next.Sources) == 0 {
		next = dockerfile.Step{Kind: next.Kind, Line: next.Line}
	}
	p.tail = append(p.tail, step{Step: next})
}

// addWorkdir takes an empty folder if only the build can find it.
func (p *plan) addWorkdir(folder string) {
	// A relative destination starts at the base's working folder, which the image's config shows only if no WORKDIR
	// has replaced it.
	for i, each := range p.tail {
		if !path.IsAbs(each.Dest) {
			p.addReader(each.Sources, toUnknownPlace, each.Line)
			p.tail[i].Sources = nil
		}
	}
	if len(p.tail) > 0 && folder != "" {
		last := &p.tail[len(p.tail)-1]
		last.workdirs = append(slices.Clone(last.workdirs), folder)
	}
}

func (p *plan) addReaders(steps []step, format string, values ...any) {
	for _, each := range steps {
		p.addReader(each.Sources, format, values...)
	}
}

func (p *plan) addReader(sources dockerfile.Sources, format string, values ...any) {
	if len(sources) > 0 {
		p.readers = append(p.readers, reader{sources: sources, what: fmt.Sprintf(format, values...)})
	}
}

// readerOf returns the first reader of that kind which can see a path, or nil.
func (p *plan) readerOf(name string, isStage bool) *reader {
	at := slices.IndexFunc(p.readers, func(r reader) bool { return r.isStage == isStage && r.sources.Covers(name) })
	if at < 0 {
		return nil
	}
	return &p.readers[at]
}

// checkReaders refuses a change that a reader can have seen. An edit may pass through a stage by COPY alone.
func (p *plan) checkReaders(changes []change) error {
	for _, each := range changes {
		if seen := p.readerOf(each.path, false); seen != nil {
			return fmt.Errorf("%s %s", each.path, seen.what)
		}
		if seen := p.readerOf(each.path, true); seen != nil {
			if _, isOnlyCopied := p.reading.Routes(each.path); !isOnlyCopied || !each.isPlainEdit() {
				return fmt.Errorf("%s %s", each.path, seen.what)
			}
		}
		if each.now.Kind == linkKind && p.sources.FollowsLink(each.path) {
			return fmt.Errorf("%s is a link that the build follows", each.path)
		}
	}
	return nil
}
