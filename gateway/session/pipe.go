package session

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"consoled/ports"
)

// At the end of its input a pipe stays for the answer: until the device is quiet, but not for ever.
const (
	pipeQuiet  = 300 * time.Millisecond
	pipeLinger = 5 * time.Second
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
	endless bool         // it came to watch, so the end of its input means nothing
	writing atomic.Bool  // output is on its way to the program
	written atomic.Int64 // counts the writes that are through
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
	go func() {
		defer p.session.Recover()
		if err := p.feed(ctx, in); !p.endless {
			p.linger(ctx)
			stop(err)
		}
	}()
	for ctx.Err() == nil {
		data, err := p.Next(ctx)
		if err == nil {
			p.writing.Store(true)
			_, err = out.Write(data)
			p.written.Add(1)
			p.writing.Store(false)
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

func (p *Pipe) linger(ctx context.Context) {
	for left := pipeLinger; left > 0; {
		before := p.written.Load()
		select {
		case <-time.After(pipeQuiet):
		case <-ctx.Done():
			return
		}
		if !p.writing.Load() {
			if left -= pipeQuiet; p.written.Load() == before {
				return
			}
		}
	}
}
