// Package guard owns the only way from a model or an agent to a line: proposals, the codes and
// policies that approve them, and the sending of what was approved.
package guard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"consoled/ai/guard/risk"
	"consoled/internal/audit"
	"consoled/internal/event"
	"consoled/ports"
	"consoled/ports/dialect"
	"consoled/ports/drive"
	"consoled/ports/redact"
	"consoled/ports/text"
)

const (
	// MaxLines is the size of the largest group.
	MaxLines = 32
	// MaxPending is how many of one user's proposals may wait at a time.
	MaxPending = 32
	// Life is how long a proposal waits for a person.
	Life = 30 * time.Minute
	// maxEnded is how many ended proposals are kept for those who follow them.
	maxEnded = 32
)

// Powers are what someone may do on a port.
type Powers struct{ Read, SeeSecrets, Propose, Approve, Auto bool }

// A Party is someone at a door. The guard may ask for their powers after they have gone.
type Party interface {
	Who() event.Actor
	Powers(*ports.Port) Powers
}

// Options are what a Guard works with.
type Options struct {
	Dialects *dialect.Set
	Redact   *redact.Rules
	Audit    *audit.Trail
	Bus      *event.Bus
}

// A Guard keeps the proposals, in memory alone: none survives a restart.
type Guard struct {
	options Options
	runs    sync.WaitGroup

	mu      sync.Mutex // taken before any port's
	entries []*entry   // oldest first
	closed  bool
}

// New returns a Guard with an empty inbox.
func New(options Options) *Guard { return &Guard{options: options} }

// Close cancels every proposal, and waits for those that were running.
func (g *Guard) Close() {
	g.mu.Lock()
	g.closed = true
	for _, e := range slices.Clone(g.entries) {
		g.cancelLocked(e, e.proposer.Who(), ports.ErrStopping)
	}
	g.mu.Unlock()
	g.runs.Wait()
}

// Forget drops a port's ended proposals, which hold its output.
func (g *Guard) Forget(port *ports.Port) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.entries = slices.DeleteFunc(g.entries, func(e *entry) bool { return e.port == port && e.State.Ended() })
}

// Stage puts a draft in the inbox or, if no step of it needs a code, starts sending it.
func (g *Guard) Stage(by Party, port *ports.Port, draft Draft) (Proposal, error) {
	info, powers := port.Info(), by.Powers(port)
	steps, refusal := g.review(info, draft.Platform, draft.Steps)
	g.mu.Lock()
	defer g.mu.Unlock()
	e := &entry{port: port, proposer: by, platform: draft.Platform, grants: map[string]*grant{}, changed: make(chan struct{})}
	e.Proposal = Proposal{
		ID: g.freeIDLocked(), Hostname: cmp.Or(draft.Hostname, info.Hostname), Prompt: info.Prompt,
		Proposer: by.Who().User, Source: draft.Source, Time: time.Now(), State: Staged, Steps: steps,
	}
	err := cmp.Or(g.admitLocked(e, info), refusal)
	if draft.Policy == Auto && !powers.Auto {
		draft.Policy = Balanced
	}
	var run *run
	switch a := (approval{by: by, epoch: info.Epoch, steps: e.Steps}); {
	case err != nil:
	case draft.Chosen && powers.Approve && e.Risk() == risk.Safe:
		run, err = g.prepare(e, a)
	case draft.Policy.Covers(e.Steps) == len(e.Steps):
		a.policy = draft.Policy
		run, err = g.prepare(e, a)
	}
	if err != nil {
		g.options.Audit.Record(by.Who(), "refuse", info.Name, g.options.Redact.Text(err.Error()))
		return Proposal{}, err
	}

	g.entries = append(g.entries, e)
	g.record(by.Who(), "propose", e, fmt.Sprintf("written by %s, %s at worst, lines: %d", cmp.Or(e.Source, e.Proposer), e.Risk(), len(e.Steps)))
	e.expiry = time.AfterFunc(Life, func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		if e.State.Pending() {
			g.endLocked(e, by.Who(), Expired, fmt.Errorf("nobody approved it within %.0f minutes", Life.Minutes()))
		}
	})
	if run != nil {
		g.startLocked(run)
	} else {
		g.options.Bus.Approvals.Publish(event.Approval{ID: e.ID, Port: info.Name, Proposer: e.Proposer, Steps: len(e.Steps)})
		g.changedLocked(e)
	}
	return e.snapshot(), nil
}

