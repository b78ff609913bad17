// Package drive owns typing at a device: one line and its answer, a checked paste, waiting for
// output, catching a boot and finding a baud rate. Scripts, terminals and the guard all type through it.
package drive

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"

	"consoled/internal/event"
	"consoled/ports/dialect"
	"consoled/ports/text"
	"consoled/ports/track"
)

// DefaultPatience is how long a device may be silent while an answer is due.
const DefaultPatience = 30 * time.Second

// A Console is a port's output and its keyboard.
type Console interface {
	// Next returns the output since the last call, and blocks for some.
	// It returns what is waiting even when ctx is done.
	Next(ctx context.Context) ([]byte, error)
	// Send sends exactly these bytes.
	Send(ctx context.Context, p []byte) error
	Break(ctx context.Context) error
}

// A Driver types at one console. It is not safe for concurrent use.
type Driver struct {
	// Patience is how long the device may be silent while an answer is due. A context bounds the total.
	Patience time.Duration
	// Return is what enters a line.
	Return string

	console   Console
	tracker   *track.Tracker
	dialects  *dialect.Set
	lag       time.Duration // the longest pause within a line, since this one was begun
	rejection string        // the device's first complaint since the last return
	rebooted  bool
}

// New returns a Driver. It takes over tracker, which must have read all that came before the console's first byte.
func New(console Console, tracker *track.Tracker, dialects *dialect.Set) *Driver {
	return &Driver{Patience: DefaultPatience, Return: "\r", console: console, tracker: tracker, dialects: dialects}
}

// Ready returns what the device is doing, and a *NotReadyError unless it waits at an empty prompt.
func (d *Driver) Ready() (track.Status, error) {
	done, cancel := context.WithCancel(context.Background())
	cancel()
	for {
		p, err := d.console.Next(done)
		d.feed(p)
		status := d.tracker.Status()
		switch {
		case err != nil && !errors.Is(err, context.Canceled):
			return status, err
		case len(p) > 0:
		case atPrompt(status):
			return status, nil
		default:
			return status, &NotReadyError{status}
		}
	}
}

// Wake is Ready, but first sends one return to a device whose state is not known, or that asks for one.
// A return can confirm a reload, so only a person may ask for this.
func (d *Driver) Wake(ctx context.Context) error {
	before, err := d.Ready()
	if notReady, ok := errors.AsType[*NotReadyError](err); !ok || !notReady.Wakeable() {
		return err
	}
	if err := d.pressReturn(ctx); err != nil {
		return err
	}
	r := &reply{Driver: d, before: before, out: io.Discard, begun: true}
	if err := r.await(ctx); !isAnswer(err) {
		return err
	}
	_, err = d.Ready()
	return err
}

// Exec runs one line at the prompt, and writes its output to out: no echo, prompt or pager.
// It sends nothing unless the device is Ready, and never answers a question.
func (d *Driver) Exec(ctx context.Context, line string, out io.Writer) error {
	if err := checkLine(line); err != nil {
		return err
	}
	if strings.TrimSpace(line) == "" {
		return errors.New("the command is empty")
	}
	before, err := d.Ready()
	if err != nil {
		return err
	}
	if err := d.enterCommand(ctx, line); err != nil {
		return err
	}
	return (&reply{Driver: d, before: before, typed: line, out: out}).await(ctx)
}

// Wait returns the first new line that matches re. The line may be unfinished, as a prompt is.
func (d *Driver) Wait(ctx context.Context, re *regexp.Regexp) (string, error) {
	var screen text.Cleaner
	var found []string
	match := func(line []byte) {
		if found == nil && re.Match(line) {
			found = append(found, string(line))
		}
	}
	for found == nil {
		p, err := d.next(ctx, time.Hour)
		if err != nil {
			return "", err
		}
		d.feed(p)
		if screen.Feed(p, match); len(screen.Partial()) > 0 {
			match(screen.Partial())
		}
	}
	return found[0], nil
}

func atPrompt(s track.Status) bool { return s.State.TakesCommands() && s.Typed == "" }

// next returns more output, not yet fed to the tracker, or none if the device is silent for that long.
func (d *Driver) next(ctx context.Context, within time.Duration) ([]byte, error) {
	if ctx.Err() != nil {
		return nil, ended(ctx)
	}
	brief, cancel := context.WithTimeout(ctx, within)
	defer cancel()
	p, err := d.console.Next(brief)
	switch {
	case len(p) > 0:
		return p, nil
	case ctx.Err() != nil:
		return nil, ended(ctx)
	case brief.Err() != nil:
		return nil, nil
	default:
		return nil, err
	}
}

// settle reads until the device has been silent for lull, or limit has passed, and returns what it read.
func (d *Driver) settle(ctx context.Context, lull, limit time.Duration) (all []byte, err error) {
	for end := time.Now().Add(limit); time.Now().Before(end); {
		p, err := d.next(ctx, lull)
		if len(p) == 0 {
			return all, err
		}
		d.feed(p)
		all = append(all, p[:min(len(p), maxEcho-len(all))]...)
	}
	return all, nil
}

// skipLine reads to the end of the line.
func (d *Driver) skipLine(ctx context.Context) error {
	for {
		p, err := d.next(ctx, d.Patience)
		if len(p) == 0 {
			return d.orSilence(err)
		}
		if d.feed(p); bytes.ContainsRune(p, '\n') {
			return nil
		}
	}
}

func (d *Driver) feed(p []byte) {
	for _, e := range d.tracker.Feed(p, time.Now()) {
		if e.Kind == event.CommandError && d.rejection == "" {
			d.rejection = e.Line
		}
		d.rebooted = d.rebooted || e.Kind == event.Reboot
	}
}

func (d *Driver) orSilence(err error) error {
	if err != nil {
		return err
	}
	return fmt.Errorf("%w: the device was silent for %v and showed no prompt", ErrTimeout, d.Patience)
}

func ended(ctx context.Context) error {
	cause := context.Cause(ctx)
	if errors.Is(cause, context.DeadlineExceeded) {
		return ErrTimeout
	}
	return cause
}
