package session

import (
	"cmp"
	"context"
	"errors"
	"regexp"

	"consoled/ai"
	"consoled/ai/guard"
	"consoled/ai/workspace"
	"consoled/internal/event"
	"consoled/ports"
)

// Observer is the Hub's way to the observer and the guard. A Session is a guard.Party.
type Observer struct {
	AI    *ai.Observer
	Guard *guard.Guard
}

// Waiting counts the proposals that wait for a person.
func (o Observer) Waiting() int { return o.Guard.Waiting() }

// Purged drops what the observer has kept of a port.
func (o Observer) Purged(p *ports.Port) {
	o.AI.Forget(p.ID())
	o.Guard.Forget(p)
}

// Who is the user, for the audit trail.
func (s *Session) Who() event.Actor { return s.Actor }

// Powers are the user's on a port as they stand now, also after the session has ended.
func (s *Session) Powers(p *ports.Port) guard.Powers {
	if !s.May(Read) || !s.MayUse(p) {
		return guard.Powers{}
	}
	return guard.Powers{
		Read: true, SeeSecrets: s.May(SeeSecrets), Propose: s.May(Propose), Approve: s.May(Approve),
		Auto: s.Settings().AllowAuto || p.Settings().AllowAuto,
	}
}

// locale matches the language and territory of a name such as pt_BR.UTF-8, and neither C nor POSIX.
var locale = regexp.MustCompile(`^[a-z]{2,3}(_[A-Z]{2})?\b`)

// Scope is the user's conversation about ports that the session was granted.
// A global one is that of the menu and of ask, even where it names one port.
func (s *Session) Scope(global bool, granted ...*ports.Port) (ai.Scope, error) {
	if len(granted) == 0 {
		return ai.Scope{}, errors.New("name at least one port")
	}
	scope := ai.Scope{Who: s.Actor, Global: global, SeesSecrets: s.May(SeeSecrets)}
	scope.Language = locale.FindString(cmp.Or(s.Getenv("LC_ALL"), s.Getenv("LC_MESSAGES"), s.Getenv("LANG")))
	for _, p := range granted {
		scope.Ports = append(scope.Ports, p)
	}
	return scope, s.Require(Watch)
}

// Observe opens a workspace on a Scope. It ends with the session at the latest.
func (s *Session) Observe(global bool, granted ...*ports.Port) (*workspace.Workspace, error) {
	scope, err := s.Scope(global, granted...)
	if err != nil {
		return nil, err
	}
	return workspace.Open(s.ctx, workspace.Options{
		Observer: s.AI, Guard: s.Guard, Bus: s.Bus, Log: s.Log, Party: s, Scope: scope, Ports: granted,
	}), nil
}

// Propose is how an agent runs lines: it stages them under the agents' policy, and returns the
// proposal when it has ended, or as it is when ctx is done. waiting is told if a person must approve.
func (s *Session) Propose(ctx context.Context, p *ports.Port, lines []string, why string, waiting func(guard.Proposal)) (guard.Proposal, error) {
	if err := s.Require(Propose); err != nil {
		return guard.Proposal{}, err
	}
	draft := guard.Draft{Source: "an agent", Policy: guard.Policy(s.Config().Agents.Policy)}
	for _, line := range lines {
		draft.Steps = append(draft.Steps, guard.Step{Command: line, Why: why})
	}
	proposal, err := s.Guard.Stage(s, p, draft)
	if err != nil {
		return proposal, err
	}
	if proposal.State.Pending() {
		waiting(proposal)
	}
	return s.Guard.Wait(ctx, s, proposal.ID)
}
