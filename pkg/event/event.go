// Package event carries progress, notes, warnings and results from devload's work to whoever shows them.
//
// Listeners travel in the context, as in net/http/httptrace. So a client deep in a call can report
// a delay, and the packages between it and the command need no callbacks of their own.
package event

import "time"

// Event is one piece of news. Its Kind says which other fields are set. Listeners get it as it happens.
type Event struct {
	Kind  Kind
	Image string // It is empty if the event is not about one image.
	Node  string // It is empty if the event is not about one node.
	Pod   string
	Text  string
	Err   error

	// Once marks a warning or a note that every image and every round may repeat. Showing it once is enough.
	Once              bool
	Ref               string // The name by which a pod gets exactly this build of Image.
	Sent, Total       int64
	Files, Containers int
	Duration          time.Duration
	Workload          *Workload
	Round             *Round
	State             State
	Ports             []string // The addresses on this machine that lead to Image's pods.
}

// Kind says what an Event is about. More kinds may be added.
type Kind string

// The kinds of message. Text is the message.
const (
	Warning Kind = "warning"
	Note    Kind = "note"   // The user should hear of it, but nothing is wrong.
	Detail  Kind = "detail" // It helps only to find a fault, so the command shows it under -v.
	// Waiting says why the work is slow. If Duration is set, the work now pauses that long for a server,
	// which is not a stall. Text is empty for a pause that the user need not hear of.
	Waiting Kind = "waiting"
	PodNews Kind = "pod-news" // Text says why Pod is not ready.
	// Log is a line that Pod has written. Pod is POD/CONTAINER unless the line is from the pod's only container.
	Log Kind = "log"
)

// The kinds of progress.
const (
	// Progress says that Sent of Total bytes of Image have reached Node. If several images travel together,
	// Text lists them in place of Image.
	Progress Kind = "progress"
	Step     Kind = "step"   // The step that Text names has ended, after Duration.
	Prompt   Kind = "prompt" // sudo or ssh may now ask on the terminal, until Node's next Step.

	TaskStarted Kind = "task-started" // Text names a task that is awaited and has no progress to show.
	TaskEnded   Kind = "task-ended"

	// BuildStarted announces a builder's output. Image is "hooks" for the commands that surround all builds.
	BuildStarted Kind = "build-started"
	BuildOutput  Kind = "build-output" // Text is one line, without its newline.
	BuildEnded   Kind = "build-ended"  // Err is set if the builder has failed.
)

// The kinds of result.
const (
	Built      Kind = "built"       // Image was built as Ref, in Duration.
	Loaded     Kind = "loaded"      // Pods can start from Image, as Ref. That took Sent bytes and Duration.
	PassedOver Kind = "passed-over" // A manifest names Image, which is not loaded. Text says why.
	Ready      Kind = "ready"       // Workload runs the images that were loaded.
)

// The kinds that only `devload dev` emits.
const (
	// Status says that Image, or [Deploy], is now in a State. Text may say what it waits for or why it has failed.
	Status Kind = "status"
	Synced Kind = "synced" // Containers have got Files of Image, Duration after the save.
	// RoundEnded sums up Image's Round, Duration after the save. Its State is queued if newer files were waiting.
	// Err is set if the rollout has failed. A round that a newer one replaces has no such event.
	RoundEnded Kind = "round-ended"
	Deployed   Kind = "deployed" // The project's deploy command has succeeded, after Duration.
	Failed     Kind = "failed"   // Err is a failure that the loop survives.
	Watching   Kind = "watching" // It follows a failure that only the user can mend.
)

// These stand in an event's Image for a project's commands.
const (
	Hooks  = "hooks"  // The commands that surround builds.
	Deploy = "deploy" // The command that applies the manifests.
)

// State is how far an image has come from the files on disk to its pods.
type State string

// The states.
const (
	StateQueued   State = "queued"
	StateBuilding State = "building"
	StateLoading  State = "loading"
	StateStarting State = "starting"
	StateReady    State = "ready"  // Its pods run the newest files.
	StateFailed   State = "failed" // It stays so until a save, or until the cause passes.
	// StateIdle is for an image that is up to date, and that no pod runs: a base, or one that has no workload yet.
	StateIdle    State = "idle"
	StateRemoved State = "removed" // The project no longer has it.
)

// Workload is how one workload fared in a rollout.
type Workload struct {
	Name    string `json:"workload"`
	Changed bool   `json:"changed"`
	Ready   bool   `json:"ready"`
	// Running counts the pods that are ready and run the image, of the Replicas that the workload should have.
	Running  int `json:"running"`
	Replicas int `json:"replicas"`
	// Note says why a workload that is Ready has no pods, or has some that run an older image.
	Note string `json:"note,omitempty"`

	Took time.Duration `json:"-"` // How long its pods took to become ready.
}

// Round is what `devload dev` did about one save.
type Round struct {
	Images               []string
	Build, Load, Rollout time.Duration
	Workloads            []Workload
}
