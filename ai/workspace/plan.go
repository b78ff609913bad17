package workspace

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"consoled/ai/guard"
	"consoled/ai/guard/risk"
)

// MaxRounds is how many plans run unasked before the user must say something.
const MaxRounds = 5

var errUnguarded = errors.New("guarded commands are off, so nothing was staged: turn them on with :config on")

// A proposal is the workspace's one group at the guard.
type proposal struct {
	id      string
	own     []guard.Step // the user's lines, if it is made of those
	next    []guard.Step // those that the user gave while it ran
	changed <-chan struct{}
	running bool
	shown   int // steps whose output is in the pane
}

func (p *proposal) changes() <-chan struct{} {
	if p == nil {
		return nil
	}
	return p.changed
}

// offer shows a plan, and starts as much of it as the policy covers.
func (w *Workspace) offer(p guard.Draft) {
	w.plan = p
	lines := append([]string{"Plan, from " + p.Source + ":"}, guard.Lines(p.Steps)...)
	covered := w.status.Policy.Covers(p.Steps)
	if covered < len(p.Steps) {
		// Half of a change would leave the rest to be approved at a prompt that does not say what it applies to.
		covered = min(covered, guard.Balanced.Covers(p.Steps))
	}
	switch {
	case w.port() == nil || !w.options.Party.Powers(w.port()).Approve:
		covered = 0
	case !w.status.Guarded:
		covered, lines = 0, append(lines, "Advice only. To run it: :config on, then :run N, :run safe or :run all.")
	case covered == 0 || w.proposal != nil:
		covered, lines = 0, append(lines, "To run it: :run N, :run safe or :run all.")
	case w.rounds >= MaxRounds:
		covered, lines = 0, append(lines, "No more runs unasked until you go on: :run N, :run safe or :run all.")
	case covered < len(p.Steps):
		lines = append(lines, fmt.Sprintf("From step %d on, it waits for :run.", covered+1))
	}
	w.emit(Entry{Kind: Plan, Text: strings.Join(lines, "\n"), Steps: slices.Clone(p.Steps)})
	if covered > 0 {
		w.rounds++
		p.Steps = p.Steps[:covered]
		if err := w.stage(p); err != nil {
			w.say(Error, "%v", err)
		}
	}
}

func (w *Workspace) runPlan(which string) error {
	steps := slices.Clone(w.plan.Steps)
	n, notNumber := strconv.Atoi(which)
	switch which = strings.ToLower(which); {
	case notNumber != nil && which != "safe" && which != "all":
		return errUsage
	case !w.status.Guarded:
		return errUnguarded
	case len(steps) == 0:
		return errors.New("there is no plan: ask for one, or press Enter to analyse")
	case notNumber != nil:
		steps = slices.DeleteFunc(steps, func(s guard.Step) bool { return s.Sent || which == "safe" && s.Level != risk.Safe })
	case n < 1 || n > len(steps):
		return fmt.Errorf("the plan has steps 1 to %d", len(steps))
	default:
		steps = steps[n-1 : n]
	}
	if len(steps) == 0 {
		return errors.New("no such step is left to run; :run N runs one again")
	}
	return w.stage(guard.Draft{Steps: steps, Source: w.plan.Source, Hostname: w.plan.Hostname, Chosen: true})
}

func (w *Workspace) apply(command string) error {
	if command == "" {
		return errUsage
	}
	if !w.status.Guarded {
		return errUnguarded
	}
	steps := []guard.Step{{Command: command, Own: true}}
	switch p := w.proposal; {
	case p == nil:
	case p.running && p.own != nil && len(p.next) <= guard.MaxLines:
		// To refuse one line of a paste would leave the next to apply to something else.
		p.next = append(p.next, steps...)
		return nil
	default:
		steps = slices.Concat(p.own, steps)
	}
	return w.stage(guard.Draft{Steps: steps})
}

// stage hands the guard a group, in place of the one that waits.
func (w *Workspace) stage(draft guard.Draft) error {
	if w.proposal != nil && w.proposal.running {
		return errors.New("a group is being sent: wait for it, or :cancel it")
	}
	draft.Platform, draft.Policy = w.scope.Platform, w.status.Policy
	staged, err := w.options.Guard.Stage(w.options.Party, w.port(), draft)
	if err != nil {
		return err
	}
	w.abandon()
	w.drop()
	if w.proposal = (&proposal{id: staged.ID}); draft.Source == "" {
		w.proposal.own = draft.Steps
	}
	defer w.follow()
	if staged.State.Pending() {
		return w.show(staged.ID)
	}
	return nil
}

