package session

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"consoled/internal/config"
	"consoled/internal/wake"
	"consoled/ports"
)

// MaxQueuedInput is how much of a terminal's input may wait for a slow device.
const MaxQueuedInput = 1 << 20

// A queue holds a terminal's keys until the device takes them.
type queue struct {
	more chan struct{}

	mu       sync.Mutex
	keys     []byte
	busy     bool // the sender has keys in hand
	closed   bool
	abort    context.CancelFunc // of a paced paste
	dropping bool               // overflow has been reported
	keymap   Keymap
}

// Type queues keys for the device, and never waits.
func (c *Console) Type(keys []byte) {
	if len(keys) == 0 {
		return
	}
	settings, q := c.Client.Port().Settings(), &c.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if i := bytes.LastIndexByte(keys, ctrlC); i >= 0 && (q.abort != nil || q.dropping) {
		q.discardLocked()
		q.dropping, keys = false, keys[i+1:]
	}
	// Once some is dropped, so is all that follows until the queue empties: a paste must not lose its middle.
	if q.dropping || len(q.keys)+len(keys) > MaxQueuedInput {
		if !q.dropping {
			c.Client.Tell("the device is not keeping up, so input beyond %s is dropped; Ctrl-C discards the rest", config.Size(MaxQueuedInput))
		}
		q.dropping = true
		return
	}
	q.keys = q.keymap.Append(q.keys, keys, &settings)
	wake.Up(q.more)
}

// A Keymap turns one terminal's Enter and Backspace into what a port's settings ask for.
type Keymap struct{ afterCR bool }

// Append adds what keys stand for to sent.
func (m *Keymap) Append(sent, keys []byte, port *config.Port) []byte {
	for _, key := range keys {
		switch mapEnter := port.Enter != "keep"; {
		case mapEnter && key == '\n' && m.afterCR:
		case mapEnter && (key == '\r' || key == '\n'):
			sent = append(sent, port.Return()...)
		case key == del && port.Backspace == "ctrl-h":
			sent = append(sent, '\b')
		case key == '\b' && port.Backspace == "del":
			sent = append(sent, del)
		default:
			sent = append(sent, key)
		}
		m.afterCR = key == '\r'
	}
	return sent
}

// take waits for keys and returns them all, or none once ctx has ended or no more will come.
func (q *queue) take(ctx context.Context) []byte {
	for {
		q.mu.Lock()
		keys, closed := q.keys, q.closed
		if ctx.Err() != nil {
			q.mu.Unlock()
			return nil
		}
		q.keys, q.busy, q.dropping = nil, len(keys) > 0, q.dropping && len(keys) > 0
		q.mu.Unlock()
		if len(keys) > 0 || closed {
			return keys
		}
		select {
		case <-q.more:
		case <-ctx.Done():
		}
	}
}

func (q *queue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	wake.Up(q.more)
}

func (q *queue) discard() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.discardLocked()
}

func (q *queue) discardLocked() {
	if q.abort != nil {
		q.abort()
	}
	q.keys, q.abort = nil, nil
}

// settle gives the keys typed so far a moment to go out, so that a BREAK, a takeover or a new baud rate does not overtake them.
func (q *queue) settle() {
	for range 50 {
		q.mu.Lock()
		idle := !q.busy && len(q.keys) == 0
		q.mu.Unlock()
		if idle {
			return
		}
		time.Sleep(time.Millisecond)
	}
}

// send moves queued keys to the device. What cannot be sent now is dropped, never sent late.
func (c *Console) send(ctx context.Context) {
	defer close(c.sent)
	defer c.Recover()
	var drops dropNotice
	for keys := c.queue.take(ctx); len(keys) > 0; keys = c.queue.take(ctx) {
		err := c.deliver(ctx, keys)
		if err != nil {
			c.queue.discard()
		}
		if errors.Is(err, ports.ErrNoKeyboard) && c.May(Type) {
			err = fmt.Errorf("%w; %s f takes it", err, c.Escape())
		}
		drops.tell(c.Client, err)
	}
}

// A dropNotice says why input was dropped, but not at every key.
type dropNotice struct {
	last string
	at   time.Time
}

func (d *dropNotice) tell(c *ports.Client, err error) {
	if err == nil {
		d.last = ""
	} else if err.Error() != d.last || time.Since(d.at) > 5*time.Second {
		d.last, d.at = err.Error(), time.Now()
		c.Tell("input was dropped: %v", err)
	}
}
