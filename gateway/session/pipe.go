package session

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"consoled/internal/wake"
	"consoled/ports"
)

// OpenPipe attaches the session to a port that it was granted, for a program: every byte passes
// unchanged both ways, and notices go to notify. The client is the caller's to close.
func (s *Session) OpenPipe(p *ports.Port, claim Claim, notify func(string)) (*Pipe, error) {
	c, watching, err := s.join(p, ports.Pipe, claim)
	if err != nil {
		return nil, err
	}
	c.Notify = notify
	info := p.Info()
	switch {
	case watching != nil && claim != WatchOnly && s.May(Type):
		c.Tell("watching only: %v", watching)
	case !info.Connected:
		c.Tell("%s is not connected; waiting for it", info.Name)
	case !info.Recording:
		c.Tell("%s is not being recorded", info.Name)
	}
	return &Pipe{Client: c, Watching: watching, session: s, endless: claim == WatchOnly || !s.May(Type)}, nil
}

// A Pipe is a program's attachment to a port.
type Pipe struct {
	*ports.Client
	// Watching says why the pipe did not get the keyboard.
	Watching error

	session *Session
	endless bool // it came to watch, so the end of its input means nothing
}

// Await gets the keyboard, if the pipe does not have it, as soon as it is free but within patience.
func (p *Pipe) Await(patience time.Duration) error {
	if err := p.session.Require(Type); err != nil || p.Holding() {
		return err
	}
	changed, leave := p.session.Bus.Changed.Subscribe(1)
	defer leave()
	for giveUp := time.After(patience); ; {
		err := p.Take()
		if err == nil {
			p.session.Audit("attach", p.Port().Name(), "took the free keyboard")
		}
		if !errors.Is(err, ports.ErrNoKeyboard) {
			return err
		}
		select {
		case <-changed:
		case <-giveUp:
			return err
		}
	}
}

// Run copies both ways until the input ends and has drained. It fails if any input was dropped.
func (p *Pipe) Run(in io.Reader, out io.Writer) error {
	ctx, stop := context.WithCancelCause(p.session.ctx)
	defer stop(nil)
	output := &outlet{to: out}
	go func() {
		defer p.session.Recover()
		if err := p.feed(ctx, in); !p.endless {
			output.linger(ctx)
			stop(err)
		}
	}()
	for ctx.Err() == nil {
		data, err := p.Next(ctx)
		if err == nil {
			_, err = output.Write(data)
		}
		if err != nil {
			stop(err)
		}
	}
	if err := context.Cause(ctx); err != io.EOF { //nolint:errorlint // only feed's own
		return err
	}
	return nil
}

func (p *Pipe) feed(ctx context.Context, in io.Reader) (result error) {
	var drops dropNotice
	result = io.EOF
	for buf := make([]byte, 2048); ctx.Err() == nil; {
		n, readErr := in.Read(buf)
		if n > 0 {
			err := p.Send(ctx, buf[:n])
			if drops.tell(p.Client, err); err != nil {
				result = errors.New("some input did not reach the device: " + err.Error())
			}
		}
		if readErr != nil {
			break
		}
	}
	if err := p.Drain(ctx); err != nil {
		return err
	}
	return result
}

// An outlet carries a device's output to a client, and knows when that has stopped.
type outlet struct {
	to      io.Writer
	writing atomic.Bool  // output is on its way to the client
	written atomic.Int64 // counts the writes that are through
}

func (o *outlet) Write(p []byte) (int, error) {
	o.writing.Store(true)
	defer o.writing.Store(false)
	defer o.written.Add(1)
	return o.to.Write(p)
}

// linger waits for the answer to a client's last input: until the device is quiet, but not for ever.
func (o *outlet) linger(ctx context.Context) {
	const quiet, longest = 300 * time.Millisecond, 5 * time.Second
	for left := longest; left > 0; {
		before := o.written.Load()
		if !wake.After(ctx, quiet) {
			return
		}
		if !o.writing.Load() {
			if left -= quiet; o.written.Load() == before {
				return
			}
		}
	}
}
