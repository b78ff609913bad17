package session

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"consoled/internal/config"
	"consoled/internal/event"
	"consoled/ports"
)

// A Session is one user at one door. It remembers each right and port that it was granted, and
// ends when one of them is taken away. So give each command or attachment a Child of its own.
type Session struct {
	*Hub
	event.Actor
	// Env is what the client said of its terminal and locale, as NAME=value.
	Env []string

	parent     *Session
	attached   atomic.Pointer[ports.Client] // the latest attachment of this session or a child
	credential Credential
	agent      bool
	ctx        context.Context
	end        context.CancelCauseFunc

	granting sync.Mutex
	rights   []Right
	granted  []*ports.Port
}

// Open starts a session for someone who came from an address. It lasts until ctx ends, or Close.
func (h *Hub) Open(ctx context.Context, credential Credential, from string) (*Session, error) {
	user, err := credential(h)
	if err != nil {
		return nil, err
	}
	root := Session{Hub: h, Actor: event.Actor{User: user.Name, From: from}, credential: credential}
	return root.child(ctx, false), nil
}

// Child starts a session within s, which can end without ending s.
func (s *Session) Child() *Session { return s.child(s.ctx, s.agent) }

// AgentChild is Child with no more than an agent's rights, whatever the user's role.
func (s *Session) AgentChild() (*Session, error) {
	if !s.Config().Agents.Enabled {
		return nil, ErrAgentsOff
	}
	return s.child(s.ctx, true), nil
}

func (s *Session) child(ctx context.Context, agent bool) *Session {
	c := &Session{Hub: s.Hub, Actor: s.Actor, Env: s.Env, parent: s, credential: s.credential, agent: agent}
	if c.Role = string(c.Settings().Role); agent {
		c.Role = string(config.Agent)
	}
	c.ctx, c.end = context.WithCancelCause(ctx)
	s.track(c)
	if err := c.stillAllowed(); err != nil { // a change that came just before it was tracked
		c.End(err)
	}
	return c
}

// Context ends with the session, and its cause is the reason to give the user.
func (s *Session) Context() context.Context { return s.ctx }

// End ends the session and its children.
func (s *Session) End(why error) { s.end(why) }

// Interrupt is End at the user's own wish.
func (s *Session) Interrupt() { s.end(errors.New("interrupted")) }

// Close is End for a session whose work is done.
func (s *Session) Close() { s.end(nil) }

// Settings are the user's as they stand now. A user who may no longer log in has none.
func (s *Session) Settings() config.User {
	user, err := s.credential(s.Hub)
	if err != nil {
		return config.User{}
	}
	return user.User
}

// IsAgent reports whether the session has only an agent's rights.
func (s *Session) IsAgent() bool { return s.agent || s.Settings().Role == config.Agent }

// Getenv returns one variable of Env.
func (s *Session) Getenv(name string) string {
	for _, pair := range s.Env {
		if value, ok := strings.CutPrefix(pair, name+"="); ok {
			return value
		}
	}
	return ""
}

// May reports whether the user has a right now. It also answers after the session has ended.
func (s *Session) May(right Right) bool {
	roles := right.Roles()
	return slices.Contains(roles, s.Settings().Role) && (!s.agent || slices.Contains(roles, config.Agent) && s.Config().Agents.Enabled)
}

// MayUse reports whether the user has access to a port now. It also answers after the session has ended.
func (s *Session) MayUse(p *ports.Port) bool {
	user := s.Settings()
	if s.IsAgent() && !p.Settings().Models { // what an agent reads goes to a model
		return false
	}
	return user.Role == config.Admin || p.Among(user.Ports)
}

// Require grants a right for the rest of the session, or says why not.
func (s *Session) Require(right Right) error {
	s.granting.Lock()
	defer s.granting.Unlock()
	if !s.May(right) {
		return fmt.Errorf("%w: the %s role may not %s", ErrDenied, s.Role, right)
	}
	if !slices.Contains(s.rights, right) {
		s.rights = append(s.rights, right)
	}
	return nil
}

func (s *Session) stillAllowed() error {
	if _, err := s.credential(s.Hub); err != nil {
		return err
	}
	if s.agent && !s.Config().Agents.Enabled {
		return ErrAgentsOff
	}
	s.granting.Lock()
	defer s.granting.Unlock()
	for _, right := range s.rights {
		if !s.May(right) {
			return fmt.Errorf("your role has changed, and you may no longer %s", right)
		}
	}
	if slices.ContainsFunc(s.granted, func(p *ports.Port) bool { return !s.MayUse(p) }) {
		return errors.New("your access to this port has been removed")
	}
	return nil
}

