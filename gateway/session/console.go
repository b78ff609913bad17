package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"consoled/internal/config"
	"consoled/internal/event"
	"consoled/ports"
	"consoled/ports/text"
)

// A Claim is what an attachment wants of the keyboard.
type Claim int

// The claims.
const (
	IfFree Claim = iota
	WatchOnly
	Force
)

// An Exit is where the user went from a console or a workspace.
type Exit int

// The exits.
const (
	Left Exit = iota
	ToConsole
	ToWorkspace
)

// join attaches the session to a port, and claims the keyboard. It returns why it did not get it.
func (s *Session) join(p *ports.Port, kind ports.Kind, claim Claim) (c *ports.Client, watching, err error) {
	need := Watch
	if claim == Force {
		need = Type
	}
	if err := s.Require(need); err != nil {
		return nil, nil, err
	}
	if c, err = s.Attach(p, kind, ""); err != nil {
		return nil, nil, err
	}
	for above := s; above != nil; above = above.parent {
		above.attached.Store(c)
	}
	switch claim {
	case Force:
		watching = s.seize(c)
	case WatchOnly:
		watching = errors.New("you asked only to watch")
	default:
		if watching = s.Require(Type); watching == nil {
			watching = c.Take()
		}
	}
	how := "watching"
	if watching == nil {
		how = "with the keyboard"
	}
	s.Audit("attach", p.Name(), how)
	return c, watching, nil
}

// Break sends a BREAK on the port that the session is attached to, and tells the user how that went.
func (s *Session) Break() (sent bool) {
	c := s.attached.Load()
	if c == nil {
		return false
	}
	if err := c.Break(s.ctx); err != nil {
		c.Tell("%v", err)
		return false
	}
	c.Tell("BREAK sent")
	return true
}

func (s *Session) seize(c *ports.Client) error {
	if err := s.Require(Type); err != nil {
		return err
	}
	from, err := c.Seize()
	if from != "" {
		s.Audit("takeover", c.Port().Name(), "from "+from)
		c.Tell("you took the keyboard from %s", from)
	}
	return err
}

// A Console is a person's attachment to a port. It lasts while they move between its plain view
// and the workspace, so the keyboard stays theirs.
type Console struct {
	*Session
	Client *ports.Client

	watching  error
	queue     queue
	sent      chan struct{} // closed when the sender has stopped
	bracketed bool          // the sender is within a paste that the device asked to have marked
}

// OpenConsole attaches the session to a port that it was granted.
func (s *Session) OpenConsole(p *ports.Port, claim Claim) (*Console, error) {
	client, watching, err := s.join(p, ports.Terminal, claim)
	if err != nil {
		return nil, err
	}
	c := &Console{Session: s, Client: client, watching: watching, queue: queue{more: make(chan struct{}, 1)}, sent: make(chan struct{})}
	go c.send(s.ctx)
	return c, nil
}

// Close leaves the port. Keys that a device takes promptly still reach it; the rest never do.
func (c *Console) Close() {
	prompt, cancel := context.WithTimeout(context.Background(), 250*time.Millisecond)
	defer cancel()
	c.finishInput(prompt)
	c.Client.Close()
	c.queue.discard()
	<-c.sent
}

// finishInput takes no more keys, and waits until those typed have gone out or ctx ends.
func (c *Console) finishInput(ctx context.Context) {
	c.queue.close()
	select {
	case <-c.sent:
	case <-ctx.Done():
	}
	_ = c.Client.Drain(ctx) // it drops the rest
}

// Escape is the keys that start a console command for this user.
func (s *Session) Escape() config.Escape { return cmp.Or(s.Settings().Escape, s.Config().SSH.Escape) }

