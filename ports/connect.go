package ports

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"consoled/internal/config"
	"consoled/internal/event"
	"consoled/internal/wake"
	"consoled/ports/line"
	"consoled/ports/record"
	"consoled/ports/track"
)

// Retries of a line that is there but will not open.
const (
	firstRetry     = 50 * time.Millisecond
	maxLocalRetry  = time.Second
	maxRemoteRetry = 30 * time.Second
)

// ErrUnplugged says that a port has no line just now.
var ErrUnplugged = errors.New("unplugged")

// A target is what a port should be connected to. The zero value is nothing.
type target struct {
	remote  string // an address and its credentials
	path    string
	node    string // where path leads
	birth   [2]int64
	refusal string // why path may not be used
}

// targetAt pins down the tty at path, so that a later one under the same name is another target.
func targetAt(path string) target {
	info, err := os.Lstat(path)
	node, linkErr := filepath.EvalSymlinks(path)
	if err != nil || linkErr != nil {
		return target{}
	}
	t := target{path: path, node: node, birth: [2]int64{int64(info.Sys().(*syscall.Stat_t).Ino)}}
	if info.Mode()&os.ModeSymlink != 0 {
		t.birth[1] = info.ModTime().UnixNano()
	}
	return t
}

// OpenLine opens the tty at path or, where path is empty, the port's network address.
func OpenLine(ctx context.Context, path string, settings config.Port) (line.Line, error) {
	if path == "" {
		return line.Dial(ctx, settings)
	}
	tty, err := line.Open(path, settings.Line)
	if err != nil {
		return nil, err
	}
	return tty, nil
}

// run keeps the port connected to its target. It waits without a timer while there is none.
func (p *Port) run(ctx context.Context) {
	defer close(p.stopped)
	var spent target
	for delay := firstRetry; ctx.Err() == nil; {
		attempt, hangUp := context.WithCancelCause(ctx)
		p.mu.Lock()
		t, settings := p.target, p.settingsLocked()
		p.hangUp = hangUp
		p.mu.Unlock()

		var retry <-chan time.Time
		switch {
		case t.refusal != "":
			p.setFault(errors.New(t.refusal))
		case t == target{} || t == spent || t.remote == "" && t != targetAt(t.path):
			p.setFault(nil)
		default:
			began := time.Now()
			if lost := p.connect(attempt, t, settings); lost && strings.HasPrefix(t.node, "/dev/pts/") {
				spent = t // the next holder of that number is a stranger's terminal
			}
			limit := maxLocalRetry
			if t.remote != "" {
				limit = maxRemoteRetry
			}
			if time.Since(began) > limit {
				delay = firstRetry
			}
			retry, delay = time.After(delay), min(2*delay, limit)
		}
		hangUp(nil)
		select {
		case <-p.retarget:
			delay = firstRetry
		case <-retry:
		case <-ctx.Done():
		}
	}
}

// connect opens the line and reads it until it ends. It reports whether the far side ended it.
func (p *Port) connect(ctx context.Context, t target, settings config.Port) (lost bool) {
	slow := time.AfterFunc(2*time.Second, func() { p.setFault(errors.New("opening takes too long: replug the adapter, or check the address")) })
	l, err := p.open(ctx, t, settings)
	slow.Stop()
	if err != nil {
		if ctx.Err() == nil && !errors.Is(err, errReplaced) {
			p.setFault(err)
		}
		return false
	}
	p.plugged(l, settings.Line)
	stop := context.AfterFunc(ctx, func() { l.Close() })
	err = p.pump(l)
	p.unplugged(context.Cause(ctx), t, err)
	if lost = stop(); lost {
		l.Close()
	}
	return lost
}

var errReplaced = errors.New("another adapter has the tty's name now")

// open makes sure that the tty's name has not passed to another adapter since the last scan: first so
// that no other is touched, and again once it is open, from when the kernel does not reuse the name.
func (p *Port) open(ctx context.Context, t target, settings config.Port) (line.Line, error) {
	p.mu.Lock()
	adapter := p.entry.Adapter
	p.mu.Unlock()
	replaced := func() bool { return adapter != nil && p.m.System.Replaced(*adapter, t.path) }
	if replaced() {
		return nil, errReplaced
	}
	l, err := p.m.Open(ctx, t.path, settings)
	if err == nil && replaced() {
		l.Close()
		return nil, errReplaced
	}
	return l, err
}

