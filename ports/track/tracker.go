// Package track owns what a device is doing and what has happened to it, read from its output alone.
// It is pure: it keeps no clock and can send nothing.
package track

import (
	"maps"
	"regexp"
	"slices"
	"time"

	"consoled/internal/event"
	"consoled/ports/dialect"
	"consoled/ports/text"
)

const (
	// garbageLimit is how many noise bytes, with no readable line among them, suggest the wrong baud rate.
	garbageLimit = 24
	// recitalPause is the silence that ends a showing of old lines, as with tail -f.
	recitalPause = 30 * time.Second
	// margin is the column at which a platform that wraps its log messages breaks them.
	margin = 80
)

// An Alert is a user's own pattern for lines that matter.
type Alert struct {
	Name  string
	Match *regexp.Regexp
}

// Options are a port's settings for tracking.
type Options struct {
	Platform string         // wins over what the output suggests
	Prompt   *regexp.Regexp // a prompt that no dialect knows
	Alerts   []Alert
	// Hostname and LastPlatform are remembered from before a restart.
	Hostname, LastPlatform string
	OnLine                 func([]byte) // gets each finished line, valid only during the call
}

// Status is what a device is, and is doing.
type Status struct {
	Platform, Hostname string
	State              dialect.State
	Prompt             string // without trailing blanks
	Typed              string // what follows the prompt, or a boot's countdown; empty while it waits at an empty prompt
}

// A Tracker follows one console. However the output is cut into calls, it reaches the same
// Status and events. It is not safe for concurrent use.
type Tracker struct {
	set     *dialect.Set
	options Options
	alerts  *dialect.Index
	device  identity
	screen
	cached     Status
	stale      bool
	now        time.Time
	events     []event.Event
	candidates []int
	logForm    *dialect.Pattern // of the last log line
}

// A screen is what a Tracker knows only while it has seen every byte.
type screen struct {
	cleaner   text.Cleaner
	seen      bool
	last      prompt // the latest finished line that was, or looked like, a prompt
	waiting   bool   // only blank and log lines have followed it
	logged    bool   // and at least one log line has
	session   prompt // the latest command prompt, until a logout or a boot
	lines     int    // since that prompt
	reciting  bool   // the output is old lines
	booting   bool
	broken    string // a log message that has reached the margin, so that the next line may be more of it
	told      bool   // the latest line, or the message that it is part of, was an event
	noise     int    // the cleaner's count at the start of this line
	garbage   int    // noise since the last readable line, before this one
	garbled   bool
	incidents map[topic]incident
}

// New returns a Tracker that has seen nothing.
func New(set *dialect.Set, options Options) *Tracker {
	t := &Tracker{set: set, options: options, stale: true}
	t.options.Platform = canonical(set, options.Platform)
	last := canonical(set, options.LastPlatform)
	t.device = identity{host: options.Hostname, platform: last, former: last}
	if len(options.Alerts) > 0 {
		patterns := make([]*dialect.Pattern, len(options.Alerts))
		for i, alert := range options.Alerts {
			patterns[i], _ = dialect.NewPattern(alert.Match.String()) // it has compiled once already
		}
		t.alerts = dialect.NewIndex(patterns)
	}
	return t
}

func canonical(set *dialect.Set, platform string) string {
	if d := set.Get(platform); d != nil {
		return d.Name
	}
	return ""
}

// Clone returns a Tracker with the same knowledge and other options.
func (t *Tracker) Clone(options Options) *Tracker {
	clone := New(t.set, options)
	clone.device, clone.screen, clone.now = t.device, t.screen, t.now
	clone.cleaner, clone.incidents = t.cleaner.Clone(), maps.Clone(t.incidents)
	return clone
}

// Reset forgets the state, after output was missed. The host name and platform are remembered.
func (t *Tracker) Reset() {
	if p, ok := t.current(); ok {
		t.device, _ = t.device.after(p, t.session)
	}
	t.screen, t.stale = screen{}, true
}

// Feed reads output that arrived at now, and returns its events, not yet folded.
func (t *Tracker) Feed(p []byte, now time.Time) []event.Event {
	if len(p) == 0 {
		return nil
	}
	if t.reciting && now.Sub(t.now) > recitalPause && len(t.cleaner.Partial()) == 0 {
		t.reciting = false
	}
	t.now, t.seen, t.stale, t.events = now, true, true, nil
	t.cleaner.Feed(p, t.line)
	t.checkGarbage()
	return t.events
}

// Status returns what the device is doing after the output so far.
func (t *Tracker) Status() Status {
	if !t.stale {
		return t.cached
	}
	device, s := t.device, Status{}
	if p, ok := t.current(); ok {
		device, _ = device.after(p, t.session)
		s.State, s.Prompt, s.Typed = p.state, p.text, p.typed
	} else if t.seen {
		s.State = dialect.Output
	}
	s.Platform, s.Hostname = device.platform, device.host
	if t.options.Platform != "" {
		s.Platform = t.options.Platform
	}
	t.cached, t.stale = s, false
	return s
}

// platform is the platform as of the last finished line.
func (t *Tracker) platform() string {
	if t.options.Platform != "" {
		return t.options.Platform
	}
	return t.device.platform
}

