// Package workspace owns what the observer's pane does: its input line, its notes, when it asks
// by itself, and the way from a plan to the guard. It draws nothing.
package workspace

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"strings"
	"time"

	"consoled/ai"
	"consoled/ai/guard"
	"consoled/internal/event"
	"consoled/ports"
	"consoled/ports/text"
)

// A Kind says what an Entry is, and so how to draw it.
type Kind string

// The kinds. Answer, Question and Output are a model's or a device's words, and must be drawn so
// that they cannot pass for any of the others.
const (
	Input    Kind = "input"   // the user's own line
	Info     Kind = "info"    // from consoled
	Note     Kind = "note"    // an event, and what it usually means
	Warning  Kind = "warning" // a serious event, or something to attend to
	Error    Kind = "error"
	Answer   Kind = "answer"
	Question Kind = "question"
	Plan     Kind = "plan"   // steps that have not been staged
	Group    Kind = "group"  // a proposal, whole, with its code
	Sent     Kind = "sent"   // a line that the guard sent
	Output   Kind = "output" // what the device printed for it
	Clear    Kind = "clear"  // empty the pane
)

// An Entry is one thing for the pane to show.
type Entry struct {
	Kind Kind
	// Text is safe to print, and may have several lines. It is whole, also for a Plan or a Group.
	Text string
	// Continues joins Text to the last Answer, with no line break.
	Continues bool
	// Steps are those of a Plan or a Group, for colouring the lines that Step.Lines gives them.
	Steps []guard.Step
}

// Status is what the status line shows.
type Status struct {
	Port, Hostname string // with several ports, their names and no host
	Recording      bool
	Engine         string
	Auto, Guarded  bool
	Policy         guard.Policy
	Busy           string // "thinking", "waiting for the code", "sending" or ""
}

// An Update is the status and, unless its Kind is empty, a new entry.
type Update struct {
	Status Status
	Entry  Entry
}

// Options bind a workspace to its user and ports.
type Options struct {
	Observer *ai.Observer
	Guard    *guard.Guard
	Bus      *event.Bus
	Log      *slog.Logger
	Party    guard.Party
	Scope    ai.Scope
	Ports    []*ports.Port // those of Scope
}

const (
	// maxQueued is how many input lines may wait, which is more than a pasted group has.
	maxQueued = 4 * guard.MaxLines
	// glanceEvery spaces looks at the ports while a rack is busy.
	glanceEvery = 200 * time.Millisecond
)

// A Workspace is one open pane. One goroutine, in run, owns all of its state.
type Workspace struct {
	options Options
	ctx     context.Context
	close   context.CancelFunc
	input   chan string
	posted  chan func()
	updates chan Update

	scope    ai.Scope
	status   Status
	reported Status
	engine   ai.Engine
	notice   *notice
	request  *request
	cadence  cadence
	fresh    []event.Event // since the last plan ran
	plan     guard.Draft   // the engine's latest; Sent marks the steps that have run
	proposal *proposal
	rounds   int // plans run unasked since the user's last line
}

// Open starts a workspace, which lasts until Close, :quit or the end of ctx.
func Open(ctx context.Context, options Options) *Workspace {
	w := &Workspace{options: options, input: make(chan string, maxQueued), posted: make(chan func()), updates: make(chan Update, maxQueued)}
	w.ctx, w.close = context.WithCancel(ctx)
	w.scope, w.status = options.Scope, Status{Auto: !options.Scope.Global, Policy: guard.Strict}
	go w.run()
	return w
}

// Updates must be read until it is closed, which is how a workspace says that it has ended.
func (w *Workspace) Updates() <-chan Update { return w.updates }

// Enter takes one input line. It never waits, and reports false if too many lines do.
func (w *Workspace) Enter(line string) bool {
	select {
	case w.input <- line:
		return true
	default:
		return false
	}
}

// Close ends the workspace and its request. A proposal stays in the inbox, or runs on.
func (w *Workspace) Close() { w.close() }