// admitLocked says why a new entry cannot be staged, whatever its steps.
func (g *Guard) admitLocked(e *entry, info ports.Info) error {
	waiting := 0
	for _, other := range g.entries {
		if other.State.Pending() && other.Proposer == e.Proposer {
			waiting++
		}
	}
	switch {
	case g.closed:
		return ports.ErrStopping
	case waiting >= MaxPending:
		return fmt.Errorf("%s has %d proposals waiting, which is the limit: cancel some", e.Proposer, MaxPending)
	}
	return cmp.Or(e.outdated(info), unavailable(info))
}

// review rates a group, or refuses it. Long lines take time, so the caller must not hold the mutex.
func (g *Guard) review(info ports.Info, platform string, steps []Step) ([]Step, error) {
	if len(steps) == 0 || len(steps) > MaxLines {
		return nil, fmt.Errorf("a group has 1 to %d lines, not %d", MaxLines, len(steps))
	}
	steps = Review(g.options.Dialects, g.options.Redact, info.Status, platform, steps)
	for i, step := range steps {
		if obstacle := step.Obstacle(); obstacle != "" {
			return nil, fmt.Errorf("refused: line %d %s", i+1, obstacle) // a quotation would hide a secret from redaction
		}
	}
	return steps, nil
}

// outdated says why a proposal can never run.
func (e *entry) outdated(now ports.Info) error {
	switch {
	case !e.proposer.Powers(e.port).Propose:
		return fmt.Errorf("%s may not propose commands for %s", e.Proposer, now.Name)
	case e.Hostname != "" && e.Hostname != now.Hostname:
		return fmt.Errorf("it was meant for %q, and the device on %s is now %q", e.Hostname, now.Name, now.Hostname)
	}
	return nil
}

// unavailable says why nothing can be sent to a port just now.
func unavailable(now ports.Info) error {
	switch {
	case !now.Connected:
		return fmt.Errorf("%s is unplugged", now.Name)
	case now.Paused:
		return fmt.Errorf("recording is paused on %s, and the guard sends nothing unrecorded: resume it first", now.Name)
	}
	return nil
}

// freeIDLocked picks at random, so that an ID from before a restart is unlikely to mean another proposal.
func (g *Guard) freeIDLocked() string {
	for {
		id := strconv.Itoa(10_000 + rand.IntN(90_000))
		if !slices.ContainsFunc(g.entries, func(e *entry) bool { return e.ID == id }) {
			return id
		}
	}
}

// visibleTo compares roles too, so that an agent which uses a person's login sees none of theirs.
func (e *entry) visibleTo(party Party) bool {
	powers, who, owner := party.Powers(e.port), party.Who(), e.proposer.Who()
	return powers.Approve || powers.Read && who.User == owner.User && who.Role == owner.Role
}

func (g *Guard) findLocked(party Party, id string) (*entry, error) {
	for _, e := range g.entries {
		if e.ID == id && e.visibleTo(party) {
			return e, nil
		}
	}
	return nil, fmt.Errorf("there is no proposal %.20q; `approvals` lists those that wait", id)
}

// look finds an entry and its state, for work that is too slow to do under the mutex.
func (g *Guard) look(party Party, id string) (*entry, Proposal, <-chan struct{}, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	e, err := g.findLocked(party, id)
	if err != nil {
		return nil, Proposal{}, nil, err
	}
	return e, e.snapshot(), e.changed, nil
}

