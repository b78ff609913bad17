package daemon

import (
	"strings"
	"sync"
	"time"

	"consoled/gateway/session"
	"consoled/gateway/tcp"
	"consoled/internal/config"
	"consoled/internal/notify"
)

// retryEvery is how often a part that could not start is tried again.
const retryEvery = 5 * time.Second

// doorParts returns the TCP doors and the notifier.
func doorParts(hub *session.Hub) []part {
	return []part{
		persist(hub, tcp.New(hub)),
		persist(hub, notify.New(notify.Options{Bus: hub.Bus, Rack: hub.Rack, Redactor: hub.Redactor, Host: hub.Name, Log: hub.Log})),
	}
}

// A persistent part tries again until its config is in force: the server that we replace may still
// hold an address. Until then, doctor says why.
type persistent struct {
	part
	mu    sync.Mutex
	fault error
	retry *time.Timer // nil unless it failed
}

func persist(hub *session.Hub, inner part) *persistent {
	p := &persistent{part: inner}
	hub.Findings = append(hub.Findings, p.findings)
	return p
}

func (p *persistent) Apply(cfg *config.Config) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.applyLocked(cfg)
}

func (p *persistent) applyLocked(cfg *config.Config) error {
	p.stopLocked()
	if p.fault = p.part.Apply(cfg); p.fault != nil {
		var retry *time.Timer
		retry = time.AfterFunc(retryEvery, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			if p.retry == retry {
				_ = p.applyLocked(cfg) // the first failure was reported
			}
		})
		p.retry = retry
	}
	return p.fault
}

func (p *persistent) stopLocked() {
	if p.retry != nil {
		p.retry.Stop()
		p.retry = nil
	}
}

func (p *persistent) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stopLocked()
	return p.part.Close()
}

func (p *persistent) findings() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.fault == nil {
		return nil
	}
	return strings.Split(p.fault.Error(), "\n")
}
