package drive

import (
	"context"
	"errors"
	"regexp"
	"time"

	"consoled/ports/dialect"
	"consoled/ports/text"
)

const (
	// MaxCatch is how long a catch waits, so that a forgotten one cannot park a later reboot.
	MaxCatch = 10 * time.Minute

	// A boot that does not say when it listens is interrupted again and again, for as long as ROMMON listens.
	insistEvery = 500 * time.Millisecond
	insistFor   = time.Minute
)

// The ways in which a catch fails once the boot has begun.
var (
	ErrMissed = errors.New("the device booted all the way: it may ignore that interruption")
	ErrUnsure = errors.New("the boot was interrupted, but no known bootloader prompt followed: attach to see")
)

// CatchOptions take the place of what the dialects know.
type CatchOptions struct {
	Break bool
	Key   string
	On    *regexp.Regexp // the line that shows it is time
}

// A catcher watches a boot go by.
type catcher struct {
	*Driver
	CatchOptions
	how    dialect.Catch
	last   time.Time // of the latest interruption
	due    time.Time // of the next interruption, if one is to come
	until  time.Time // when to stop insisting
	screen text.Cleaner
	cued   bool // by the line that is still being printed
}

// Catch waits for the next boot, stops it, and returns the bootloader's prompt. It sends nothing until then.
func (d *Driver) Catch(ctx context.Context, opts CatchOptions) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, MaxCatch)
	defer cancel()
	c := &catcher{Driver: d, CatchOptions: opts}
	if s := d.tracker.Status(); s.State == dialect.Bootloader && s.Prompt == "" {
		c.consider([]byte(s.Typed)) // a countdown is running already
	}
	for sent := false; ; {
		within := MaxCatch
		if !c.due.IsZero() {
			within = time.Until(c.due)
		} else if sent {
			within = d.Patience
		}
		p, err := d.next(ctx, within)
		if err != nil {
			return "", err
		}
		c.read(p)
		switch s := d.tracker.Status(); {
		case sent && s.State == dialect.Bootloader && s.Prompt != "":
			return s.Prompt, nil
		case sent && (s.State == dialect.Login || s.State == dialect.PressReturn):
			return "", ErrMissed
		case c.due.IsZero() && sent && len(p) == 0:
			return "", ErrUnsure
		case !c.due.IsZero() && !time.Now().Before(c.due):
			if err := c.interrupt(ctx); err != nil {
				return "", err
			}
			sent = true
		}
	}
}

func (c *catcher) read(p []byte) {
	c.rebooted = false
	c.feed(p)
	if c.rebooted && c.On == nil && (c.Break || c.Key != "") {
		c.plan(dialect.Catch{}, true)
	}
	c.screen.Feed(p, func(line []byte) {
		c.consider(line)
		c.cued = false
	})
	c.consider(c.screen.Partial())
}

// consider plans an interruption if line is the cue for one.
func (c *catcher) consider(line []byte) {
	if c.cued || len(line) == 0 {
		return
	}
	how, known := c.dialects.CatchAt(c.tracker.Status().Platform, string(line))
	if c.On != nil {
		known = c.On.Match(line)
	}
	if known {
		c.cued = true
		c.plan(how, how.Break || c.Break)
	}
}

func (c *catcher) plan(how dialect.Catch, insist bool) {
	if c.Break || c.Key != "" {
		how = dialect.Catch{Break: c.Break, Key: c.Key}
	}
	c.how, c.due, c.until = how, time.Now(), time.Time{}
	if again := c.last.Add(insistEvery); again.After(c.due) { // a cue may run over two lines
		c.due = again
	}
	if insist {
		c.until = c.due.Add(insistFor)
	}
}

func (c *catcher) interrupt(ctx context.Context) error {
	c.last = time.Now()
	if c.due = c.last.Add(insistEvery); c.due.After(c.until) {
		c.due = time.Time{}
	}
	if c.how.Break {
		return c.console.Break(ctx)
	}
	return c.console.Send(ctx, []byte(c.how.Key))
}
