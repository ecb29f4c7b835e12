package yamlfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
)

// separateJSON makes YAML of JSON values in a row, as jq prints them. Lines keep
// their numbers where the values have lines of their own. Other text comes back as it is.
func separateJSON(data []byte) []byte {
	if trimmed := bytes.TrimLeft(data, "\ufeff \t\r\n"); !bytes.HasPrefix(trimmed, []byte("{")) {
		return data
	}
	plain := bytes.TrimPrefix(data, []byte("\ufeff"))
	var separated []byte
	for decoder, end := json.NewDecoder(bytes.NewReader(plain)), 0; ; {
		var value json.RawMessage
		if err := decoder.Decode(&value); errors.Is(err, io.EOF) {
			return separated
		} else if err != nil {
			return data
		}
		breaks := bytes.Count(plain[end:int(decoder.InputOffset())-len(value)], []byte("\n"))
		if end > 0 {
			breaks = max(breaks, 1)
		}
		separated = append(append(separated, bytes.Repeat([]byte("\n"), breaks)...), "--- "...)
		// YAML's parser lacks JSON's escape for a slash.
		value = bytes.ReplaceAll(bytes.ReplaceAll(value, []byte(`\\`), []byte(`\u005c`)), []byte(`\/`), []byte("/"))
		separated, end = append(separated, value...), int(decoder.InputOffset())
	}
}