func (p *Port) pump(l line.Line) error {
	buf := make([]byte, 4096) // all that a tty holds
	for {
		n, err := l.Read(buf)
		if n > 0 {
			p.mu.Lock()
			p.ingestLocked(buf[:n])
			p.mu.Unlock()
		}
		if errors.Is(err, line.ErrGap) {
			p.recording.Mark(record.MarkGap, err.Error())
		} else if err != nil {
			return err
		}
	}
}

// ingestLocked is the way of every byte from a device. Nothing on it waits.
func (p *Port) ingestLocked(data []byte) {
	if c := p.keyboard.holder; c != nil && c.private != nil {
		c.private.write(data, c.cursor)
		wake.Up(c.wake)
		return
	}
	p.recording.Append(p.ring.end, data)
	p.ring.write(data, p.neededLocked())
	p.shrinkSoonLocked()
	for _, c := range p.clients {
		wake.Up(c.wake)
	}
	p.lastOutput = time.Now()
	p.trackLocked(func(t *track.Tracker) {
		for _, e := range t.Feed(data, p.lastOutput) {
			p.raiseLocked(e)
		}
	})
	p.m.Bus.Traffic.Publish(struct{}{})
}

// setFault reports the first failure and each change of cause, and nothing in between.
func (p *Port) setFault(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.line != nil || fmt.Sprint(err) == fmt.Sprint(p.fault) {
		return
	}
	if p.fault = err; err != nil {
		p.m.Log.Warn("cannot connect", "port", p.entry.Name, "cause", err)
	}
	p.m.changed()
}

func (p *Port) plugged(l line.Line, settings config.Line) {
	p.tuning.Lock()
	p.tuned = tuning{line: l, settings: settings}
	p.tuning.Unlock()

	p.mu.Lock()
	defer p.mu.Unlock()
	p.line, p.fault = l, nil
	p.recording.Mark(record.MarkPlug, fmt.Sprintf("connected at %s", settings))
	p.announceLocked(nil, "%s is connected", p.entry.Name)
	p.m.Log.Info("connected", "port", p.entry.Name, "device", p.entry.device(p.m.System))
	go p.tuneOrTell()
}

// errStall is why a port reopens a tty that the kernel has stopped reading.
var errStall = errors.New("the adapter stalled and was reopened")

func (p *Port) unplugged(cause error, t target, readErr error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.line = nil
	p.epoch++
	p.keyboard.interrupt(p.downLocked())
	if p.closed != nil {
		return
	}
	p.rememberLocked()
	p.trackLocked((*track.Tracker).Reset)
	for _, c := range p.clients {
		if c.Kind == Script {
			c.failLocked(p.downLocked())
		}
	}
	mark, note := record.MarkUnplug, "the adapter was unplugged"
	if errors.Is(cause, errStall) {
		mark, note = record.MarkGap, cause.Error()
	} else if t.remote != "" {
		note = fmt.Sprintf("the connection ended (%v)", readErr)
	}
	p.recording.Mark(mark, note)
	p.raiseLocked(event.Event{Kind: event.Unplugged, Time: time.Now(), Subject: p.entry.Name, Note: note, Count: 1})
	p.announceLocked(nil, "%s: %s; waiting for it to come back", p.entry.Name, note)
}

// downLocked says why there is no line.
func (p *Port) downLocked() error {
	if p.fault != nil {
		return fmt.Errorf("%s is %w: %w", p.entry.Name, ErrUnplugged, p.fault)
	}
	return fmt.Errorf("%s is %w", p.entry.Name, ErrUnplugged)
}

// close ends the port's clients and its line.
func (p *Port) close(why error) {
	p.mu.Lock()
	p.closed = why
	p.rememberLocked()
	for len(p.clients) > 0 {
		p.clients[0].endLocked(why)
	}
	p.mu.Unlock()
	p.stop(why)
}
