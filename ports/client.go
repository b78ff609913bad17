package ports

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"consoled/internal/event"
	"consoled/internal/wake"
	"consoled/ports/record"
	"consoled/ports/track"
)

// A Kind says what a client needs when it cannot have every byte.
type Kind string

const (
	// A Terminal's user must not type at old output, so after a gap it skips to live.
	Terminal Kind = "terminal"
	// A Pipe catches up from the recording, and stays through an unplug.
	Pipe Kind = "pipe"
	// A Script fails at a gap or an unplug, since it no longer knows what it is typing at.
	Script Kind = "script"
)

const (
	// MaxClients is how many attachments one port takes. An admin is let in beyond it.
	MaxClients = 64
	maxNotices = 32
	maxChunk   = 32 << 10
)

// ErrLeft is what a client gets after its own Close.
var ErrLeft = errors.New("left the port")

// A Presence is one attachment to a port.
type Presence struct {
	event.Actor
	Kind    Kind      `json:"kind"`
	Doing   string    `json:"doing"` // such as "catch"; empty for a plain attachment
	Since   time.Time `json:"since"`
	Writing bool      `json:"writing"`
}

// A Client follows a port's output from its own cursor, and may take the keyboard.
// One goroutine calls Next; any may call the rest.
type Client struct {
	Presence
	// Notify, if set, gets what a person should be told, in order with the output. Next calls it.
	Notify func(notice string)

	port *Port
	wake chan struct{}
	buf  []byte

	// The port's mutex guards the rest.
	cursor  int64
	notices []notice
	err     error // ends Next
	left    bool
	typed   bool
	lender  *Client // gets the keyboard back
	private *ring   // takes the port's output during a transfer

	handedBack []byte
}

type notice struct {
	at   int64
	text string
}

// Attach adds a client that watches from now on.
func (p *Port) Attach(who event.Actor, kind Kind, doing string) (*Client, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed != nil {
		return nil, p.closed
	}
	if len(p.clients) >= MaxClients && who.Role != "admin" {
		return nil, fmt.Errorf("%s has %d clients, which is the limit: try later", p.entry.Name, MaxClients)
	}
	c := &Client{Presence: Presence{Actor: who, Kind: kind, Doing: doing, Since: time.Now()}, port: p, wake: make(chan struct{}, 1), cursor: p.ring.end}
	p.clients = append(p.clients, c)
	p.recording.Mark(record.MarkAttach, c.String()+" attached")
	if kind == Terminal {
		p.seenLocked(who.User)
	}
	p.m.changed()
	return c, nil
}

func (p Presence) String() string {
	if p.Doing != "" {
		return fmt.Sprintf("%s (%s)", p.User, p.Doing)
	}
	return p.User
}

// Sentence says who this is, and whether they may type.
func (p Presence) Sentence() string {
	if p.Writing {
		return p.String() + " has the keyboard"
	}
	return p.String() + " watches"
}

// Port is the port that the client is on.
func (c *Client) Port() *Port { return c.port }

// Tracker returns a tracker of the client's own, and skips the output that it already knows, so
// that the two are in step. A prompt that is not nil replaces the port's.
func (c *Client) Tracker(prompt *regexp.Regexp) *track.Tracker {
	p := c.port
	p.mu.Lock()
	defer p.mu.Unlock()
	options := p.trackOptionsLocked()
	options.Prompt, options.Alerts, options.OnLine = cmp.Or(prompt, options.Prompt), nil, nil
	c.cursor = p.ring.end
	return p.tracker.Clone(options)
}

// Skip drops the output that Next has yet to return.
func (c *Client) Skip() {
	c.port.mu.Lock()
	defer c.port.mu.Unlock()
	c.cursor = c.port.ring.end
}

// Replay returns up to n recorded bytes that end where Next goes on.
func (c *Client) Replay(ctx context.Context, n int) []byte {
	p := c.port
	p.mu.Lock()
	data := p.replayLocked(n, c.cursor)
	p.mu.Unlock()
	if len(data) < n {
		// The recording reaches further back, but joins up only while the port stays quiet.
		older := p.Recent(ctx, n)
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.ring.end == c.cursor && len(older) > len(data) {
			return older
		}
	}
	return data
}

