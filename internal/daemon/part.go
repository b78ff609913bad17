package daemon

import (
	"strings"
	"sync"
	"time"

	"consoled/gateway/session"
	"consoled/internal/config"
)

// A part follows the config. Where it cannot, the rest of the daemon runs on.
type part interface {
	Apply(*config.Config) error
	Close() error
}

// retryEvery is how often a part that could not start is tried again.
const retryEvery = 5 * time.Second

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