// Banner is the one line that greets an attachment. It holds nothing that a script could take for a prompt.
func (c *Console) Banner() string {
	info := c.Client.Port().Info()
	parts := []string{info.Name + " at " + info.Settings.String()}
	if info.Settings.Remote() {
		parts[0] = info.Name
	}
	add := func(when bool, format string, args ...any) {
		if when {
			parts = append(parts, fmt.Sprintf(format, args...))
		}
	}
	add(!info.Connected, "%s", cmp.Or(info.Fault, "unplugged"))
	add(info.Paused, "recording is paused")
	add(!info.Paused && !info.Recording, "NOT RECORDING (%v)", c.Manager.Recorder().Err())
	for _, e := range slices.Backward(c.Client.Port().Events()) {
		if e.Kind == event.LeftLoggedIn {
			add(e.Subject != c.User && info.State.TakesCommands() && !info.LastOutput.After(e.Time), "%s", e.Note)
			break
		}
	}
	add(c.watching != nil && c.May(Type), "%v, %s f takes it", c.watching, c.Escape())
	add(!c.May(Type), "watching")
	add(true, "%[1]s q leaves, %[1]s ? helps", c.Escape())
	return "[consoled: " + text.Safe(strings.Join(parts, "; ")) + "]\r\n"
}

// Replay returns the last screenful as this user may see it, with nothing in it that a terminal would answer.
func (c *Console) Replay(ctx context.Context, rows int) []byte {
	const most = 16 << 10
	data := c.Client.Replay(ctx, most)
	if filter := c.Filter(); filter != nil {
		var cleaner text.Cleaner
		var lines []string
		cleaner.Feed(data, func(line []byte) { lines = append(lines, filter(string(line))) })
		if lines = append(lines, filter(string(cleaner.Partial()))); len(data) == most {
			lines = lines[1:] // its start, which would show that it holds a secret, is cut off
		}
		data = []byte(strings.Join(lines, "\r\n"))
	}
	for i := len(data) - 1; i >= 0; i-- {
		if data[i] == '\n' {
			if rows--; rows <= 0 {
				return text.Replay(data[i+1:])
			}
		}
	}
	return text.Replay(data)
}

// Serve shows the console or, from ToWorkspace, the workspace, until the user leaves the port.
func (c *Console) Serve(t *Terminal, exit Exit) (err error) {
	for exit != Left && err == nil {
		if exit == ToWorkspace {
			if exit, err = c.Workspace(c.ctx, c, t); exit == ToConsole && !t.Dumb() {
				c.replay(t)
			}
			continue
		}
		exit, err = c.Run(c.ctx, t)
		if !t.Dumb() {
			fmt.Fprint(t, saneTerminal)
		}
	}
	return err
}

// saneTerminal undoes what a device may have left on: colours, another character set, the other
// screen, a scroll region, a hidden cursor, no wrapping, and reports of the mouse, focus and pastes.
const saneTerminal = "\x18\x1b7\x1b[r\x1b8\x1b[?1047l\x1b[m\x1b(B\x0f\x1b7\x1b[r\x1b8\x1b[?25h\x1b[?7h\x1b[4l\x1b[?1l\x1b>" +
	"\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1004l\x1b[?1006l\x1b[?2004l"

// Run joins a terminal to the port until the user leaves, asks for the workspace, or ctx ends.
func (c *Console) Run(ctx context.Context, t *Terminal) (Exit, error) {
	ctx, stop := context.WithCancelCause(ctx)
	shown := make(chan struct{})
	defer func() {
		stop(nil)
		<-shown
	}()
	c.Client.Notify = t.Notify
	screen := &outlet{to: t}
	go func() {
		defer close(shown)
		defer c.Recover()
		stop(c.show(ctx, screen))
	}()

	exit, err := c.readKeys(ctx, t)
	if errors.Is(err, io.EOF) { // ssh -tt with its input from a file, which ends as a pipe does
		c.finishInput(ctx)
		screen.linger(ctx)
		return Left, nil
	}
	return exit, err
}

func (c *Console) show(ctx context.Context, t io.Writer) error {
	for ctx.Err() == nil {
		data, err := c.Client.Next(ctx)
		if err != nil {
			return err
		}
		if _, err := Screen(t, c.Client.Port()).Write(data); err != nil {
			return err
		}
	}
	return nil
}
