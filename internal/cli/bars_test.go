package cli

import (
	"strings"
	"testing"

	"github.com/vbauerster/mpb/v8"

	"github.com/devload/devload/pkg/event"
)

func TestEachImageHasItsOwnBarOnANode(t *testing.T) {
	var screen strings.Builder
	b := &bars{
		Progress:  mpb.New(mpb.WithOutput(&screen), mpb.WithAutoRefresh()),
		transfers: map[transfer]*mpb.Bar{},
	}
	b.showTransfer(event.Event{Image: api, Node: "a", Sent: 1000, Total: 2000})
	b.showTransfer(event.Event{Text: "db:1, mq:2", Node: "a", Sent: 3000, Total: 3000})
	for _, bar := range b.all {
		bar.Abort(false)
	}
	b.Wait()
	for _, want := range []string{"api:dev to a", "1.0 kB of 2.0 kB", "db:1, mq:2 to a", "3.0 kB, unpacking"} {
		if !strings.Contains(oneLine(screen.String()), want) {
			t.Errorf("the bars lack %q:\n%s", want, &screen)
		}
	}
}
