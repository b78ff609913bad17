package ports

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"consoled/internal/wake"
	"consoled/ports/line"
	"consoled/ports/record"
)

// ErrNoKeyboard is wrapped by every refusal to send for want of the keyboard.
var ErrNoKeyboard = errors.New("keyboard")

// keyboard is the right to send, which one client at a time has.
type keyboard struct {
	holder *Client
	// turn ends, and with it any send in progress, when the holder or the line changes.
	turn    context.Context
	endTurn context.CancelCauseFunc
}

func (k *keyboard) interrupt(why error) {
	if k.endTurn != nil {
		k.endTurn(why)
	}
	k.turn, k.endTurn = context.WithCancelCause(context.Background())
}

// passLocked hands the keyboard to a client, or to nobody.
func (p *Port) passLocked(to *Client, why error) {
	from := p.keyboard.holder
	p.keyboard.holder = to
	p.keyboard.interrupt(why)
	if from != nil {
		from.lender = nil
		if from.Doing != "" {
			from.failLocked(why)
		}
		if private := from.private; private != nil {
			unread := private.read(from.handedBack, from.cursor, private.end)
			from.private, from.cursor = nil, p.ring.end
			p.recording.Mark(record.MarkTransfer, fmt.Sprintf("%s ended; the %d bytes from the device are not recorded", from, private.end-int64(len(unread))))
			if len(unread) > 0 {
				p.ingestLocked(unread)
			}
		}
	}
	if (from == nil) != (to == nil) {
		go p.tuneOrTell()
	}
	p.m.changed()
}

// Take takes the keyboard if it is free. A client that does a job also borrows it from its own
// user's terminal, which gets it back when the job ends or at its next key.
func (c *Client) Take() error {
	p := c.port
	p.mu.Lock()
	defer p.mu.Unlock()
	switch holder := p.keyboard.holder; {
	case c.err != nil:
		return c.err
	case holder == c:
	case holder == nil:
		p.passLocked(c, nil)
	case c.Doing != "" && holder.Doing == "" && holder.Kind == Terminal && holder.User == c.User:
		c.lender = holder
		p.passLocked(c, c.heldLocked())
	default:
		return holder.heldLocked()
	}
	return nil
}

// Holding reports whether the client has the keyboard.
func (c *Client) Holding() bool {
	c.port.mu.Lock()
	defer c.port.mu.Unlock()
	return c.port.keyboard.holder == c
}

func (c *Client) heldLocked() error {
	return fmt.Errorf("%s has the %w of %s", c, ErrNoKeyboard, c.port.entry.Name)
}

// Seize takes the keyboard from whoever has it, tells everyone, and returns who that was.
func (c *Client) Seize() (from string, err error) {
	p := c.port
	p.mu.Lock()
	defer p.mu.Unlock()
	holder := p.keyboard.holder
	if c.err != nil || holder == c {
		return "", c.err
	}
	p.passLocked(c, fmt.Errorf("%s took the %w", c, ErrNoKeyboard))
	if holder == nil {
		return "", nil
	}
	p.recording.Mark(record.MarkAttach, fmt.Sprintf("%s took the keyboard from %s", c, holder))
	p.announceLocked(c, "%s took the keyboard from %s", c, holder)
	return holder.String(), nil
}

func (c *Client) releaseLocked(why error) {
	p := c.port
	if p.keyboard.holder != c {
		return
	}
	heir := c.lender
	if heir != nil && heir.left {
		heir = nil
	}
	p.passLocked(heir, why)
	if heir == nil && c.Doing == "" && p.closed == nil {
		p.announceLocked(c, "%s has left, and the keyboard is free", c)
	}
}

// Conceal gives the keyboard's holder the port's output for itself, unrecorded, until it lets go.
// A file transfer is not something to show, track or keep.
func (c *Client) Conceal(what string) error {
	p := c.port
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, err := c.lineLocked(); err != nil {
		return err
	}
	// What the client has yet to read may be the receiver's first request.
	unread := p.ring.read(nil, c.cursor, p.ring.end)
	c.private, c.cursor, c.notices = &ring{}, 0, nil
	c.private.write(unread, 0)
	p.recording.Mark(record.MarkTransfer, fmt.Sprintf("%s began: %s", c, what))
	p.announceLocked(c, "%s began: %s", c, what)
	return nil
}

// HandBack returns concealed output that turned out to be no part of the transfer. It is shown and
// recorded when the client lets go.
func (c *Client) HandBack(data []byte) {
	c.port.mu.Lock()
	defer c.port.mu.Unlock()
	c.handedBack = bytes.Clone(data)
}

