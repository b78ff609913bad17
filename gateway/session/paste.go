package session

import (
	"bytes"
	"context"
	"fmt"
	"regexp"
	"strings"
	"time"

	"consoled/ports"
	"consoled/ports/drive"
)

const (
	// burstGap is the longest pause between the first pieces of a paste. A single key never waits for it.
	burstGap = 10 * time.Millisecond
	// pasteGap is the pause in its input that ends a paste.
	pasteGap = 250 * time.Millisecond
	// longPaste is the size from which a paste takes long enough to announce.
	longPaste = 512

	bracketStart = "\x1b[200~"
)

// Driver returns a driver for a job's client. A prompt that is not nil replaces the port's.
func (s *Session) Driver(c *ports.Client, prompt *regexp.Regexp) *drive.Driver {
	d := drive.New(c, c.Tracker(prompt), s.Manager.Dialects)
	d.Return = c.Port().Settings().Return()
	return d
}

// deliver sends what a terminal typed or pasted.
func (c *Console) deliver(ctx context.Context, keys []byte) error {
	bracketed := c.bracketed // then the device reads to the closing mark before it echoes
	if i := bytes.LastIndexByte(keys, esc); i >= 0 {
		c.bracketed = bytes.HasPrefix(keys[i:], []byte(bracketStart))
	}
	if len(keys) == 1 || bracketed || !startsAsText(keys) {
		return c.Client.Send(ctx, keys)
	}
	info := c.Client.Port().Info()
	delayed := info.Settings.CharDelay > 0 || info.Settings.LineDelay > 0
	if !delayed && (!info.State.TakesCommands() || info.Prompt == "") {
		return c.Client.Send(ctx, keys)
	}
	for !severalLines(keys) {
		more := c.queue.takeWithin(ctx, burstGap)
		if keys = append(keys, more...); len(more) == 0 || len(keys) > drive.MaxLine {
			return c.Client.Send(ctx, keys)
		}
	}

	pasting, done := c.queue.abortable(ctx)
	defer done()
	send := c.pace
	if delayed {
		send = c.Client.Send
	}
	err := send(pasting, keys)
	if pasting.Err() != nil && ctx.Err() == nil {
		if err == nil { // nothing was left to discard, so Ctrl-C was meant for the device
			return c.Client.Send(ctx, []byte{ctrlC})
		}
		c.Client.Tell("the rest of the paste was discarded")
		return nil
	}
	for err != nil && len(c.queue.takeWithin(pasting, pasteGap)) > 0 { // its end must not go without its middle
	}
	return err
}

// pace sends a paste, and as much of it as is still to come, as fast as the device takes it.
func (c *Console) pace(ctx context.Context, keys []byte) error {
	if err := c.Client.Send(ctx, nil); err != nil { // only the terminal with the keyboard may lend it
		return err
	}
	job, err := c.Hold(c.Client.Port(), ports.Script, "paste")
	if err != nil {
		return err
	}
	defer job.Close()
	if len(keys) >= longPaste {
		c.Client.Tell("pasting as fast as the device takes it; Ctrl-C discards the rest")
	}
	pacer := c.Driver(job, nil).Pace()
	defer func() {
		if n := len(pacer.Rejected); n > 0 {
			c.Client.Tell("the device rejected %d of the pasted lines, beginning with line %d", n, pacer.Rejected[0])
		}
	}()
	for {
		line, rest := cutLine(keys)
		if !endsLine(line) && len(line) <= drive.MaxLine {
			if more := c.queue.takeWithin(ctx, pasteGap); len(more) > 0 {
				keys = append(keys, more...)
				continue
			}
		}
		if len(line) == 0 {
			return nil
		}
		if err := pacer.Type(ctx, string(line)); err != nil {
			return fmt.Errorf("the paste stopped at line %d: %w", pacer.Lines+1, err)
		}
		keys = rest
	}
}

// cutLine cuts keys after the first CR, LF or CR LF.
func cutLine(keys []byte) (line, rest []byte) {
	n := bytes.IndexAny(keys, "\r\n") + 1
	switch {
	case n == 0:
		n = len(keys)
	case bytes.HasPrefix(keys[n-1:], []byte("\r\n")):
		n++
	}
	return keys[:n], keys[n:]
}

func endsLine(line []byte) bool { return bytes.ContainsAny(line, "\r\n") }

func startsAsText(keys []byte) bool {
	line, _ := cutLine(keys)
	return drive.IsText(strings.TrimSpace(string(line)))
}

func severalLines(keys []byte) bool { return endsLine(bytes.TrimSpace(keys)) }

func (q *queue) takeWithin(ctx context.Context, d time.Duration) []byte {
	ctx, cancel := context.WithTimeout(ctx, d)
	defer cancel()
	return q.take(ctx)
}

// abortable returns a context that ends at Ctrl-C, or when the queue is discarded, until done is called.
func (q *queue) abortable(ctx context.Context) (_ context.Context, done func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	ctx, cancel := context.WithCancel(ctx)
	q.abort = cancel
	return ctx, func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		cancel()
		q.abort = nil
	}
}
