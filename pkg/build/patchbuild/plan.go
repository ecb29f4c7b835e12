package patchbuild

import (
	"fmt"
	"slices"
)

// plan is what a Dockerfile does with the files of its context.
type plan struct {
	// tail is the COPY and ADD instructions of the image itself that come after its last RUN.
	tail []step
	// readers are all other uses of the context.
	readers []reader
}

// step is one COPY or ADD.
type step struct {
	line int
	// sources are set only for a plain COPY from the context, which is the kind that can be patched.
	sources []source
	// dest is absolute, unless it starts at the working folder of a base image that only the build could read.
	dest    string
	written string // The sources and the destination, as the image's history has them.
	chown   string
	chmod   string
	// workdirs are those of the WORKDIR instructions that follow, which make a folder that is missing.
	workdirs []string
}

// reader is a use of the context whose result only a build can tell.
type reader struct {
	source source
	what   string // It continues a sentence that a file's name starts.
}

// sources are all that the build can read of the context.
func (p plan) sources() (all []source) {
	for _, each := range p.tail {
		all = append(all, each.sources...)
	}
	for _, each := range p.readers {
		all = append(all, each.source)
	}
	return all
}

// checkReaders refuses a change that a reader can have seen.
func (p plan) checkReaders(changes []change) error {
	for _, each := range changes {
		parts := partsOf(each.path)
		at := slices.IndexFunc(p.readers, func(r reader) bool { return r.source.covers(parts) })
		if at >= 0 {
			return fmt.Errorf("%s %s", each.path, p.readers[at].what)
		}
		if each.now.kind == linkKind && p.follows(parts) {
			return fmt.Errorf("%s is a link that the build follows", each.path)
		}
	}
	return nil
}

// follows reports whether the build would follow a link at this path. It copies the links within a source as they are.
func (p plan) follows(parts []string) bool {
	return slices.ContainsFunc(p.sources(), func(s source) bool { return len(parts) <= len(s) && s.touches(parts) })
}