// lineLocked returns the line if the client may use it now.
func (c *Client) lineLocked() (line.Line, error) {
	p := c.port
	if holder := p.keyboard.holder; holder != nil && holder.lender == c && c.err == nil {
		p.passLocked(c, fmt.Errorf("%s pressed a key and took the %w back", c, ErrNoKeyboard))
	}
	switch holder := p.keyboard.holder; {
	case c.err != nil:
		return nil, c.err
	case holder == nil:
		return nil, fmt.Errorf("you do not have the %w", ErrNoKeyboard)
	case holder != c:
		return nil, holder.heldLocked()
	case p.line == nil:
		return nil, p.downLocked()
	}
	return p.line, nil
}

// Send sends exact bytes, with the port's fixed delays, and waits while the device takes none.
// What it could not send is never sent later. With no data it only says whether it could send.
func (c *Client) Send(ctx context.Context, data []byte) error {
	p := c.port
	p.mu.Lock()
	l, err := c.lineLocked()
	turn, charDelay, lineDelay := p.keyboard.turn, time.Duration(p.settings.CharDelay), time.Duration(p.settings.LineDelay)
	if c.private != nil {
		charDelay, lineDelay = 0, 0
	}
	if err == nil {
		p.epoch += uint64(min(len(data), 1))
		p.sent += uint64(len(data))
		c.typed = true
	}
	p.mu.Unlock()
	if err != nil {
		return err
	}

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(turn, func() { cancel(context.Cause(turn)) })()
	for len(data) > 0 {
		n, pause := len(data), time.Duration(0)
		if charDelay > 0 {
			n, pause = 1, charDelay
		}
		if i := bytes.IndexAny(data[:n], "\r\n"); i >= 0 && lineDelay > 0 {
			n, pause = i+1, lineDelay
		}
		if _, err := l.Send(ctx, data[:n]); err != nil {
			if serial, ok := l.(line.Serial); ok {
				_ = serial.Discard() // fails only where the line is gone, with its queue
			}
			return cmp.Or(context.Cause(ctx), fmt.Errorf("%s is %w: %w", p.Name(), ErrUnplugged, err))
		}
		if data = data[n:]; pause > 0 {
			if !wake.After(ctx, pause) {
				return context.Cause(ctx)
			}
		}
	}
	return nil
}

// Drain waits until what was sent has left the machine. If ctx ends first, the rest never does.
func (c *Client) Drain(ctx context.Context) error {
	for {
		serial, err := c.port.Serial()
		if err != nil || !c.Holding() || serial.Health().Unsent == 0 {
			return nil
		}
		if !wake.After(ctx, 10*time.Millisecond) { // tcdrain cannot be interrupted
			return errors.Join(context.Cause(ctx), serial.Discard())
		}
	}
}

// Serial returns the UART to the keyboard's holder, for DTR and RTS.
func (c *Client) Serial() (line.Serial, error) {
	c.port.mu.Lock()
	_, err := c.lineLocked()
	c.port.mu.Unlock()
	if err != nil {
		return nil, err
	}
	return c.port.Serial()
}

// Break sends a BREAK, and notes it in the recording and the audit trail.
func (c *Client) Break(ctx context.Context) error {
	if err := c.sendBreak(ctx); err != nil {
		return fmt.Errorf("BREAK was not sent: %w", err)
	}
	p := c.port
	p.recording.Mark(record.MarkBreak, c.String()+" sent BREAK")
	p.m.Audit.Record(c.Actor, "break", p.Name(), c.Doing)
	return nil
}

// sendBreak first makes sure that nothing is stuck in the way. The kernel would wait behind that
// without limit, and then halt a device long after anyone asked.
func (c *Client) sendBreak(ctx context.Context) error {
	const patience = 5 * time.Second // the kernel's queue at 9600 baud
	p := c.port
	if serial, err := c.Serial(); err == nil && p.Settings().Flow == "rtscts" {
		if modem := serial.Health().Modem; modem != nil && !modem.CTS { // an adapter's own queue cannot be seen
			return errors.New("flow is rtscts and CTS is low: set flow to none first")
		}
	}
	ctx, cancel := context.WithTimeoutCause(ctx, patience, errors.New("the input before it would not go out, and has been dropped: try again"))
	defer cancel()
	if err := c.Drain(ctx); err != nil {
		return err
	}
	p.mu.Lock()
	l, err := c.lineLocked()
	if err == nil {
		p.epoch++
	}
	p.mu.Unlock()
	if err != nil {
		return err
	}
	return l.Break()
}
