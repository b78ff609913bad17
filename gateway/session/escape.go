package session

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"consoled/internal/config"
	"consoled/ports"
)

// An escapeKey is what one key does after the escape. It has a way out or something to run.
type escapeKey struct {
	keys string // the first is the one shown; conserver's follow
	help string
	need Right
	exit Exit
	run  func(*Console, context.Context, *Terminal) error
}

func escapeKeys() []escapeKey {
	return []escapeKey{
		{keys: "q.", help: "leave", need: Watch, exit: Left},
		{keys: "?", help: "this help", need: Watch, run: (*Console).help},
		{keys: "b", help: "send BREAK", need: Type, run: (*Console).sendBreak},
		{keys: "f", help: "take the keyboard", need: Type, run: (*Console).takeKeyboard},
		{keys: "w", help: "who is here", need: Watch, run: (*Console).who},
		{keys: "r", help: "replay the last screenful", need: Watch, run: func(c *Console, _ context.Context, t *Terminal) error {
			t.Notify("replay")
			c.replay(t)
			return nil
		}},
		{keys: "s", help: "line settings", need: Type, run: (*Console).lineSettings},
		{keys: "p", help: "pause or resume recording", need: Type, run: func(c *Console, _ context.Context, _ *Terminal) error {
			return c.Pause(!c.Client.Port().Info().Paused)
		}},
		{keys: "o", help: "observer workspace", need: Watch, exit: ToWorkspace},
	}
}

// readKeys queues the device's keys and acts on the escape. It never waits for the device.
func (c *Console) readKeys(ctx context.Context, t *Terminal) (Exit, error) {
	for escape := []byte(c.Escape()); ; {
		keys, err := t.Keys(ctx)
		if err != nil {
			return Left, err
		}
		before, after, found := bytes.Cut(keys, escape[:1])
		c.Type(before)
		if !found {
			continue
		}
		t.Unread(after)
		if len(escape) > 1 {
			if keys, err = t.Keys(ctx); err != nil {
				return Left, err
			}
			keys, found = bytes.CutPrefix(keys, escape[1:])
			if t.Unread(keys); !found {
				c.Type(escape[:1])
				continue
			}
		}
		switch key, err := t.key(ctx); {
		case err != nil:
			return Left, err
		case key == escape[0]:
			c.Type(escape[:1])
		default:
			if exit := c.Obey(ctx, t, key); exit != ToConsole {
				return exit, nil
			}
		}
	}
}

// key reads one key. The rest of a sequence such as an arrow's goes with it, and not to the device.
func (t *Terminal) key(ctx context.Context) (byte, error) {
	keys, err := t.Keys(ctx)
	if err != nil {
		return 0, err
	}
	if keys[0] != esc && keys[0] <= del {
		t.Unread(keys[1:])
	}
	return keys[0], nil
}

// Obey does what a key means after the escape, and tells t of the outcome.
func (c *Console) Obey(ctx context.Context, t *Terminal, key byte) Exit {
	c.queue.settle()
	for _, k := range escapeKeys() {
		if !strings.Contains(k.keys, strings.ToLower(string(key))) {
			continue
		}
		err := c.Require(k.need)
		if err == nil && k.run == nil {
			return k.exit
		} else if err == nil {
			err = k.run(c, ctx, t)
		}
		if err != nil && !errors.Is(err, context.Canceled) {
			t.Notify(err.Error())
		}
		return ToConsole
	}
	t.Notify(fmt.Sprintf("nothing was sent; %s ? lists the keys", c.Escape()))
	return ToConsole
}

func (c *Console) help(_ context.Context, t *Terminal) error {
	t.Notify(fmt.Sprintf("press %s and then", c.Escape()))
	for _, k := range escapeKeys() {
		if c.May(k.need) {
			fmt.Fprintf(t, "  %c  %s\r\n", k.keys[0], k.help)
		}
	}
	fmt.Fprintf(t, "  %[1]s  send %[1]s itself\r\n", c.Escape()[:1])
	return nil
}

func (c *Console) sendBreak(context.Context, *Terminal) error {
	c.Break()
	return nil
}

func (c *Console) takeKeyboard(context.Context, *Terminal) error {
	before := c.Client.Port().Info().Writer
	err := c.seize(c.Client)
	if err == nil && (before == "" || before == c.User) {
		c.Client.Tell("you have the keyboard")
	}
	return err
}

func (c *Console) who(_ context.Context, t *Terminal) error {
	var people []string
	for _, p := range c.Client.Port().Info().Clients {
		people = append(people, fmt.Sprintf("%s, from %s since %s", p.Sentence(), p.From, p.Since.Format(time.TimeOnly)))
	}
	t.Notify(strings.Join(people, "; "))
	return nil
}

func (c *Console) replay(t *Terminal) {
	_, rows := t.Size()
	_, _ = t.Write(c.Replay(c.ctx, rows-1)) // a failure ends the console's next write too
}

func (c *Console) lineSettings(ctx context.Context, t *Terminal) error {
	p := c.Client.Port()
	t.Notify(fmt.Sprintf("the line is %s; a change here lasts until a restart", p.Settings().Line))
	answer, err := t.ReadLine(ctx, "New settings, such as 115200 or 9600 7E1 rtscts, or reset: ")
	if err != nil || strings.TrimSpace(answer) == "" {
		return err
	}
	if _, err = p.Override(config.LineValues(answer), c.User); err == nil {
		c.Audit("port set", p.Name(), "--temporary "+answer)
	}
	return err
}

// Pause stops or resumes recording the console's port.
func (c *Console) Pause(paused bool) error { return c.SetPaused(c.Client.Port(), paused) }

// SetPaused stops or resumes recording a port that the session was granted.
func (s *Session) SetPaused(p *ports.Port, paused bool) error {
	if err := s.Require(Type); err != nil {
		return err
	}
	action := "resume"
	if paused {
		action = "pause"
	}
	s.Audit(action, p.Name(), "")
	return p.Pause(paused, s.User)
}
