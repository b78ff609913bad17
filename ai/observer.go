// Package ai owns the observer: what an engine is told about a port, who may ask it and how often,
// and the conversations. It is handed only a way to read; what it proposes is text, for the guard.
package ai

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"consoled/ai/guard"
	"consoled/ai/guard/risk"
	"consoled/ai/model"
	"consoled/internal/audit"
	"consoled/internal/config"
	"consoled/internal/event"
	"consoled/internal/store"
	"consoled/ports"
	"consoled/ports/dialect"
	"consoled/ports/redact"
	"consoled/ports/text"
	"consoled/ports/track"
)

const (
	// RequestsPerMinute is how often one user may ask a model.
	RequestsPerMinute = 20
	// MaxQuestion bounds a question, in bytes.
	MaxQuestion = 16 << 10
	// BuiltIn is the name of the engine that needs no model.
	BuiltIn = config.BuiltIn
)

// A Port is all that the observer can do with a console.
type Port interface {
	Info() ports.Info
	Recent(ctx context.Context, n int) []byte
	Events() []event.Event
}

// Options are what an Observer works with.
type Options struct {
	Config   func() *config.Config // the one in force
	Dialects *dialect.Set
	Redact   *redact.Rules
	Store    *store.Store
	Audit    *audit.Trail
	Age      func() time.Duration // the recordings' clock, by which conversations are dated and removed
}

// An Observer answers for every user and port.
type Observer struct {
	Options

	mu    sync.Mutex
	asked map[string][]time.Time // each user's requests of the last minute
}

// New returns an Observer. It runs nothing until it is asked.
func New(options Options) *Observer {
	return &Observer{Options: options, asked: map[string][]time.Time{}}
}

// A Scope is one user's conversation: about a port, or global, about the ports that they named.
// The caller has checked that the user may read them.
type Scope struct {
	Who      event.Actor
	Ports    []Port
	Global   bool
	Language string
	Model    string // PROFILE[/MODEL], or "" for the one in use
	Platform string // as the user gave it
	// SeesSecrets lets the user's own text have the console's placeholders, which would confirm a guess.
	SeesSecrets bool

	unattended bool // the admin's setting stands in for the notice, and nothing is remembered
}

// An Engine is the one that a scope would ask now.
type Engine struct {
	Name        string
	Destination string // "" for the built-in rules
	// Closed is a port that keeps the configured model out, so that the rules stand in.
	Closed string
	// NeedsNotice says that the user has yet to accept where their text goes.
	NeedsNotice bool

	engine  model.Engine
	context int
}

// Notice is what a user accepts before anything of theirs goes to the engine.
func (e Engine) Notice() string {
	return fmt.Sprintf("Your questions, and this console's recent output, will be sent to %s (profile %s). "+
		"Secrets that consoled recognises are removed first; host names, addresses and all else are not.", e.Destination, e.Name)
}

// ErrNotice says that the engine's Notice must be accepted first.
var ErrNotice = errors.New("nothing was sent to the model, as its notice has not been accepted")

// Engine finds the engine of a scope.
func (o *Observer) Engine(s Scope) (Engine, error) {
	rules := Engine{Name: BuiltIn, engine: model.Rules{Dialects: o.Dialects}}
	name, profile, err := o.Config().AI.Choose(s.Model)
	if err != nil || name == config.NoProfile {
		return rules, err
	}
	for _, port := range s.Ports {
		if info := port.Info(); !info.Settings.Models {
			rules.Closed = info.Name
			return rules, nil
		}
	}
	engine, err := model.New(profile)
	if err != nil {
		return Engine{}, fmt.Errorf("profile %s: %w", name, err)
	}
	e := Engine{Name: name, Destination: engine.Destination(), engine: engine, context: int(profile.Context)}
	e.NeedsNotice = !s.unattended && !slices.Contains(o.notices().All()[s.Who.User], e.Destination)
	return e, nil
}

// notices holds the destinations that each user has accepted.
func (o *Observer) notices() store.Table[[]string] {
	return store.TableOf[[]string](o.Store, "notices")
}

// Accept notes that a user has accepted an engine's notice.
func (o *Observer) Accept(who event.Actor, e Engine) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if accepted := o.notices().All()[who.User]; e.Destination != "" && !slices.Contains(accepted, e.Destination) {
		o.notices().Put(who.User, append(accepted, e.Destination))
		o.Audit.Record(who, "accept-notice", "", e.Destination)
	}
}

// A Reply is an engine's, with its text safe to print and its steps rated by us.
type Reply struct {
	Engine   string       `json:"engine"`
	Answer   string       `json:"answer"`
	Question string       `json:"question"`
	Steps    []guard.Step `json:"steps"`
	Flaw     string       `json:"flaw,omitempty"`
	hostname string       // of the device that the steps are for
}

// Draft is the reply's plan, for the guard.
func (r Reply) Draft() guard.Draft {
	return guard.Draft{Steps: r.Steps, Source: r.Engine, Hostname: r.hostname}
}

