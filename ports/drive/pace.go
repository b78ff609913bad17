package drive

import (
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"consoled/ports/dialect"
)

// textLull is the silence that ends the answer to a line that was typed at no known prompt.
const textLull = 10 * time.Millisecond

// A Pacer passes on what a person pastes while they watch. Unlike Paste it changes only the timing:
// every byte goes as it came, past rejected lines and into questions. A bad echo stops it all the same.
type Pacer struct {
	Lines    int   // how many have been entered
	Rejected []int // the numbers of those that the device refused

	driver *Driver
	due    *reply
}

// Pace returns a Pacer that begins wherever the device is.
func (d *Driver) Pace() *Pacer { return &Pacer{driver: d} }

// Type waits for the answer to the line before, and sends line with its end, if it has one.
func (p *Pacer) Type(ctx context.Context, line string) error {
	if err := p.await(ctx); err != nil {
		return err
	}
	d, typed := p.driver, strings.TrimRight(line, "\r\n")
	at := d.tracker.Status()
	if IsText(typed) && typed != line && at.State != dialect.Password && at.State != dialect.Confirm {
		if err := d.typeLine(ctx, typed, true); err != nil {
			return err
		}
		line, at = line[len(typed):], d.tracker.Status()
	}
	p.due = &reply{Driver: d, before: at, out: io.Discard, enough: echoPatience}
	if at.Prompt == "" || d.dialects.OpensBlock(at.Platform, typed) != nil {
		p.due.enough = textLull
	}
	p.Lines++
	return d.enter(ctx, line)
}

func (p *Pacer) await(ctx context.Context) error {
	if p.due == nil {
		return nil
	}
	err := p.due.await(ctx)
	if _, ok := errors.AsType[*RejectedError](err); ok && p.due.enough != textLull {
		p.Rejected = append(p.Rejected, p.Lines)
	}
	if isAnswer(err) {
		return nil
	}
	return err
}

// IsText reports whether a device's line editor would only echo line.
func IsText(line string) bool { return checkLine(line) == nil && !strings.Contains(line, "\t") }
