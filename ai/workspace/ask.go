package workspace

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"consoled/ai"
	"consoled/ai/model"
	"consoled/internal/event"
	"consoled/ports"
)

const (
	// A plan from the rules covers the latest maxFresh events, none older than freshFor.
	maxFresh = 8
	freshFor = 10 * time.Minute
)

// A request is the one question in flight.
type request struct {
	cancel  context.CancelFunc
	remote  bool
	flowing bool // the pane ends with a piece of its answer
}

func (r *request) isRemote() bool { return r != nil && r.remote }

// A notice has been shown and not yet accepted.
type notice struct {
	engine   ai.Engine
	question *string // held back until then
}

func (w *Workspace) greet() {
	if !w.glance() {
		return
	}
	w.cadence.seen = w.latestOutput()
	w.introduceEngine()
	if port := w.port(); port != nil {
		events := port.Events()
		for _, e := range events[max(0, len(events)-maxFresh):] {
			if time.Since(e.Time) < freshFor {
				w.annotate(port, e)
			}
		}
		w.suggest()
	}
}

func (w *Workspace) introduceEngine() {
	switch {
	case w.engine.Closed != "":
		w.say(Info, "%s is closed to models, so the built-in rules note its events. :help lists the commands.", w.engine.Closed)
	case w.engine.Destination == "":
		w.say(Info, "The built-in rules note events and suggest commands. Enter analyses now; :help lists the commands.")
	case w.engine.NeedsNotice:
		w.showNotice(nil)
	default:
		w.say(Info, "Asking %s at %s. Enter analyses now; :help lists the commands.", w.engine.Name, w.engine.Destination)
	}
}

func (w *Workspace) showNotice(question *string) {
	w.notice = &notice{w.engine, question}
	w.say(Warning, "%s\nType :accept to agree, or :model none to use the built-in rules.", w.engine.Notice())
}

func (w *Workspace) accept(string) error {
	shown := w.notice
	if shown == nil {
		return errors.New("there is no notice to accept")
	}
	w.notice = nil
	w.options.Observer.Accept(w.scope.Who, shown.engine)
	w.glance()
	if w.introduceEngine(); shown.question != nil {
		w.ask(*shown.question)
	}
	return nil
}

// ask starts a request, in place of any that is in flight.
func (w *Workspace) ask(question string) {
	if w.engine.NeedsNotice {
		w.showNotice(&question)
		return
	}
	w.abandon()
	ctx, cancel := context.WithCancel(w.ctx)
	r, scope := &request{cancel: cancel, remote: w.engine.Destination != ""}, w.scope
	w.request = r
	w.cadence.asked(w.latestOutput(), time.Now())
	post := func(act func()) {
		select {
		case w.posted <- func() {
			if w.request == r {
				act()
			}
		}:
		case <-ctx.Done():
		}
	}
	go func() {
		defer w.contain()
		reply, err := w.options.Observer.Ask(ctx, scope, question, func(piece string) {
			post(func() {
				w.emit(Entry{Kind: Answer, Text: piece, Continues: r.flowing})
				r.flowing = true
			})
		})
		post(func() { w.replied(reply, err) })
	}()
}

// abandon cancels the request in flight.
func (w *Workspace) abandon() {
	if w.request != nil {
		w.request.cancel()
		w.request = nil
	}
}

func (w *Workspace) replied(reply ai.Reply, err error) {
	remote := w.request.remote
	w.abandon()
	defer w.schedule()
	if err != nil {
		w.say(Error, "%v", err)
		if remote && w.status.Auto {
			w.status.Auto = false
			w.say(Warning, "Automatic analysis is off until :auto on. For the built-in rules, which need no network: :model none.")
		}
		return
	}
	if reply.Flaw != "" {
		w.say(Warning, "%s", reply.Flaw)
	}
	if reply.Question != "" {
		w.say(Question, "%s", reply.Question)
	}
	if len(reply.Steps) > 0 {
		w.offer(reply.Draft())
	} else if reply.Answer+reply.Question+reply.Flaw == "" {
		w.say(Info, "The model had nothing to say.")
	}
}

// note tells of an event on one of the workspace's ports, as it happens.
func (w *Workspace) note(e event.Event) {
	if i := slices.IndexFunc(w.options.Ports, func(p *ports.Port) bool { return p.Name() == e.Port }); i >= 0 && w.glance() {
		w.annotate(w.options.Ports[i], e)
		if e.Kind.Serious() {
			w.suggest()
		}
	}
}

func (w *Workspace) rules() model.Rules { return model.Rules{Dialects: w.options.Observer.Dialects} }

func (w *Workspace) annotate(port *ports.Port, e event.Event) {
	e = w.options.Observer.Redact.Event(e)
	kind, where := Note, ""
	if w.port() == nil {
		where = e.Port + " "
	}
	if e.Kind == event.Explanation {
		kind = Answer
	} else if e.Kind.Serious() {
		kind = Warning
		w.fresh = append(w.fresh[max(0, len(w.fresh)+1-maxFresh):], e)
	}
	w.say(kind, "%s%s", where, w.rules().Note(cmp.Or(w.scope.Platform, port.Info().Platform), e))
}

// suggest offers the rules' plan for the fresh events, where no model does that.
func (w *Workspace) suggest() {
	if w.port() == nil || w.status.Engine != ai.BuiltIn || !w.status.Auto || w.proposal != nil {
		return
	}
	w.fresh = slices.DeleteFunc(w.fresh, func(e event.Event) bool { return time.Since(e.Time) > freshFor })
	reply := w.options.Observer.Advise(w.scope, w.fresh)
	if len(reply.Steps) > 0 && !slices.Equal(reply.Steps, w.plan.Steps) {
		w.offer(reply.Draft())
	}
}