// Ask puts a question, or "" for an analysis, and passes on the answer as it arrives.
func (o *Observer) Ask(ctx context.Context, s Scope, question string, answer func(piece string)) (Reply, error) {
	engine, err := o.Engine(s)
	switch {
	case err != nil:
		return Reply{}, err
	case len(question) > MaxQuestion:
		return Reply{}, fmt.Errorf("the question is longer than %d KiB", MaxQuestion>>10)
	case engine.Closed != "" && question != "":
		return Reply{}, fmt.Errorf("%s is closed to models (models = false)", engine.Closed)
	case engine.NeedsNotice:
		return Reply{}, ErrNotice
	}
	remote := engine.Destination != ""
	infos := make([]ports.Info, len(s.Ports))
	for i, port := range s.Ports {
		if infos[i] = port.Info(); remote && infos[i].Paused {
			return Reply{}, fmt.Errorf("recording is paused on %s, so nothing of it goes to a model", infos[i].Name)
		}
	}
	if remote {
		if err := o.admit(s.Who.User); err != nil {
			return Reply{}, err
		}
	}

	request := model.Request{Question: o.redact(s, question), Language: s.Language}
	for i, port := range s.Ports {
		request.Devices = append(request.Devices, o.describe(ctx, port, infos[i], s, engine.context))
	}
	remembers := remote && !s.unattended
	if remembers {
		request.History = o.history(ctx, s, engine.context/2)
	}
	raw, err := engine.engine.Reply(ctx, request, func(piece string) { answer(text.SafeLines(piece)) })
	reply, raised := o.digest(engine.Name, raw, s, infos)

	outcome := fmt.Sprintf("%d bytes of answer, steps: %d, risks raised: %d", len(raw.Answer), len(reply.Steps), raised)
	if err != nil {
		err = errors.New(text.Safe(err.Error()))
		outcome = "failed: " + err.Error()
	}
	if remote {
		outcome = fmt.Sprintf("%d bytes sent to %s, %s", request.Size(), engine.Destination, outcome)
	}
	for _, info := range infos {
		o.Audit.Record(s.Who, "ask", info.Name, fmt.Sprintf("engine %s: %s", engine.Name, outcome))
	}
	if err == nil && remembers {
		o.remember(s, request.Question, raw)
	}
	return reply, err
}

// Advise is the built-in rules' plan for events on a scope's one port.
func (o *Observer) Advise(s Scope, events []event.Event) Reply {
	info := s.Ports[0].Info()
	steps := model.Rules{Dialects: o.Dialects}.Plan(cmp.Or(s.Platform, info.Platform), events)
	reply, _ := o.digest(BuiltIn, model.Reply{Steps: steps}, s, []ports.Info{info})
	return reply
}

// digest makes a reply fit to show, and ends a change with a step that verifies it.
// It counts the steps whose risk we rate above their claim.
func (o *Observer) digest(engine string, raw model.Reply, s Scope, infos []ports.Info) (reply Reply, raised int) {
	reply = Reply{Engine: engine, Answer: text.SafeLines(raw.Answer), Question: text.SafeLines(raw.Question), Flaw: raw.Flaw}
	steps := make([]guard.Step, len(raw.Steps))
	for i, step := range raw.Steps {
		steps[i] = guard.Step{Command: strings.Trim(step.Command, " "), Why: step.Why, Own: engine == BuiltIn}
		_ = steps[i].Claimed.UnmarshalText([]byte(step.Risk)) // any other word claims nothing
	}
	var device track.Status // among several devices, the worst reading
	if len(infos) == 1 {
		device = infos[0].Status
	}
	review := func(steps []guard.Step) []guard.Step {
		return guard.Review(o.Dialects, o.Redact, device, s.Platform, steps)
	}
	reply.Steps, reply.hostname = review(steps), device.Hostname
	var changes []string
	for _, step := range reply.Steps {
		if step.Level > step.Claimed {
			raised++
		}
		if step.Level != risk.Safe {
			changes = append(changes, step.Command)
		}
	}
	if len(changes) == 0 || reply.Steps[len(steps)-1].Level == risk.Safe {
		return reply, raised
	}
	if check := o.Dialects.Verification(cmp.Or(s.Platform, device.Platform), device.State, changes); check != "" {
		reply.Steps = review(append(steps, guard.Step{Command: check, Why: "added by consoled, to verify the change", Own: true}))
	} else {
		reply.Flaw = "the plan does not end with a step that verifies it, so check the result"
	}
	return reply, raised
}

var placeholder = regexp.MustCompile(`<redacted-[0-9a-f]+>`)

// redact takes the secrets out of what a user wrote, or had a model write.
func (o *Observer) redact(s Scope, text string) string {
	if text = o.Redact.Text(text); !s.SeesSecrets {
		return placeholder.ReplaceAllString(text, "<redacted>")
	}
	return text
}

func (o *Observer) admit(user string) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	recent := slices.DeleteFunc(o.asked[user], func(t time.Time) bool { return time.Since(t) >= time.Minute })
	if o.asked[user] = recent; len(recent) >= RequestsPerMinute {
		wait := cmp.Or((time.Minute - time.Since(recent[0])).Round(time.Second), time.Second)
		return fmt.Errorf("the limit is %d requests a minute: try again in %s", RequestsPerMinute, wait)
	}
	o.asked[user] = append(recent, time.Now())
	return nil
}
