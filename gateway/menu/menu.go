// Package menu owns the screens that a person sees: the list of ports, a port's settings and log,
// the approvals inbox and the observer's workspace. It draws and reads keys; session, command and
// ai decide what may happen.
package menu

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"consoled/gateway/session"
	"consoled/internal/event"
	"consoled/ports"
)

// maxMissed is how many events an attachment is greeted with.
const maxMissed = 5

// A choice is a port to attach to, and how.
type choice struct {
	port  string
	claim session.Claim
	view  session.Exit
}

// Run shows the menu, and each port chosen from it, until the user quits or the session ends.
func Run(s *session.Session, t *session.Terminal) error {
	if err := s.Require(session.Watch); err != nil {
		return err
	}
	choose := (&list{}).choose
	if t.Dumb() {
		choose = choosePlainly
	}
	for trouble := error(nil); ; {
		chosen, err := choose(s, t, trouble)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil || chosen.port == "" {
			return err
		}
		trouble = attach(s.Child(), t, chosen)
	}
}

func attach(s *session.Session, t *session.Terminal, chosen choice) error {
	defer s.Close()
	p, err := s.Port(chosen.port)
	if err != nil {
		return err
	}
	missed := missedBy(s, p) // attaching marks them as seen
	c, err := s.OpenConsole(p, chosen.claim)
	if err != nil {
		return err
	}
	defer c.Close()
	if chosen.view == session.ToConsole {
		greet(c, t, missed)
	}
	defer fmt.Fprint(t, "\r\n")
	if err := c.Serve(t, chosen.view); err != nil {
		return fmt.Errorf("%s: %w", p.Name(), err)
	}
	return nil
}

// greet replays the last screenful. Our own lines go just above the prompt, where no replay can
// erase them or push them off the screen.
func greet(c *session.Console, t *session.Terminal, missed []event.Event) {
	_, rows := t.Size()
	replay := c.Replay(c.Context(), rows)
	var out bytes.Buffer
	if t.Dumb() {
		replay = []byte(ansi.Strip(string(replay)))
	} else { // another port's output is scrolled away, so that nobody takes it for this one's
		out.WriteString(strings.Repeat("\n", rows-1) + ansi.CursorHomePosition + ansi.EraseScreenBelow)
	}
	prompt := bytes.LastIndexByte(replay, '\n') + 1
	if out.Write(replay[:prompt]); prompt > 0 {
		out.WriteByte('\r')
	}
	for _, line := range news(missed) {
		fmt.Fprintf(&out, "[consoled: %s]\r\n", line)
	}
	out.WriteString(c.Banner())
	out.Write(replay[prompt:])
	_, _ = t.Write(out.Bytes()) // a failure ends the console's next write too
}

// missedBy returns what is worth telling of the time since the user was last on a port.
func missedBy(s *session.Session, p *ports.Port) []event.Event {
	missed := slices.DeleteFunc(p.Missed(s.User), func(e event.Event) bool { return e.Kind == event.CommandError })
	for i, e := range missed {
		missed[i] = s.Shown(e)
	}
	return missed
}

// news tells of the latest missed events, a line each.
func news(missed []event.Event) (lines []string) {
	if len(missed) == 0 {
		return nil
	}
	lines = append(lines, "since you left: "+tally(missed))
	for _, e := range missed[max(0, len(missed)-maxMissed):] {
		lines = append(lines, "  "+clock(e.Time)+"  "+cut(safe(e.Note), 200))
	}
	return lines
}

// ended returns why a context ended, unless its work was simply done.
func ended(ctx context.Context) error {
	if err := context.Cause(ctx); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}
