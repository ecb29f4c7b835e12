package yamlfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strconv"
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
		separated, end = appendRequoted(separated, value), int(decoder.InputOffset())
	}
}

// appendRequoted writes the strings of valid JSON anew where YAML's parser would differ: it lacks
// the escapes for a slash and for halves of a character, and refuses or folds some characters.
func appendRequoted(to, value []byte) []byte {
	for {
		start := bytes.IndexByte(value, '"')
		if start < 0 {
			return append(to, value...)
		}
		end, plain := start+1, true
		for ; value[end] != '"'; end++ {
			plain = plain && value[end] != '\\' && value[end] <= '~'
			if value[end] == '\\' {
				end++
			}
		}
		var text string
		if plain || json.Unmarshal(value[start:end+1], &text) != nil {
			to = append(to, value[:end+1]...)
		} else {
			to = strconv.AppendQuote(append(to, value[:start]...), text)
		}
		value = value[end+1:]
	}
}
