package drive

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"slices"
	"strings"
	"time"

	"consoled/ports/dialect"
	"consoled/ports/text"
	"consoled/ports/track"
)

const (
	// strangerLull is the silence that tells a question, or a prompt not seen before, from output that looks like one.
	strangerLull = 500 * time.Millisecond
	// maxHeld bounds the lines that are kept back in case they belong to the prompt.
	maxHeld = 256
)

// A reply reads what a device prints after a return, up to the point where it waits again.
type reply struct {
	*Driver
	before track.Status // when the line was typed
	typed  string
	out    io.Writer
	enough time.Duration // if set, this much silence is an answer too: the device may now read lines with no prompt

	screen  text.Cleaner
	begun   bool     // the echo of the return has come
	held    []string // lines that may yet turn out to be the prompt, or to follow it
	printed bool
	paged   string // the pager's prompt that was just answered
	err     error  // from out
}

// await returns nil at a prompt, and otherwise says what stopped it.
func (r *reply) await(ctx context.Context) error {
	for r.err == nil {
		status := r.tracker.Status()
		lull, waits := r.lull(status)
		start := time.Now()
		p, err := r.next(ctx, lull)
		switch {
		case len(p) > 0:
			if len(r.screen.Partial()) > 0 {
				r.noteLag(start)
			}
			r.read(p)
		case err != nil || !waits:
			r.release(append(r.held, string(r.screen.Partial())))
			return r.orSilence(err)
		case status.State == dialect.Pager && r.shows(status):
			if err := r.page(ctx, status); err != nil {
				return err
			}
		default:
			return cmp.Or(r.finish(status), r.err)
		}
	}
	return r.err
}

// lull returns how long to listen for more, and whether that much silence means that the device waits.
// Output can hold anything, prompts included, and can be cut anywhere. So a prompt counts
// only after a pause longer than those which the line itself has been making.
func (r *reply) lull(s track.Status) (lull time.Duration, waits bool) {
	switch {
	case !r.begun && r.enough > 0:
		return echoPatience, true
	case r.unfinished():
		return 2 * r.lag, true
	case !r.begun, !r.shows(s):
		return cmp.Or(r.enough, r.Patience), r.enough > 0
	case s.State == dialect.Pager:
		return 2 * r.lag, true
	case !s.State.TakesCommands() || !familiar(s.Prompt, r.before):
		return strangerLull, true
	case s.State == dialect.Config && !r.printed, r.promptLine(s) >= 0:
		return 0, true // there is no output to mistake it for, or log lines may never pause
	default:
		return 2 * r.lag, true
	}
}

// unfinished reports whether a shell has answered with nothing but its prompt for more of the same command.
func (r *reply) unfinished() bool {
	return r.begun && !r.printed && r.dialects.Continues(r.before.Platform, r.screen.Partial())
}

// shows reports whether s is an empty prompt of any kind that was printed after the return and is unanswered.
func (r *reply) shows(s track.Status) bool {
	if s.Prompt == "" || s.Typed != "" || s.Prompt == r.paged {
		return false
	}
	return bytes.Contains(r.screen.Partial(), []byte(s.Prompt)) || r.promptLine(s) >= 0
}

// promptLine returns the held line that has the prompt, if the device has moved on from it, or -1.
func (r *reply) promptLine(s track.Status) int {
	for i, line := range r.held {
		rest, ok := strings.CutPrefix(line, s.Prompt)
		if ok && (rest != "" || i+1 < len(r.held) || !bytes.Contains(r.screen.Partial(), []byte(s.Prompt))) {
			return i
		}
	}
	return -1
}

// familiar reports whether prompt belongs to the session that was there before.
func familiar(prompt string, before track.Status) bool {
	return strings.HasSuffix(prompt, before.Prompt) && before.Prompt != "" ||
		before.Hostname != "" && strings.Contains(prompt, before.Hostname)
}

// read stops before each line's end, to ask the tracker how that line reads.
func (r *reply) read(p []byte) {
	for len(p) > 0 {
		n := 1 + bytes.IndexByte(p[1:], '\n')
		if n == 0 {
			n = len(p)
		}
		status := r.tracker.Status()
		r.feed(p[:n])
		r.screen.Feed(p[:n], func(line []byte) { r.line(string(line), status) })
		p = p[n:]
	}
}

func (r *reply) line(line string, s track.Status) {
	rest, unerased := strings.CutPrefix(line, r.paged)
	unerased, r.paged = unerased && r.paged != "", ""
	switch {
	case !r.begun:
		r.begun = true
	case unerased && rest == "":
	case !r.printed && s.Typed != "" && s.Typed == r.typed && strings.HasPrefix(line, r.before.Prompt): // drawn again
	case s.Prompt != "" && s.Typed == "", leadsPrompt(line):
		if r.held = append(r.held, rest); len(r.held) > maxHeld {
			r.print(r.held[:1])
			r.held = r.held[1:]
		}
	default:
		r.print(append(r.held, rest))
		r.held = nil
	}
}

// leadsPrompt reports whether line is one that a prompt of several lines begins with, as on Junos.
func leadsPrompt(line string) bool {
	return line == "" || slices.ContainsFunc([]string{"[edit", "{master", "{backup", "{primary", "{secondary", "{linecard"},
		func(start string) bool { return strings.HasPrefix(line, start) })
}

func (r *reply) page(ctx context.Context, s track.Status) error {
	if i := r.promptLine(s); i >= 0 {
		r.held = slices.Delete(r.held, i, i+1)
	}
	r.paged = s.Prompt
	key := r.dialects.PagerKey(s.Platform)
	if strings.Contains(s.Prompt, "(END)") { // less stays until it is told to go
		key = "q"
	}
	return r.console.Send(ctx, []byte(key))
}

// finish prints what is left of the output, and says what the device waits for.
func (r *reply) finish(s track.Status) error {
	if r.unfinished() {
		return ErrUnfinished
	}
	last := r.held
	if i := r.promptLine(s); i >= 0 {
		last = last[:i]
	} else if unended, ok := strings.CutSuffix(strings.TrimRight(string(r.screen.Partial()), " "), r.before.Prompt); ok {
		last = append(last, unended)
	}
	r.release(last)
	switch {
	case r.rejection != "":
		return &RejectedError{r.rejection}
	case !r.shows(s):
		return nil
	case s.State == dialect.Confirm, s.State == dialect.Password:
		return &QuestionError{Text: s.Prompt, Secret: s.State == dialect.Password}
	case s.State == dialect.Login, s.State == dialect.PressReturn:
		return ErrLogin
	default:
		return nil
	}
}

// release prints the last lines of the output.
func (r *reply) release(lines []string) {
	for len(lines) > 0 && leadsPrompt(lines[len(lines)-1]) {
		lines = lines[:len(lines)-1]
	}
	r.print(lines)
}

func (r *reply) print(lines []string) {
	if len(lines) > 0 && r.err == nil {
		r.printed = true
		_, r.err = io.WriteString(r.out, strings.Join(lines, "\n")+"\n")
	}
}
