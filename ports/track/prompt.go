package track

import (
	"bytes"
	"slices"
	"strings"

	"consoled/ports/dialect"
)

const (
	noiseMark = "\uFFFD"
	// maxPromptLine is how much of a line is searched for a prompt.
	maxPromptLine = 512
)

// A prompt is a line, or the start of one, at which a device waits.
type prompt struct {
	state     dialect.State
	text      string
	typed     string
	host      string
	platforms []string // those that print such a prompt; none if any might
	countdown bool
	stays     bool // the device goes on waiting after it has ended the line
}

// takesCommands is false for a bootloader that is only counting down.
func (p prompt) takesCommands() bool { return p.state.TakesCommands() && !p.countdown }

// fits reports whether platform is one of those known to print this prompt.
func (p prompt) fits(platform string) bool { return slices.Contains(p.platforms, platform) }

// findPrompt reads line as a prompt, given its candidate rules. It also returns
// the rest of the line where the device, and not a person, may have written it.
func (t *Tracker) findPrompt(line []byte, noisy bool) (p prompt, rest []byte, ok bool) {
	if noisy && bytes.Contains(line, []byte(noiseMark)) {
		line = line[bytes.LastIndex(line, []byte(noiseMark))+len(noiseMark):]
		t.candidates = append(t.candidates, t.set.Rules().Candidates(line, nil)...)
		slices.Sort(t.candidates)
	}
	p, end := t.knownPrompt(line)
	if t.options.Prompt != nil {
		if at := t.options.Prompt.FindIndex(line); at != nil && at[1] > 0 && trimmedLen(line[:at[1]]) != end {
			p, end = prompt{state: dialect.Exec}, trimmedLen(line[:at[1]])
		}
	}
	if p.state == "" || p.state == dialect.Output {
		return prompt{}, nil, false
	}
	if p.countdown {
		p.typed = string(line)
		return p, nil, true
	}
	typed, rest := t.splitLog(line[end:])
	p.text, p.typed = string(line[:end]), strings.TrimLeft(string(typed), " ")
	if p.state == dialect.Exec && t.inBootloader(p) {
		p.state, p.host, p.platforms = dialect.Bootloader, "", nil
	}
	if p.state == dialect.Password && t.last.state == dialect.Login {
		p.host = t.last.host
	}
	if p.state == dialect.PressReturn {
		p.typed = ""
	}
	return p, rest, true
}

// inBootloader reports whether p, whatever it looks like, is a bootloader's: each board names its own,
// but only a bootloader prompts straight after its countdown.
func (t *Tracker) inBootloader(p prompt) bool {
	return t.last.countdown && t.waiting && !t.logged || t.session.state == dialect.Bootloader && t.session.text == p.text
}

// knownPrompt returns the dialects' best reading of line, and where its prompt ends. That is the
// one which ends first, since anything may be typed after a prompt, and then the one of highest precedence.
func (t *Tracker) knownPrompt(line []byte) (best prompt, bestEnd int) {
	rules := t.set.Rules().List
	for _, i := range t.candidates {
		rule := &rules[i]
		if rule.Role > dialect.Countdown {
			break
		}
		m, ok := rule.Find(line[:min(len(line), maxPromptLine)])
		if !ok {
			continue
		}
		p, end := newPrompt(rule, m)
		end = trimmedLen(line[:end])
		switch {
		case best.state != "" && end > bestEnd, !t.plausible(p, line, end):
		case best.state == "", end < bestEnd, t.weight(p) > t.weight(best):
			best, bestEnd = p, end
		case p.state == best.state && p.host == best.host:
			best.platforms = slices.Concat(best.platforms, p.platforms)
		}
	}
	return best, bestEnd
}

func newPrompt(rule *dialect.Rule, m dialect.Match) (p prompt, end int) {
	p = prompt{state: rule.State, host: m.Group("host"), countdown: rule.Role == dialect.Countdown}
	_, _, p.stays = m.Span("stays")
	p.stays = p.stays || p.countdown || p.state == dialect.PressReturn
	if p.takesCommands() { // platforms borrow one another's questions, so those prove nothing
		p.platforms = rule.Platforms
	}
	if p.countdown {
		return p, 0 // it comes before any look-alike in its text
	}
	if start, _, ok := m.Span("typed"); ok {
		return p, start
	}
	_, end, _ = m.Span("")
	return p, end
}

// weight ranks readings of the same text: "bash-5.2#" and "loader>" are not host names, unless that is known.
func (t *Tracker) weight(p prompt) int {
	switch p.host {
	case "":
		return 1
	case t.device.host:
		return 2
	default:
		return 0
	}
}

// plausible reports whether what follows a match, which ends at end, could have been typed at such a prompt.
func (t *Tracker) plausible(p prompt, line []byte, end int) bool {
	typed, _ := t.splitLog(line[end:])
	word := bytes.TrimSpace(typed)
	switch {
	case len(word) == 0, p.countdown:
		return true
	case p.state == dialect.Password:
		return len(bytes.Trim(word, "*")) == 0
	case p.state == dialect.Login, p.state == dialect.Confirm:
		return !bytes.ContainsRune(word, ' ')
	case !p.state.TakesCommands():
		return p.state != dialect.Pager
	case p.host != "" && p.host == t.device.host, string(line[:end]) == t.session.text:
		return true
	default:
		distinct := p.host != "" || len(p.platforms) == 1 // unlike "# ", which also opens a comment
		return isCommand(bytes.TrimPrefix(typed, []byte(" "))) && (distinct || t.device.admits(p))
	}
}

// splitLog parts what follows a prompt into what was typed and a log message that landed on it.
func (t *Tracker) splitLog(rest []byte) (typed, log []byte) {
	text := bytes.TrimLeft(rest, " ")
	at := t.set.LogStart(text)
	if at < 0 || at > 0 && (bytes.ContainsAny(text[:at], `|"'`) || text[at-1] == ' ' && text[at] == '%') {
		return rest, nil // a filter or a string may quote a message
	}
	return rest[:len(rest)-len(text)+at], text[at:]
}

// trailingPrompt finds the session's prompt after output that did not end its last line.
func (t *Tracker) trailingPrompt(line []byte) (prompt, bool) {
	const shortestDistinct = 3
	p := t.session
	p.typed = ""
	return p, len(p.text) >= shortestDistinct && bytes.HasSuffix(line[:trimmedLen(line)], []byte(p.text))
}

// believes reports whether a finished line is surely a prompt. Output has look-alikes,
// such as [Unit] and <config>, but they are not followed by a command, nor printed twice running.
func (t *Tracker) believes(p prompt) bool {
	switch {
	case p.state == dialect.Login:
		return p.typed == "" || p.host == t.device.host
	case !p.takesCommands(), p.typed != "", p.text == t.last.text, p.text == t.session.text:
		return true
	default:
		return p.host != "" && p.host == t.device.host
	}
}

// isCommand reports whether text reads like a command rather than like a table or a sentence.
func isCommand(text []byte) bool {
	text = text[:trimmedLen(text)]
	return len(text) > 0 && (text[0] >= 'a' && text[0] <= 'z' || bytes.ContainsAny(text[:1], "/.:?")) &&
		!bytes.Contains(text, []byte("   "))
}

func trimmedLen(p []byte) int { return len(bytes.TrimRight(p, " ")) }

func trimNoise(line []byte) []byte { return bytes.Trim(line, noiseMark) }