// Ports lists the ports that the user may use, in menu order. It grants none.
func (s *Session) Ports() []*ports.Port {
	return slices.DeleteFunc(s.Manager.Ports(), func(p *ports.Port) bool { return !s.MayUse(p) })
}

// Port grants the port that word means. One that the user may not use is one that does not exist.
func (s *Session) Port(word string) (*ports.Port, error) {
	s.granting.Lock()
	defer s.granting.Unlock()
	visible := s.Ports()
	if p := ports.Find(visible, word); p != nil {
		s.grantLocked(p)
		return p, nil
	}
	names := make([]string, len(visible))
	for i, p := range visible {
		names[i] = p.Name()
	}
	return nil, fmt.Errorf("no port %q; %s", word, config.Suggest(word, names))
}

func (s *Session) grantLocked(p *ports.Port) {
	if !slices.Contains(s.granted, p) {
		s.granted = append(s.granted, p)
	}
}

// Choose grants the ports that words mean: names, globs or @groups, which may be joined by commas.
// No words mean every port that the user may use.
func (s *Session) Choose(words ...string) (chosen []*ports.Port, err error) {
	if len(words) == 0 {
		return s.grantAll(config.Patterns{"*"}), nil
	}
	for word := range strings.SplitSeq(strings.Join(words, ","), ",") {
		matched := s.grantAll(config.Patterns{config.Pattern(word)})
		if len(matched) == 0 {
			p, err := s.Port(word)
			if err != nil {
				return nil, err
			}
			matched = append(matched, p)
		}
		chosen = append(chosen, slices.DeleteFunc(matched, func(p *ports.Port) bool { return slices.Contains(chosen, p) })...)
	}
	return chosen, nil
}

func (s *Session) grantAll(patterns config.Patterns) []*ports.Port {
	s.granting.Lock()
	defer s.granting.Unlock()
	matched := slices.DeleteFunc(s.Ports(), func(p *ports.Port) bool { return !p.Among(patterns) })
	for _, p := range matched {
		s.grantLocked(p)
	}
	return matched
}

// Granted lists the ports that the session has been granted.
func (s *Session) Granted() []*ports.Port {
	s.granting.Lock()
	defer s.granting.Unlock()
	return slices.Clone(s.granted)
}

// Audit adds what the user did to the audit trail.
func (s *Session) Audit(action, port, detail string) { s.Trail.Record(s.Actor, action, port, detail) }

// Attach puts the session on a port that it was granted, until the client closes or the session ends.
// Doing names a job such as "exec", and is empty for a plain attachment. A Script stays until it
// closes, since it may have half a line to take back.
func (s *Session) Attach(p *ports.Port, kind ports.Kind, doing string) (*ports.Client, error) {
	c, err := p.Attach(s.Actor, kind, doing)
	if err == nil && kind != ports.Script {
		context.AfterFunc(s.ctx, func() { c.End(context.Cause(s.ctx)) })
	}
	return c, err
}

// Hold is Attach for a job that needs the keyboard, and fails where someone else has it.
func (s *Session) Hold(p *ports.Port, kind ports.Kind, doing string) (*ports.Client, error) {
	if err := s.Require(Type); err != nil {
		return nil, err
	}
	c, err := s.Attach(p, kind, doing)
	if err != nil {
		return nil, err
	}
	if err := c.Take(); err != nil {
		c.Close()
		return nil, fmt.Errorf("%w: wait for them, or take it with `attach --force`", err)
	}
	return c, nil
}

// Filter returns what one port's consecutive lines must pass through before this user sees them.
// It is nil for a user who may see secrets.
func (s *Session) Filter() func(line string) string {
	if s.Require(SeeSecrets) == nil {
		return nil
	}
	return s.Redactor.Stream().Line
}

// Shown returns an event as this user may see it.
func (s *Session) Shown(e event.Event) event.Event {
	if s.May(SeeSecrets) {
		return e
	}
	return s.Redactor.Event(e)
}

// Recover, when deferred, turns a panic into the end of this session alone.
func (s *Session) Recover() {
	if cause := recover(); cause != nil {
		s.Log.Error("a session failed", "user", s.User, "cause", cause, "stack", string(debug.Stack()))
		s.End(errors.New("an internal error ended this session; the ports are not affected, and the server's log has the details"))
	}
}
