package dockerfile

import (
	"strings"
	"testing"
)

func TestWhereCopiesCarryAFile(t *testing.T) {
	const (
		staged = "FROM scratch AS a; COPY . /s; "
		last   = "FROM scratch; COPY --from=a "
	)
	// A question mark follows the places if more than a COPY may have touched the file.
	for text, want := range map[string]string{
		"FROM local; COPY src lib":                       "/home/lib/a.js",
		"FROM other; ADD src/*.js ./":                    ". a.js ?",
		"FROM scratch; COPY . /app; RUN chown -R 1 /app": "/app/src/a.js ?",
		"FROM scratch; COPY --parents src/*.js /app/":    "/app /app/a.js /app/src/a.js ?",
		"FROM scratch; COPY lib /app; RUN make":          "",

		staged + last + "/s /app":                                  "/app/src/a.js",
		staged + last + "/s/src /app; COPY --from=a s/lib /lib":    "/app/a.js",
		staged + last + "/s/src /s/lib /app/":                      "/app/a.js ?",
		staged + last + "/out /app":                                "",
		staged + "FROM a AS b; FROM scratch; COPY --from=b / /b":   "/b/s/src/a.js",
		staged + "COPY lib /lib; " + last + "/s /app":              "/app/src/a.js",
		staged + "COPY lib /s/src; " + last + "/s /app":            "/app/src/a.js ?",
		staged + "RUN make; " + last + "/s /app":                   "/app/src/a.js ?",
		staged + last + "/s /app; RUN make":                        "/app/src/a.js ?",
		staged + "FROM scratch; RUN --mount=from=a,target=/a make": "?",
		"FROM other AS a; COPY . .; " + last + "/home /app":        "?",
		"FROM scratch AS a; COPY src lib /s/; " + last + "/s /app": "/app/a.js ?",
	} {
		routes, isOnlyCopied := read(text, Options{}).Routes("src/a.js")
		var got []string
		for _, each := range routes {
			got = append(got, each.Path)
		}
		if !isOnlyCopied {
			got = append(got, "?")
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s gives %q, want %q", text, got, want)
		}
	}
}
