package session

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"unicode/utf8"

	"consoled/internal/event"
	"consoled/ports"
	"consoled/ports/text"
)

// Limits of the window that our screens draw in, since each cell costs memory. A larger one is used in part.
const (
	MaxColumns = 500
	MaxRows    = 150
)

// A Terminal is a person's screen and keyboard. One pump reads the keyboard for the whole
// connection, so a screen that closes cannot swallow the next one's key.
type Terminal struct {
	// Type is the client's TERM.
	Type string
	// Resized fires when Size changes.
	Resized event.Topic[struct{}]

	keys    chan []byte
	unread  []byte
	writing sync.Mutex
	screen  io.Writer

	mu            sync.Mutex
	columns, rows int
	interrupt     func()
}

// NewTerminal pumps keyboard until that fails or ctx ends.
func NewTerminal(ctx context.Context, kind string, keyboard io.Reader, screen io.Writer) *Terminal {
	t := &Terminal{Type: kind, keys: make(chan []byte, 16), screen: screen}
	go func() {
		defer close(t.keys)
		buf := make([]byte, 1024)
		for {
			n, err := keyboard.Read(buf)
			if n > 0 && !t.interrupted(buf[:n]) {
				select {
				case t.keys <- bytes.Clone(buf[:n]):
				case <-ctx.Done():
					return
				}
			}
			if err != nil {
				return
			}
		}
	}()
	return t
}

// OnInterrupt has Ctrl-C call interrupt. Until then it is a key like any other.
func (t *Terminal) OnInterrupt(interrupt func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.interrupt = interrupt
}

func (t *Terminal) interrupted(keys []byte) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.interrupt == nil || bytes.IndexByte(keys, ctrlC) < 0 {
		return false
	}
	t.interrupt()
	return true
}

// Keys waits for input. One goroutine at a time may call it, Unread or ReadLine.
func (t *Terminal) Keys(ctx context.Context) (keys []byte, err error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if keys, t.unread = t.unread, nil; len(keys) > 0 {
		return keys, nil
	}
	select {
	case keys, open := <-t.keys:
		if !open {
			return nil, io.EOF
		}
		return keys, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// Unread gives keys back, for whoever reads next.
func (t *Terminal) Unread(keys []byte) { t.unread = append(bytes.Clone(keys), t.unread...) }

// Write sends exact bytes to the screen. Any goroutine may call it.
func (t *Terminal) Write(p []byte) (int, error) {
	t.writing.Lock()
	defer t.writing.Unlock()
	return t.screen.Write(p)
}

// Notify writes a notice on a line of its own, marked so that nobody takes it for the device.
func (t *Terminal) Notify(notice string) { fmt.Fprintf(t, "\r\n[consoled: %s]\r\n", text.Safe(notice)) }

// Dumb reports whether the terminal knows no escape sequences.
func (t *Terminal) Dumb() bool { return t.Type == "" || t.Type == "dumb" || t.Type == "unknown" }

// Size returns the window's size, which is 80 by 24 where the client gave none.
func (t *Terminal) Size() (columns, rows int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.columns == 0 || t.rows == 0 {
		return 80, 24
	}
	return t.columns, t.rows
}

// Resize notes the window's size.
func (t *Terminal) Resize(columns, rows uint32) {
	t.mu.Lock()
	t.columns, t.rows = int(min(columns, MaxColumns)), int(min(rows, MaxRows))
	t.mu.Unlock()
	t.Resized.Publish(struct{}{})
}

// The keys that mean something to consoled.
const (
	ctrlC = 0x03
	ctrlD = 0x04
	esc   = 0x1b
	del   = 0x7f
)

// ReadLine asks for a line. Esc, Ctrl-C and Ctrl-D give context.Canceled.
func (t *Terminal) ReadLine(ctx context.Context, prompt string) (string, error) {
	fmt.Fprint(t, prompt)
	line, last, err := t.edit(ctx)
	if err == nil && last != '\n' {
		err = context.Canceled
	}
	return string(line), err
}

// edit reads a line with echo, and returns the key that ended it: LF for any Enter, Esc, Ctrl-C or Ctrl-D.
func (t *Terminal) edit(ctx context.Context) (line []byte, last byte, err error) {
	defer fmt.Fprint(t, "\r\n")
	for {
		keys, err := t.Keys(ctx)
		if err != nil {
			return line, 0, err
		}
		for i, key := range keys {
			switch {
			case key == '\r' || key == '\n':
				_, rest := cutLine(keys[i:])
				t.Unread(rest)
				return line, '\n', nil
			case key == esc || key == ctrlC || key == ctrlD:
				return line, key, nil
			case (key == del || key == '\b') && len(line) > 0:
				_, size := utf8.DecodeLastRune(line)
				line = line[:len(line)-size]
				fmt.Fprint(t, "\b \b")
			case len(line) >= text.MaxLine:
				return nil, 0, fmt.Errorf("a typed line is over %d bytes", text.MaxLine)
			case key >= ' ' && key != del || key == '\t':
				line = append(line, key)
				_, _ = t.Write([]byte{key}) // a dead screen ends the keys too
			}
		}
	}
}

// Lines reads the terminal as a tty in its usual mode would: by lines, with echo, up to Ctrl-D.
func (t *Terminal) Lines(ctx context.Context) io.Reader { return &lineReader{ctx: ctx, terminal: t} }

type lineReader struct {
	ctx      context.Context
	terminal *Terminal
	line     bytes.Buffer
	err      error // follows line
}

func (r *lineReader) Read(p []byte) (int, error) {
	if r.line.Len() == 0 && r.err == nil {
		switch line, last, err := r.terminal.edit(r.ctx); {
		case last == '\n':
			r.line.Write(append(line, last))
		case last == ctrlD || errors.Is(err, io.EOF):
			r.line.Write(line)
			r.err = io.EOF
		default: // half of what someone meant to give must not pass for all of it
			r.err = cmp.Or(err, errors.New("the input was cancelled by Ctrl-C, Esc or a key such as an arrow"))
		}
	}
	if r.line.Len() == 0 {
		return 0, r.err
	}
	return r.line.Read(p)
}

// Screen returns w as a person should see p's output on it, by the port's newline setting of the moment.
func Screen(w io.Writer, p *ports.Port) io.Writer {
	if p.Settings().Newline == "crlf" {
		return CRLF{w}
	}
	return w
}

// CRLF is a writer that ends each line as a terminal in raw mode needs it.
type CRLF struct{ io.Writer }

func (w CRLF) Write(p []byte) (int, error) {
	_, err := w.Writer.Write(bytes.ReplaceAll(p, []byte("\n"), []byte("\r\n")))
	return len(p), err
}
