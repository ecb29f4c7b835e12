package image

import "fmt"

// An archive of a hundred images for ten platforms each has about 2,000 documents and 15 MiB of them.
const (
	maxDocuments     = 16 << 10
	maxDocumentsSize = 64 << 20
)

// quota bounds the documents of one source together. Each is bounded by itself,
// but a small archive can list the same large one a million times.
type quota struct{ documents, size int64 }

func (q *quota) spend(size int64) error {
	q.documents++
	q.size += min(max(size, 0), maxDocumentSize) // Reading it refuses any other size.
	switch {
	case q.documents > maxDocuments:
		return fmt.Errorf("it lists more than %d indexes, manifests and configs", maxDocuments)
	case q.size > maxDocumentsSize:
		return fmt.Errorf("it lists more than %d MiB of indexes, manifests and configs", maxDocumentsSize>>20)
	}
	return nil
}
