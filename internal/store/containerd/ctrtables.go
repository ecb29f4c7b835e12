package containerd

import (
	"slices"
	"strings"

	"github.com/docker/go-units"
	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/store"
)

// This file reads the tables that ctr prints, since it has no other format.

// parseSnapshots returns the committed chains of the table KEY PARENT KIND. A layer that is being unpacked is Active.
func parseSnapshots(table string) store.Parents {
	parents := store.Parents{}
	for line := range strings.Lines(table) {
		fields := strings.Fields(line)
		if len(fields) > 1 && fields[len(fields)-1] == "Committed" {
			parent := strings.Join(fields[1:len(fields)-1], " ") // A bottom layer has none.
			parents[digest.Digest(fields[0])] = digest.Digest(parent)
		}
	}
	return parents
}

// parseBlobs reads the table DIGEST SIZE AGE LABELS.
func parseBlobs(table string) map[digest.Digest]labels {
	blobs := map[digest.Digest]labels{}
	for line := range strings.Lines(table) {
		fields := strings.Fields(line)
		if len(fields) > 1 {
			blobs[digest.Digest(fields[0])] = parseLabels(fields[len(fields)-1])
		}
	}
	return blobs
}

type imageRow struct {
	name      string
	target    digest.Digest
	size      int64
	platforms string
	labels    labels
}

// parseImageRows reads the table REF TYPE DIGEST SIZE PLATFORMS LABELS, in which a size is two words.
func parseImageRows(table string) []imageRow {
	var rows []imageRow
	for line := range strings.Lines(table) {
		fields := strings.Fields(line)
		if len(fields) < 7 {
			continue
		}
		size, _ := units.RAMInBytes(fields[3] + fields[4])
		rows = append(rows, imageRow{
			name:      fields[0],
			target:    digest.Digest(fields[2]),
			size:      max(size, 0), // A size that cannot be read counts as zero.
			platforms: fields[5],
			labels:    parseLabels(strings.Join(fields[6:], " ")),
		})
	}
	return rows
}

func parseLabels(list string) labels {
	parsed := labels{}
	for label := range strings.SplitSeq(list, ",") {
		key, value, isPair := strings.Cut(label, "=")
		if isPair {
			parsed[key] = value
		}
	}
	return parsed
}

func recordsOf(rows []imageRow, ours []string, configs map[digest.Digest]digest.Digest) []store.Record {
	var records []store.Record
	for _, row := range rows {
		record := recordOf(row.name, row.labels)
		record.ID, record.Manifest = configs[row.target], row.target
		record.Size = row.size
		record.Platforms = row.platforms
		record.Ours = slices.Contains(ours, row.name)
		records = append(records, record)
	}
	return records
}