// line reads one finished line.
func (t *Tracker) line(line []byte) {
	if t.options.OnLine != nil {
		t.options.OnLine(line)
	}
	noisy, broken := t.weighNoise(line), t.broken
	if t.broken = ""; len(line) == 0 {
		return
	}
	t.lines++
	if noisy {
		line = trimNoise(line)
	}
	t.sift(line)
	if len(t.candidates) == 0 && !t.waiting && broken == "" && t.alerts == nil && t.options.Prompt == nil {
		return
	}
	if p, rest, ok := t.findPrompt(line, noisy); ok {
		t.passPrompt(p)
		if line, broken = rest, ""; len(line) == 0 {
			return
		}
		t.sift(line)
	}
	t.message(line, broken)
}

// sift finds the few rules that might match line.
func (t *Tracker) sift(line []byte) {
	t.candidates = t.set.Rules().Candidates(line[:min(len(line), MaxEventLine)], t.candidates)
}

// message reads a line that is not a prompt, joined to the broken message before it unless it opens another.
func (t *Tracker) message(line []byte, broken string) {
	room := margin - len(line) // a blank at the margin has been trimmed
	if broken != "" && !t.hasLog(line) {
		line = append([]byte(broken), line...)
		t.sift(line)
	} else {
		t.told = false
	}
	if t.waiting {
		t.followPrompt(line)
	}
	t.read(line)
	if (room == 0 || room == 1) && len(line) < MaxEventLine {
		if d := t.set.Get(t.platform()); d != nil && d.WrapsLogs && t.hasLog(line) {
			t.broken = string(line) + " "[:room]
		}
	}
}

// passPrompt takes note of a finished line that opens with a prompt.
func (t *Tracker) passPrompt(p prompt) {
	believed := t.believes(p)
	t.last, t.logged = p, false
	t.waiting = believed || t.device.admits(p)
	if believed {
		t.believe(p)
	}
}

// believe takes note of what is surely a prompt.
func (t *Tracker) believe(p prompt) {
	t.learn(p)
	switch {
	case p.state == dialect.Login, p.state == dialect.PressReturn:
		t.session, t.reciting = prompt{}, false
	case p.takesCommands():
		t.session, t.reciting, t.booting = p, false, false
		t.command(p.typed)
	}
}

// command takes note of what was entered at a command prompt.
func (t *Tracker) command(typed string) {
	if typed == "" {
		return
	}
	t.session.typed, t.lines = typed, 0
	t.reciting = t.set.ShowsHistory(typed) || t.set.ShowsHistory(t.session.text+" "+typed) // a prompt may name a menu
	if t.session.state != dialect.Bootloader {
		clear(t.incidents)
	}
}

// followPrompt decides whether the device still waits at the last prompt, now that line has followed it.
func (t *Tracker) followPrompt(line []byte) {
	switch {
	case t.hasLog(line):
		if !t.logged && t.last.typed == "" {
			t.believe(t.last) // only a prompt is left standing for a log line to find
		}
		t.logged = true
	case t.logged && t.last.state == dialect.PressReturn: // the messages after a boot run over several lines
	default:
		if t.logged && t.last.takesCommands() && t.last.typed == "" && isCommand(line) {
			t.command(string(line)) // the log line parted it from its prompt
		}
		t.waiting = false
	}
}

// hasLog reports whether line holds a log message. A device may print them all day, and always in one form.
func (t *Tracker) hasLog(line []byte) bool {
	if t.logForm == nil || !t.logForm.Regexp().Match(line) {
		_, t.logForm = t.set.FindLog(line)
	}
	return t.logForm != nil
}

// current returns the prompt that the device waits at.
func (t *Tracker) current() (prompt, bool) {
	line, noisy := t.cleaner.Partial(), t.cleaner.Noise() > t.noise
	if noisy {
		line = trimNoise(line)
	}
	t.sift(line)
	if p, _, ok := t.findPrompt(line, noisy); ok {
		return p, true
	}
	if p, ok := t.trailingPrompt(line); ok {
		return p, true
	}
	p, blank := t.last, !slices.ContainsFunc(line, func(b byte) bool { return b != ' ' })
	switch {
	case !t.waiting:
		return p, false
	case blank:
		return p, t.logged || p.stays && (p.typed == "" || p.countdown)
	case t.set.LogStart(line) == 0:
		return p, true
	default:
		p.typed += string(line)
		return p, t.logged && p.takesCommands() && isCommand(line)
	}
}

// weighNoise keeps the account of garbage for a finished line, and reports whether the line has any.
func (t *Tracker) weighNoise(line []byte) bool {
	const readableLength, readablePerNoise = 8, 8
	noise := t.cleaner.Noise() - t.noise
	if noise == 0 && t.garbage == 0 {
		return false
	}
	t.checkGarbage()
	t.noise += noise
	t.garbage = min(t.garbage+noise, garbageLimit)
	if len(line) >= readableLength && noise*readablePerNoise < len(line) {
		t.garbage, t.garbled = 0, false
	}
	return noise > 0
}

func (t *Tracker) checkGarbage() {
	if !t.garbled && t.garbage+t.cleaner.Noise()-t.noise >= garbageLimit {
		t.garbled = true
		t.emit(event.WrongBaud, "", nil)
	}
}
