package guard

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"consoled/ai/guard/risk"
	"consoled/ports"
	"consoled/ports/text"
)

// State is where a proposal is in its life:
//
//	staged ⇄ shown → running → done | failed
//
// A policy takes it straight from staged to running. Until it ends, it can be cancelled,
// and until it runs, it can expire.
type State string

// The states.
const (
	Staged    State = "staged"
	Shown     State = "shown"
	Running   State = "running"
	Done      State = "done"
	Failed    State = "failed"
	Cancelled State = "cancelled"
	Expired   State = "expired"
)

// Pending reports whether the proposal waits for a person.
func (s State) Pending() bool { return s == Staged || s == Shown }

// Ended reports whether nothing more will happen.
func (s State) Ended() bool { return !s.Pending() && s != Running }

// A Draft is what a proposer asks for.
type Draft struct {
	Steps    []Step
	Source   string // what wrote the steps, such as an engine; "" for the proposer
	Hostname string // of the device that they were written for, if known
	Platform string // as a person gave it
	Policy   Policy
	Chosen   bool // the proposer picked these steps to run, which is approval enough for safe ones
}

// A Proposal is an ordered group of exact lines for one port, at one moment of its life.
type Proposal struct {
	ID       string    `json:"id"`
	Port     string    `json:"port"`
	Hostname string    `json:"hostname"`
	Prompt   string    `json:"prompt"` // when it was staged
	Proposer string    `json:"proposer"`
	Source   string    `json:"source,omitempty"`
	Time     time.Time `json:"time"`
	State    State     `json:"state"`
	Steps    []Step    `json:"steps"`
	Approver string    `json:"approver,omitempty"`
	Error    string    `json:"error,omitempty"`    // why it ended other than done
	Question string    `json:"question,omitempty"` // what the device asked, if the run stopped for a person to answer
}

// Risk is that of the worst step.
func (p Proposal) Risk() (worst risk.Level) {
	for _, step := range p.Steps {
		worst = max(worst, step.Level)
	}
	return worst
}

// Err is nil unless the proposal ended other than done.
func (p Proposal) Err() error {
	if p.Error == "" {
		return nil
	}
	sent := len(slices.DeleteFunc(slices.Clone(p.Steps), func(s Step) bool { return !s.Sent }))
	if p.Question != "" {
		return fmt.Errorf("proposal %s stopped, with %d of %d lines sent: the device asks %q. "+
			"Only a person answers that, at the console of %s, where Enter alone may mean yes", p.ID, sent, len(p.Steps), p.Question, p.Port)
	}
	return fmt.Errorf("proposal %s %s, with %d of %d lines sent: %s", p.ID, p.State, sent, len(p.Steps), p.Error)
}

// A Showing is a proposal as one person is shown it, with their code.
type Showing struct {
	Proposal
	PromptNow string    `json:"prompt_now"`
	Code      string    `json:"code"`
	Expires   time.Time `json:"expires"`
	// Word is ConfirmWord where that must follow the code.
	Word string `json:"word,omitempty"`
}

// Lines is the whole of what a person approves, safe to print. confirm is how they do so at their door.
func (s Showing) Lines(confirm string) []string {
	by := s.Proposer
	if s.Source != "" {
		by += ", from " + s.Source
	}
	prompt := "at the prompt " + s.PromptNow
	if s.PromptNow == "" {
		prompt = "at no prompt"
	}
	if s.Prompt != "" && s.Prompt != s.PromptNow {
		prompt += ", but staged at " + s.Prompt
	}
	lines := []string{
		text.Safe(fmt.Sprintf("Proposal %s by %s", s.ID, by)),
		text.Safe(fmt.Sprintf("for port %s, host %s, %s", s.Port, cmp.Or(s.Hostname, "unknown"), prompt)),
	}
	lines = append(lines, Lines(s.Steps)...)
	if confirm += " " + s.Code; s.Word != "" {
		confirm += " " + s.Word
	}
	return append(lines, fmt.Sprintf("To send it once, within %.0f s: %s", time.Until(s.Expires).Seconds(), confirm))
}

// An entry is a proposal in the guard's keeping. The guard's mutex guards all that changes.
type entry struct {
	Proposal
	port     *ports.Port
	proposer Party
	platform string
	grants   map[string]*grant // by user
	misses   int               // wrong codes
	expiry   *time.Timer
	stop     context.CancelCauseFunc // set once it runs
	changed  chan struct{}           // closed and replaced at each change
}

func (e *entry) snapshot() Proposal {
	p := e.Proposal
	p.Port, p.Steps = e.port.Name(), slices.Clone(p.Steps)
	return p
}

// A grant is one person's code, and what they saw when they were given it.
type grant struct {
	code    string
	expires time.Time // monotonic, so that a clock step cannot extend it
	epoch   uint64
	prompt  string
	steps   []Step
}

// void says why the code no longer holds, or is "".
func (g *grant) void(now ports.Info) string {
	switch {
	case !time.Now().Before(g.expires):
		return "it has expired"
	case now.Epoch != g.epoch:
		return "something was sent to the port, or it was unplugged or paused, since you were shown it"
	case now.Prompt != g.prompt:
		return "the device's prompt has changed since you were shown it"
	}
	return ""
}
