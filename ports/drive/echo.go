package drive

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"consoled/ports/text"
)

const (
	// MaxLine is the longest line that is typed, in bytes: what a Linux terminal takes.
	MaxLine = 4095

	// pieceSize is how much is typed ahead of the echo. It fits a small input buffer,
	// and stays in view on a device that scrolls long lines.
	pieceSize = 32
	// maxEcho is how much output may come in place of a piece's echo.
	maxEcho = 64 << 10
	// echoPatience is how long an echo that has begun may pause.
	echoPatience = 2 * time.Second
	// maxLag caps what counts as the line's own delay, and not as the device thinking.
	maxLag = 50 * time.Millisecond

	eraseLull = 200 * time.Millisecond
	ctrlU     = "\x15"
)

// checkLine refuses what a device's line editor would act on instead of taking it as text.
func checkLine(line string) error {
	if len(line) > MaxLine {
		return fmt.Errorf("longer than the limit of %d bytes for a line", MaxLine)
	}
	if !utf8.ValidString(line) {
		return errors.New("not UTF-8 text: save it as UTF-8")
	}
	if i := strings.IndexFunc(line, func(r rune) bool { return unicode.IsControl(r) && r != '\t' }); i >= 0 {
		r, _ := utf8.DecodeRuneInString(line[i:])
		return fmt.Errorf("holds the control character %U, which the device would act on: remove it", r)
	}
	return nil
}

// enterCommand types a line at a prompt, and enters it if its echo is right.
func (d *Driver) enterCommand(ctx context.Context, line string) error {
	line = strings.TrimSpace(line)
	if strings.HasSuffix(line, "?") {
		line += " " // only the echo of the next key shows whether the device took ? as text
	}
	if err := d.typeLine(ctx, line, false); err != nil {
		return err
	}
	return d.pressReturn(ctx)
}

func (d *Driver) pressReturn(ctx context.Context) error { return d.enter(ctx, d.Return) }

// enter sends keys that end a line.
func (d *Driver) enter(ctx context.Context, keys string) error {
	d.rejection = ""
	return d.console.Send(ctx, []byte(keys))
}

// typeLine types line and checks its echo, which may follow other output if loose is set.
// A line that fails is erased, so that nobody's next return enters it.
func (d *Driver) typeLine(ctx context.Context, line string, loose bool) error {
	line = strings.ReplaceAll(line, "\t", " ") // a tab would ask for completion
	d.lag = 0
	for rest := line; rest != ""; loose = false {
		n := min(pieceSize, len(rest))
		for n < len(rest) && (!utf8.RuneStart(rest[n]) || rest[n-1] == '?') {
			n++
		}
		if err := d.typePiece(ctx, rest[:n], loose); err != nil {
			d.erase(ctx)
			if errors.Is(err, ErrGarbled) && strings.Contains(rest[:n], "?") {
				return fmt.Errorf("%w: the device may take ? as a request for help", err)
			}
			return err
		}
		rest = rest[n:]
	}
	if ctx.Err() != nil {
		d.erase(ctx)
		return ended(ctx)
	}
	return nil
}

func (d *Driver) typePiece(ctx context.Context, piece string, loose bool) error {
	if err := d.console.Send(ctx, []byte(piece)); err != nil {
		return err
	}
	e := echo{piece: piece, loose: loose}
	for within, giveUp := d.Patience, time.Now().Add(d.Patience); !e.complete(); {
		if len(e.raw) > maxEcho || time.Now().After(giveUp) {
			return ErrGarbled
		}
		start := time.Now()
		p, err := d.next(ctx, within)
		switch {
		case err != nil && !errors.Is(err, ErrTimeout):
			return err
		case len(p) == 0 && len(e.raw) == 0:
			return ErrNoEcho
		case len(p) == 0:
			return ErrGarbled
		}
		d.noteLag(start)
		d.feed(p)
		e.raw = append(e.raw, p...)
		if !loose || d.tracker.Status().State.TakesCommands() { // else it may still be busy with the line before
			within = min(echoPatience, d.Patience)
		}
	}
	return nil
}

func (d *Driver) noteLag(since time.Time) { d.lag = max(d.lag, min(time.Since(since), maxLag)) }

// erase takes back what was typed, even once ctx has ended. If it cannot, the next Ready says so.
func (d *Driver) erase(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), echoPatience)
	defer cancel()
	press := func(keys string) {
		if keys != "" && d.console.Send(ctx, []byte(keys)) == nil {
			_, _ = d.settle(ctx, eraseLull, echoPatience)
		}
	}
	press(ctrlU)
	press(strings.Repeat("\b", len(d.tracker.Status().Typed))) // not every editor knows Ctrl-U
}

// An echo is what a device has printed since a piece of a line was typed.
type echo struct {
	piece   string
	loose   bool
	raw     []byte
	pattern *regexp.Regexp
}

// complete reports whether the output shows that the device has the whole piece, and nothing else.
func (e *echo) complete() bool {
	if len(e.raw) < len(e.piece) {
		return false
	}
	if string(e.raw) == e.piece {
		return true
	}
	if e.pattern == nil {
		e.pattern = echoPattern(e.piece)
	}
	redrawn := e.loose || bytes.ContainsAny(e.raw, "\b\r\n\x1b") // then older text may come first
	for _, raw := range [][]byte{e.raw, unwrap(e.raw)} {
		if at := e.pattern.FindIndex(render(raw)); at != nil && (at[0] == 0 || redrawn) {
			return true
		}
	}
	return false
}

// echoPattern matches the ways in which devices echo piece: with log lines breaking in anywhere,
// with asterisks for a secret, and with a word completed when the space after it is typed.
func echoPattern(piece string) *regexp.Regexp {
	const logLines = `(?s:.*\n.*)`
	var pattern strings.Builder
	var last rune
	for _, r := range piece {
		if r == ' ' && (last == 0 || unicode.IsLetter(last)) {
			pattern.WriteString(`[a-z-]*`)
		}
		switch {
		case last == '?': // what breaks in here is help, and the device has dropped the ?
			pattern.WriteString(regexp.QuoteMeta(string(r)))
		case r == ' ': // a line that is broken into loses its trailing blanks
			pattern.WriteString(`(?: |\*|` + logLines + `)`)
		case last == 0:
			pattern.WriteString(`(?:` + regexp.QuoteMeta(string(r)) + `|\*)`)
		default:
			pattern.WriteString(logLines + `?(?:` + regexp.QuoteMeta(string(r)) + `|\*)`)
		}
		last = r
	}
	return regexp.MustCompile(pattern.String() + logLines + `?$`)
}

// unwrap undoes what readline prints at the right margin: one spare character, and a return to write over it.
func unwrap(raw []byte) []byte {
	var joined []byte
	for i, b := range raw {
		if b != '\r' || i+1 < len(raw) && raw[i+1] == '\n' {
			joined = append(joined, b)
		} else if len(joined) > 0 {
			joined = joined[:len(joined)-1]
		}
	}
	return joined
}

// render returns raw as it looks on screen.
func render(raw []byte) (screen []byte) {
	var cleaner text.Cleaner
	cleaner.Feed(raw, func(line []byte) { screen = append(append(screen, line...), '\n') })
	return append(screen, cleaner.Partial()...)
}
