package krustlet

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/devload/devload/integration/lab/process"
)

// Record is what has happened to one pod so far.
type Record struct {
	Namespace, Name string

	Reasons []string // Each status.reason that it was given, in order.
	Err     error    // Its last failure, which krustlet would only log.
	Started bool     // Whether any module of it was run.
	Ended   bool
	Output  string
}

// Pods lists every pod that the node has seen, deleted ones too, oldest first.
func (n *Node) Pods() []Record {
	n.mu.Lock()
	defer n.mu.Unlock()
	records := make([]Record, len(n.pods))
	for i, run := range n.pods {
		records[i] = run.record
		records[i].Reasons = slices.Clone(run.record.Reasons)
	}
	return records
}

// Output waits up to 90 seconds for the newest pod of that name to end, and
// returns what it printed. A pod that printed nothing and failed is an error.
func (n *Node) Output(ctx context.Context, namespace, name string) (string, error) {
	var pod Record
	err := process.Retry(ctx, 90*time.Second, func() error {
		for _, record := range n.Pods() {
			if record.Namespace == namespace && record.Name == name {
				pod = record
			}
		}
		switch {
		case pod.Ended:
			return nil
		case pod.Err != nil:
			return fmt.Errorf("pod %s is stuck after the states %q: %w", name, pod.Reasons, pod.Err)
		}
		return fmt.Errorf("pod %s has not ended on node %s; its states: %q", name, n.Name, pod.Reasons)
	})
	if err == nil && pod.Output == "" {
		err = pod.Err
	}
	return pod.Output, err
}

func (r *podRun) note(change func(*Record)) {
	r.node.mu.Lock()
	defer r.node.mu.Unlock()
	change(&r.record)
}

// Write takes the modules' output.
func (r *podRun) Write(data []byte) (int, error) {
	r.note(func(record *Record) { record.Output += string(data) })
	return len(data), nil
}
