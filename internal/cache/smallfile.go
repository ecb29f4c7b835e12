package cache

import (
	"errors"

	"github.com/devload/devload/internal/base/atomicfile"
)

// WriteFile writes a file into a folder of the usual place, or else of the spare one, and then trims that folder.
func WriteFile(folder, name string, data []byte, trimmer Trimmer) error {
	var failures []error
	for _, findPlace := range []func() (Place, error){Usual, Spare} {
		place, err := findPlace()
		if err == nil {
			err = atomicfile.Write(place.Join(folder, name), data, 0o600)
		}
		if err == nil {
			trimmer.Trim(place.Join(folder))
			return nil
		}
		failures = append(failures, WithoutDraft(err))
	}
	return errors.Join(failures...)
}
