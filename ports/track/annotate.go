package track

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"

	"consoled/internal/event"
	"consoled/ports/dialect"
	"consoled/ports/text"
)

// MaxReportRows is how many events a Report lists apart. Any more share a row for each kind.
const MaxReportRows = 10_000

// A Report is what a saved log shows: the device as the log leaves it, and its folded events in order.
type Report struct {
	Platform string        `json:"platform"`
	State    dialect.State `json:"state"`
	Hostname string        `json:"hostname"`
	Events   []event.Event `json:"events"`
}

// Annotate reads a console log as PuTTY, screen, tio, minicom or script saved it.
// An empty platform is recognised from the log. Events have times only where the log's lines do.
func Annotate(set *dialect.Set, r io.Reader, platform string) (Report, error) {
	if err := set.Check(platform); err != nil {
		return Report{}, err
	}
	t, log := New(set, Options{Platform: platform}), newSavedLog()
	rows := reportRows{folder: Folder{maxRows: MaxReportRows}, events: []event.Event{}, places: map[int64]int{}}
	lines := bufio.NewReaderSize(text.Decode(r), 64<<10)
	for {
		line, err := lines.ReadSlice('\n')
		line = log.strip(line)
		rows.add(t.Feed(line, log.now))
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return Report{}, fmt.Errorf("reading the log: %w", err)
		}
	}
	// Terminals and editors end a file with a line break that the device never sent.
	if t.waiting && t.last.typed == "" && (t.last.state.TakesCommands() || t.last.state == dialect.Login) {
		t.logged = true
	}
	status := t.Status()
	rows.add(t.Feed([]byte("\r\n"), log.now))
	return Report{cmp.Or(status.Platform, t.Status().Platform), status.State, status.Hostname, rows.events}, nil
}

// reportRows keeps the latest form of each folded event.
type reportRows struct {
	folder Folder
	events []event.Event
	places map[int64]int
}

func (r *reportRows) add(events []event.Event) {
	for _, e := range events {
		if len(r.events) >= MaxReportRows {
			r.folder.maxRows, e.Time = -1, time.Time{} // no room, and no row ever closes
		}
		e, _ = r.folder.Fold(e)
		place, ok := r.places[e.ID]
		if !ok {
			place, r.places[e.ID] = len(r.events), len(r.events)
			r.events = append(r.events, e)
		}
		if e.ID = 0; e.Time.Year() <= 1 { // a time of day with no date
			e.Time = time.Time{}
		}
		r.events[place] = e
	}
}

// A savedLog takes out what a terminal program added to the device's output.
type savedLog struct {
	stamp, notice, header, pager *regexp.Regexp
	now                          time.Time
}

func newSavedLog() *savedLog {
	return &savedLog{
		stamp: regexp.MustCompile(`^\r?(?:\x1b\[[\d;]*m)*\[(?:tio )?((?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d(?:\.\d+)?)\] ?`),
		notice: regexp.MustCompile(`^(?:tio v?\d|Press ctrl-. q to quit|Waiting for tty device|Saved log to file|` +
			`(?:Connected(?: to /dev/\S+)?|Disconnected)(?:\x1b\[0?m)?\s*$)`),
		header: regexp.MustCompile(`(?:(?:=~)+= PuTTY log |-- \d+:.* -- time-stamp -- |^Script (?:started|done) on )(?s:.*)`),
		pager:  regexp.MustCompile(`^ *<?-+ ?More ?-+>? {2,}([^\s\x08\x1b])`),
	}
}

// strip returns the device's part of a line.
func (l *savedLog) strip(line []byte) []byte {
	if bytes.Contains(line, []byte("= PuTTY log ")) || bytes.Contains(line, []byte("-- time-stamp --")) ||
		bytes.HasPrefix(line, []byte("Script ")) {
		line = l.header.ReplaceAll(line, nil)
	}
	line = l.unstamp(line)
	if bytes.Contains(line, []byte("More")) { // a log of printable text keeps the pager's prompt, which was rubbed out
		line = l.pager.ReplaceAll(line, []byte("$1"))
	}
	return line
}

// unstamp takes the time off the front of a line, and notes it.
func (l *savedLog) unstamp(line []byte) []byte {
	if len(line) == 0 || line[0] != '[' && line[0] != '\r' && line[0] != '\x1b' {
		return line
	}
	at := l.stamp.FindSubmatchIndex(line)
	if at == nil {
		return line
	}
	stamp, layout := strings.Replace(string(line[at[2]:at[3]]), "T", " ", 1), time.TimeOnly
	if strings.Contains(stamp, " ") {
		layout = time.DateTime
	}
	if now, err := time.ParseInLocation(layout, stamp, time.Local); err == nil {
		l.now = now
	}
	if l.notice.Match(line[at[1]:]) {
		return nil
	}
	return line[at[1]:]
}