// Next waits for output, which is valid until the next call. It returns what is waiting even when ctx is done.
func (c *Client) Next(ctx context.Context) ([]byte, error) {
	for {
		data, notice, behind, err := c.poll()
		switch {
		case notice != "":
			if c.Notify != nil {
				c.Notify(notice)
			}
		case behind:
			if data := c.catchUp(ctx); len(data) > 0 {
				return data, nil
			}
		case len(data) > 0 || err != nil:
			return data, err
		default:
			select {
			case <-c.wake:
			case <-ctx.Done():
				return nil, context.Cause(ctx)
			}
		}
	}
}

func (c *Client) poll() (data []byte, notice string, behind bool, err error) {
	c.port.mu.Lock()
	defer c.port.mu.Unlock()
	r := cmp.Or(c.private, &c.port.ring)
	end := r.end
	if len(c.notices) > 0 {
		if first := c.notices[0]; first.at <= c.cursor || c.err != nil {
			c.notices = c.notices[1:]
			return nil, first.text, false, nil
		}
		end = min(end, c.notices[0].at)
	}
	switch {
	case c.left:
		return nil, "", false, c.err
	case c.cursor >= r.start:
		c.buf = r.read(c.buf[:0], c.cursor, min(end, c.cursor+maxChunk))
		if c.cursor += int64(len(c.buf)); len(c.buf) > 0 {
			return c.buf, "", false, nil
		}
		return nil, "", false, c.err
	case c.Kind == Script || c.private != nil:
		return nil, "", false, errors.New("output came faster than it was read, and some was missed")
	case c.Kind == Pipe:
		return nil, "", true, nil
	default:
		return nil, c.skipLocked(r.end), false, nil
	}
}

func (c *Client) skipLocked(to int64) string {
	missed := to - c.cursor
	c.cursor = to
	return fmt.Sprintf("this connection fell behind and missed %d bytes; `log` has what was recorded", missed)
}

// catchUp reads from the recording what has left the ring, and skips what is in neither.
func (c *Client) catchUp(ctx context.Context) (data []byte) {
	p := c.port
	p.mu.Lock()
	from, resume := c.cursor, p.ring.start
	p.mu.Unlock()
	for r, err := range p.recording.From(ctx, from) {
		if err != nil || len(data) >= RingSize {
			break
		}
		if r.Offset != from+int64(len(data)) {
			resume = min(resume, max(r.Offset, from+1))
			break
		}
		data = append(data, r.Data...)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if c.cursor += int64(len(data)); len(data) == 0 {
		c.notices = slices.Insert(c.notices, 0, notice{text: c.skipLocked(resume)})
	}
	return data
}

// Tell gives the client a notice of the caller's, in order with the output.
func (c *Client) Tell(format string, args ...any) {
	c.port.mu.Lock()
	defer c.port.mu.Unlock()
	c.noticeLocked(fmt.Sprintf(format, args...))
}

func (c *Client) noticeLocked(text string) {
	c.notices = append(c.notices[max(0, len(c.notices)+1-maxNotices):], notice{cmp.Or(c.private, &c.port.ring).end, text})
	wake.Up(c.wake)
}

// failLocked ends Next once it has returned what is waiting.
func (c *Client) failLocked(why error) {
	c.err = cmp.Or(c.err, why)
	wake.Up(c.wake)
}

// End detaches the client, and Next returns why.
func (c *Client) End(why error) {
	c.port.mu.Lock()
	defer c.port.mu.Unlock()
	c.endLocked(why)
}

// Close detaches the client.
func (c *Client) Close() { c.End(ErrLeft) }

func (c *Client) endLocked(why error) {
	p := c.port
	if c.left {
		return
	}
	c.left = true
	c.failLocked(why)
	p.clients = slices.DeleteFunc(p.clients, func(other *Client) bool { return other == c })
	c.releaseLocked(why)
	p.recording.Mark(record.MarkLeave, c.String()+" left")
	if c.Kind == Terminal {
		p.leftLocked(c)
	}
	p.m.changed()
}