func (w *Workspace) run() {
	defer close(w.updates)
	defer w.close()
	defer w.contain()
	events, stopEvents := w.options.Bus.Events.Subscribe(256)
	defer stopEvents()
	traffic, stopTraffic := w.options.Bus.Traffic.Subscribe(1)
	defer stopTraffic()
	changed, stopChanged := w.options.Bus.Changed.Subscribe(1)
	defer stopChanged()

	w.greet()
	var resting <-chan time.Time
	for w.ctx.Err() == nil {
		traffic, changed := traffic, changed
		if resting != nil {
			traffic, changed = nil, nil
		}
		select {
		case <-w.ctx.Done():
		case line := <-w.input:
			w.enter(line)
		case act := <-w.posted:
			act()
		case e := <-events:
			w.note(e)
		case <-w.proposal.changes():
			w.follow()
		case <-w.cadence.due:
			w.analyseIfDue()
		case <-resting:
			resting = nil
		case <-traffic:
			resting = time.After(glanceEvery)
			w.glance()
		case <-changed:
			resting = time.After(glanceEvery)
			w.glance()
		}
		w.emit(Entry{})
	}
}

// contain lets a panic end this workspace alone.
func (w *Workspace) contain() {
	if cause := recover(); cause != nil {
		w.options.Log.Error("workspace failed", "cause", cause, "stack", string(debug.Stack()))
		w.close()
	}
}

// port is the port that commands would go to, or nil where there are several.
func (w *Workspace) port() *ports.Port {
	if len(w.options.Ports) != 1 {
		return nil
	}
	return w.options.Ports[0]
}

// glance brings the status up to date with the ports, the user's rights and the config file.
// It reports false, and ends the workspace, if the user has lost a port.
func (w *Workspace) glance() bool {
	var names []string
	var received uint64
	paused := false
	w.status.Recording = true
	for _, port := range w.options.Ports {
		info, powers := port.Info(), w.options.Party.Powers(port)
		if !powers.Read {
			w.say(Error, "You may no longer use %s.", info.Name)
			w.close()
			return false
		}
		names, received, paused = append(names, info.Name), received+info.Received, paused || info.Paused
		w.status.Recording = w.status.Recording && info.Recording
		w.status.Guarded = w.status.Guarded && powers.Approve
		if w.port() != nil {
			w.status.Hostname = text.SafeLines(info.Hostname)
		}
		if w.status.Policy == guard.Auto && !powers.Auto {
			w.status.Policy = guard.Strict
		}
	}
	w.status.Port = strings.Join(names, ",")

	engine, err := w.options.Observer.Engine(w.scope)
	if w.engine, w.status.Engine = engine, engine.Name; err != nil {
		w.status.Engine = cmp.Or(w.scope.Model, "model") + " (unavailable)"
	}
	if w.request.isRemote() && (paused || engine.Closed != "") {
		w.abandon()
		w.say(Error, "The request is cancelled: nothing goes to a model while a port is paused or closed to them.")
	}
	if paused && w.status.Auto {
		w.status.Auto = false
		w.say(Warning, "Recording is paused, so automatic analysis is off until :auto on.")
	}
	w.cadence.saw(received, time.Now())
	w.schedule()
	return true
}

func (w *Workspace) say(kind Kind, format string, args ...any) {
	w.emit(Entry{Kind: kind, Text: text.SafeLines(fmt.Sprintf(format, args...))})
}

// emit sends an entry. An empty one goes only if the status has changed.
func (w *Workspace) emit(entry Entry) {
	switch {
	case w.proposal != nil && w.proposal.running:
		w.status.Busy = "sending"
	case w.request != nil:
		w.status.Busy = "thinking"
	case w.proposal != nil:
		w.status.Busy = "waiting for the code"
	default:
		w.status.Busy = ""
	}
	if entry.Kind == "" && w.status == w.reported {
		return
	}
	if w.reported = w.status; entry.Kind != "" && w.request != nil {
		w.request.flowing = false
	}
	select {
	case w.updates <- Update{w.status, entry}:
	case <-w.ctx.Done():
	}
}
