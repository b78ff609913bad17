// Package session owns who someone is, what they may do, and attaching them to a port.
// Every door goes through it, so none has an access check of its own.
package session

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"consoled/internal/audit"
	"consoled/internal/config"
	"consoled/internal/event"
	"consoled/internal/store"
	"consoled/ports"
	"consoled/ports/dialect"
	"consoled/ports/redact"
)

// A Hub is what all sessions share. The daemon fills it in, and then calls Reload.
type Hub struct {
	Version  string
	Dir      string // the state directory
	Started  time.Time
	Demo     bool   // the devices are simulated
	Login    string // the demo's ssh command, for a second terminal
	Manager  *ports.Manager
	Dialects *dialect.Set
	Redactor *redact.Rules
	HostKey  *HostKey
	Store    *store.Store
	Trail    *audit.Trail
	Bus      *event.Bus
	Log      *slog.Logger
	Observer

	// Workspace shows a console beside the observer, and says whether the user then left the port.
	Workspace func(context.Context, *Console, *Terminal) (Exit, error)
	// Findings are what parts outside the ports have to tell doctor, each with its cure.
	Findings []func() []string
	// Locates, where there are LEDs, reports whether one of them can point to a port.
	Locates func(port string) bool

	config atomic.Pointer[config.Config]
	users  atomic.Pointer[map[string]User]

	editing  sync.Mutex // orders changes to the users
	mu       sync.Mutex
	sessions map[*Session]bool
}

// Config is the config file in force.
func (h *Hub) Config() *config.Config { return h.config.Load() }

// Reload puts a config and the stored users into force, and ends whatever is no longer allowed.
func (h *Hub) Reload(cfg *config.Config) {
	h.editing.Lock()
	defer h.editing.Unlock()
	h.config.Store(cfg)
	h.loadUsersLocked()
}

// Name is what this server is called.
func (h *Hub) Name() string {
	host, _ := os.Hostname()
	return cmp.Or(h.Config().SSH.Name, host)
}

// Rack is the whole server as it is now.
func (h *Hub) Rack() event.Rack {
	rack := event.Rack{Users: len(*h.users.Load()), Approvals: h.Waiting(), Ports: h.Manager.Status()}
	if err := h.Manager.Recorder().Err(); err != nil {
		rack.Fault = err.Error()
	}
	return rack
}

// Recheck ends each session that relies on something that its user may no longer do.
func (h *Hub) Recheck() {
	for _, s := range h.Sessions() {
		if err := s.stillAllowed(); err != nil {
			s.End(err)
		}
	}
	h.Bus.Changed.Publish(struct{}{})
}

// Sessions lists every open session, and their children.
func (h *Hub) Sessions() (all []*Session) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for s := range h.sessions {
		all = append(all, s)
	}
	return all
}

func (h *Hub) track(s *Session) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.sessions == nil {
		h.sessions = map[*Session]bool{}
	}
	h.sessions[s] = true
	context.AfterFunc(s.ctx, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.sessions, s)
	})
}