// Inbox lists the pending proposals that party may approve or has made, oldest first.
func (g *Guard) Inbox(party Party) []Proposal {
	g.mu.Lock()
	defer g.mu.Unlock()
	inbox := []Proposal{}
	for _, e := range g.entries {
		if e.State.Pending() && e.visibleTo(party) {
			inbox = append(inbox, e.snapshot())
		}
	}
	return inbox
}

// Waiting counts every pending proposal.
func (g *Guard) Waiting() (n int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, e := range g.entries {
		if e.State.Pending() {
			n++
		}
	}
	return n
}

// Follow returns a proposal as party may see it now, and a channel that closes at its next change.
func (g *Guard) Follow(party Party, id string) (Proposal, <-chan struct{}, error) {
	e, proposal, changed, err := g.look(party, id)
	if err != nil {
		return Proposal{}, nil, err
	}
	if !party.Powers(e.port).SeeSecrets {
		// Not the commands: they are the party's own, and their placeholders would confirm a guess.
		proposal.Error, proposal.Question = g.options.Redact.Text(proposal.Error), g.options.Redact.Text(proposal.Question)
		for i, step := range proposal.Steps {
			// Some secrets are known only by the command that printed them, and others only at the start of a text.
			echoed := g.options.Redact.Text(step.Command + "\n" + g.options.Redact.Text(step.Output))
			_, proposal.Steps[i].Output, _ = strings.Cut(echoed, "\n")
		}
	}
	return proposal, changed, nil
}

// Wait returns a proposal once it has ended, or as it is when ctx is done.
func (g *Guard) Wait(ctx context.Context, party Party, id string) (Proposal, error) {
	for {
		proposal, changed, err := g.Follow(party, id)
		if err != nil || proposal.State.Ended() || ctx.Err() != nil {
			return proposal, err
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// Cancel drops a pending proposal, or stops a running one.
func (g *Guard) Cancel(party Party, id string) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	e, err := g.findLocked(party, id)
	if err != nil {
		return err
	}
	if e.State.Ended() {
		return fmt.Errorf("proposal %s has already ended: %s", id, e.State)
	}
	g.cancelLocked(e, party.Who(), cancellation(party.Who().User+" cancelled it"))
	return nil
}

// A cancellation is a person's reason for ending a proposal.
type cancellation string

func (c cancellation) Error() string { return string(c) }

func (g *Guard) cancelLocked(e *entry, by event.Actor, why error) {
	switch {
	case e.State == Running:
		e.stop(why)
	case e.State.Pending():
		g.endLocked(e, by, Cancelled, why)
	}
}

func (g *Guard) endLocked(e *entry, by event.Actor, state State, why error) {
	e.expiry.Stop()
	if e.State, e.grants = state, nil; why != nil {
		e.Error = text.Safe(why.Error())
	}
	if asked, ok := errors.AsType[*drive.QuestionError](why); ok {
		e.Question = text.Safe(asked.Text)
	}
	g.record(by, string(state), e, cmp.Or(e.Error, "every line was sent"))
	g.changedLocked(e)

	// The newest to end goes last, so that it outlasts the wait of whoever follows it.
	g.entries = append(slices.DeleteFunc(g.entries, func(other *entry) bool { return other == e }), e)
	ended := 0
	for i, other := range slices.Backward(g.entries) {
		if other.State.Ended() {
			if ended++; ended > maxEnded {
				g.entries = slices.Delete(g.entries, i, i+1)
				break
			}
		}
	}
}

func (g *Guard) changedLocked(e *entry) {
	close(e.changed)
	e.changed = make(chan struct{})
	g.options.Bus.Changed.Publish(struct{}{})
}

func (g *Guard) record(who event.Actor, action string, e *entry, detail string) {
	g.options.Audit.Record(who, action, e.port.Name(), fmt.Sprintf("proposal %s: %s", e.ID, g.options.Redact.Text(detail)))
}