func (w *Workspace) show(id string) error {
	showing, err := w.options.Guard.Show(w.options.Party, id)
	if err == nil {
		w.emit(Entry{Kind: Group, Text: strings.Join(showing.Lines(":confirm"), "\n"), Steps: showing.Steps})
	}
	return err
}

func (w *Workspace) confirm(argument string) error {
	code, word, _ := strings.Cut(argument, " ")
	switch {
	case code == "":
		return errUsage
	case !w.status.Guarded:
		return errUnguarded
	case w.proposal == nil || w.proposal.running:
		return errors.New("no group is waiting here, so nothing was sent")
	}
	_, err := w.options.Guard.Confirm(w.options.Party, w.proposal.id, code, strings.TrimSpace(word))
	if void, ok := errors.AsType[*guard.VoidError](err); ok {
		w.say(Error, "%v", err)
		return w.show(void.ID)
	}
	w.follow()
	return err
}

func (w *Workspace) cancel(string) error {
	switch {
	case w.proposal != nil:
		w.drop()
		w.follow()
	case w.request != nil:
		w.say(Info, "The request is cancelled.")
	default:
		return errors.New("there is nothing to cancel")
	}
	w.abandon()
	return nil
}

// drop cancels the workspace's proposal. follow then tells of its end.
func (w *Workspace) drop() {
	if w.proposal != nil {
		_ = w.options.Guard.Cancel(w.options.Party, w.proposal.id) // it may have just ended
	}
}

// follow shows what has become of the proposal, which anyone may have approved, here or in the inbox.
func (w *Workspace) follow() {
	p := w.proposal
	now, changed, err := w.options.Guard.Follow(w.options.Party, p.id)
	p.changed, p.running = changed, now.State == guard.Running
	for ; p.shown < len(now.Steps) && now.Steps[p.shown].Sent; p.shown++ {
		step := now.Steps[p.shown]
		w.say(Sent, "%s", step.Command)
		if output := strings.TrimRight(step.Output, "\n"); output != "" {
			w.say(Output, "%s", output)
		}
		if i := slices.IndexFunc(w.plan.Steps, func(s guard.Step) bool { return s.Command == step.Command && !s.Sent }); i >= 0 {
			w.plan.Steps[i].Sent = true
		}
	}
	if err == nil && !now.State.Ended() {
		w.schedule()
		return
	}
	w.proposal = nil
	if p.shown > 0 {
		w.fresh = nil
	}
	if now.State != guard.Done {
		w.rounds = MaxRounds // whatever stopped it, the next move is the user's
	}
	switch {
	case now.State == guard.Done:
		w.say(Info, "Proposal %s is done.", now.ID)
	case now.Question != "":
		w.say(Warning, "%v. Switch to the device to answer.", now.Err())
	case now.State == guard.Cancelled, now.State == guard.Expired:
		w.say(Info, "%v", now.Err())
	default:
		w.say(Error, "%v", errors.Join(err, now.Err()))
	}
	switch {
	case !w.glance():
	case p.next != nil && (now.State != guard.Done || !w.status.Guarded):
		w.say(Error, "The lines that came after it were not staged.")
	case p.next != nil:
		if err := w.stage(guard.Draft{Steps: p.next}); err != nil {
			w.say(Error, "%v", err)
		}
	case p.shown == 0 || now.State == guard.Cancelled || now.Question != "":
	case p.own == nil && w.engine.Destination != "" && !w.engine.NeedsNotice:
		w.ask(report(now, w.plan.Steps))
	}
}

// report tells a model what ran. The output itself is in the console, where the model knows not to trust it.
func report(p guard.Proposal, plan []guard.Step) string {
	commands := func(steps []guard.Step, sent bool) (list string) {
		for _, step := range steps {
			if step.Sent == sent {
				list += step.Command + "\n"
			}
		}
		return list
	}
	next := "Give further steps only if they are needed."
	switch left := commands(plan, false); {
	case p.State != guard.Done:
		next = "The run stopped there, before its end. " + next
	case left != "":
		next = "These are still to run, so give steps only if they should change:\n" + left
	case p.Steps[len(p.Steps)-1].Level != risk.Safe:
		next = "No step has verified the change yet: give one that does."
	}
	return "These steps were sent, and their output is at the end of the console:\n" + commands(p.Steps, true) + "Say what the output shows. " + next
}
