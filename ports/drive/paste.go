package drive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"consoled/ports/dialect"
	"consoled/ports/text"
	"consoled/ports/track"
)

const (
	// MaxPaste is the size of the largest text that ReadLines takes: over an hour's typing at 9600 baud.
	MaxPaste = 4 << 20
	// blindLull is the silence that ends an unchecked line's answer, where there is no prompt to go by.
	blindLull = 100 * time.Millisecond
)

// PasteOptions change how a paste goes. The zero value checks every line and stops at the first fault.
type PasteOptions struct {
	From      int  // the line to begin with, counted from 1
	KeepGoing bool // past rejected lines
	// NoVerify checks neither echoes nor answers, and lets a line answer a question.
	// It also types at a device that shows no known prompt.
	NoVerify bool
	Progress func(line int)   // told of each line that is done
	Rejected func(*LineError) // told of each line that KeepGoing passes
}

// ReadLines reads text as people save it, with any kind of line end.
func ReadLines(r io.Reader) ([]string, error) {
	data, err := io.ReadAll(io.LimitReader(text.Decode(r), MaxPaste+1))
	switch {
	case err != nil || len(data) == 0:
		return nil, err
	case len(data) > MaxPaste:
		return nil, fmt.Errorf("the text is over the limit of %d MiB: send it in parts", MaxPaste>>20)
	}
	all := strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(string(data))
	return strings.Split(strings.TrimSuffix(all, "\n"), "\n"), nil
}

// A paste is the state of the device between two lines.
type paste struct {
	*Driver
	PasteOptions
	at     track.Status           // the last prompt
	blind  bool                   // there never was one
	secret error                  // the request for a password that the next line answers
	closes func(line string) bool // set within a banner or the like, which has no prompts
	within bool                   // a shell waits for more of a command, such as a loop or a quoted string
	skips  bool                   // the device refused to open that block
}

// Paste enters lines as fast as the device takes them. It sends nothing unless the device is Ready and
// every line can be typed. A fault at a line is a *LineError, and no later line has been sent.
func (d *Driver) Paste(ctx context.Context, lines []string, opts PasteOptions) error {
	first := max(opts.From, 1) - 1
	for i := first; i < len(lines); i++ {
		if err := checkLine(lines[i]); err != nil {
			return &LineError{i + 1, err}
		}
	}
	status, err := d.Ready()
	p := &paste{Driver: d, PasteOptions: opts, at: status}
	if notReady, ok := errors.AsType[*NotReadyError](err); ok && opts.NoVerify && notReady.Wakeable() {
		p.blind = true
	} else if err != nil {
		return err
	}
	for i := first; i < len(lines); i++ {
		err := p.line(ctx, lines[i])
		_, rejected := errors.AsType[*RejectedError](err)
		switch {
		case err == nil, errors.Is(err, ErrLogin) && strings.TrimSpace(strings.Join(lines[i+1:], "")) == "":
		case !rejected || !opts.KeepGoing:
			return &LineError{i + 1, err}
		case opts.Rejected != nil:
			opts.Rejected(&LineError{i + 1, err})
		}
		if opts.Progress != nil {
			opts.Progress(i + 1)
		}
	}
	if p.closes != nil && !p.skips || p.within {
		return errors.New("every line was sent, but a banner, a quotation or the like is still open: attach and end it")
	}
	return p.secret
}

func (p *paste) line(ctx context.Context, line string) error {
	switch {
	case ctx.Err() != nil:
		return ended(ctx)
	case p.blind:
		if err := p.enter(ctx, line+p.Return); err != nil {
			return err
		}
		_, err := p.settle(ctx, blindLull, p.Patience)
		return err
	case p.closes != nil:
		return p.blockLine(ctx, line)
	case p.within:
		if err := p.enterText(ctx, line); err != nil {
			return err
		}
		return p.answer(ctx, &reply{})
	case p.secret != nil:
		p.secret = nil
		if err := p.enterUnchecked(ctx, line); err != nil {
			return err
		}
		return p.answer(ctx, &reply{})
	case strings.TrimSpace(line) == "" && !p.NoVerify: // on U-Boot it would repeat the last command
		return nil
	default:
		return p.command(ctx, line)
	}
}

func (p *paste) enterUnchecked(ctx context.Context, line string) error {
	return p.enter(ctx, strings.ReplaceAll(line, "\t", " ")+p.Return)
}

func (p *paste) command(ctx context.Context, line string) error {
	enter := p.enterUnchecked
	if !p.NoVerify {
		if err := p.awaitReady(ctx); err != nil {
			return err
		}
		enter = p.enterCommand
	}
	if err := enter(ctx, line); err != nil {
		return err
	}
	closes := p.dialects.OpensBlock(p.at.Platform, line)
	r := &reply{}
	if closes != nil {
		r.enough = strangerLull
	}
	err := p.answer(ctx, r)
	// Some devices prompt for a block's lines, which are then commands like any other.
	if p.skips = err != nil; p.skips || p.within || !r.shows(p.tracker.Status()) {
		p.closes = closes
	}
	return err
}

// awaitReady waits out a log line that is landing on the prompt, or the rest of output that only looked like one.
func (p *paste) awaitReady(ctx context.Context) error {
	for giveUp := time.Now().Add(p.Patience); ; {
		_, err := p.Ready()
		if _, ok := errors.AsType[*NotReadyError](err); !ok {
			return err
		}
		more, failed := p.next(ctx, time.Until(giveUp))
		if p.feed(more); len(more) == 0 || time.Now().After(giveUp) {
			return cmp.Or(failed, err)
		}
	}
}

// blockLine enters a line of a banner or the like, where only the echo shows that the device keeps up.
func (p *paste) blockLine(ctx context.Context, line string) error {
	last := p.closes(line)
	if last {
		p.closes = nil
	}
	if p.skips {
		return nil
	}
	if err := p.enterText(ctx, line); err != nil {
		return err
	}
	if last || p.within { // a shell echoes twice what comes before its prompt for more
		return p.answer(ctx, &reply{})
	}
	return p.skipLine(ctx)
}

func (p *paste) enterText(ctx context.Context, line string) error {
	if p.NoVerify {
		return p.enterUnchecked(ctx, line)
	}
	if err := p.typeLine(ctx, line, true); err != nil {
		return err
	}
	if s := p.tracker.Status(); s.State.TakesCommands() && s.Prompt == p.at.Prompt && !strings.Contains(line, s.Prompt) {
		p.erase(ctx)
		return errors.New("the device is back at its prompt, where this text would run as a command")
	}
	return p.pressReturn(ctx)
}

// answer reads r, the reply to a line.
func (p *paste) answer(ctx context.Context, r *reply) error {
	r.Driver, r.before, r.out = p.Driver, p.at, io.Discard
	err := r.await(ctx)
	status := p.tracker.Status()
	if p.within = errors.Is(err, ErrUnfinished); p.within {
		return nil
	}
	if atPrompt(status) {
		p.at = status
	}
	if status.State == dialect.Password && isAnswer(err) && p.rejection == "" {
		p.secret = err
		return nil
	}
	if p.NoVerify && isAnswer(err) {
		return nil
	}
	return err
}
