package image

import "fmt"

// An archive of a hundred images for ten platforms each has about 2,000 documents, of 15 MiB in all.
const (
	maxDocuments     = 16 << 10
	maxDocumentsSize = 64 << 20
)

// quota limits the total of one source's indexes, manifests and configs.
// Each has its own limit too, but a small archive can list the same large document a million times.
type quota struct{ documents, size int64 }

func (q *quota) spend(size int64) error {
	q.documents++
	q.size += min(max(size, 0), maxDocumentSize) // A size outside this range is refused when the document is read.
	switch {
	case q.documents > maxDocuments:
		return fmt.Errorf("it lists more than %d indexes, manifests and configs", maxDocuments)
	case q.size > maxDocumentsSize:
		return fmt.Errorf("it lists more than %d MiB of indexes, manifests and configs", maxDocumentsSize>>20)
	}
	return nil
}
