package command

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"consoled/gateway/session"
	"consoled/ports"
	"consoled/ports/record"
	"consoled/ports/text"
)

type showLog struct {
	Ports []string `arg:"" placeholder:"PORT" help:"Names, globs or @groups. Several interleave by time."`
	Span
	Lines      uint `short:"n" placeholder:"N" help:"Only the last N lines."`
	Timestamps bool `short:"t" help:"Put its time before each line, and show every mark, such as who attached."`
	Raw        bool `people:"" xor:"form" help:"The exact bytes."`
	Cast       bool `people:"" xor:"form" help:"An asciicast, for asciinema."`
	Redact     bool `people:"" help:"Without secrets, as viewers and agents always see it."`
	Follow     bool `people:"" short:"f" help:"Go on with live output."`
}

// A logLine is a line of output, or a mark.
type logLine struct {
	Port     string          `json:"port"`
	Time     time.Time       `json:"time"`
	Doubtful bool            `json:"doubtful,omitempty"` // the clock was probably wrong
	Line     string          `json:"line"`
	Mark     record.MarkKind `json:"mark,omitempty"`
}

func lineOf(l record.Line) logLine { return logLine{l.Port, l.Time, l.Doubtful, l.Text, l.Mark} }

func (l logLine) stamp() string {
	return l.Time.Local().Format(time.DateTime+".000") + either(l.Doubtful, "?", "")
}

func (l logLine) text() string {
	if l.Mark != "" {
		return "[consoled: " + text.Safe(l.Line) + "]"
	}
	return l.Line
}

// missing reports whether a mark stands for output that the recording lacks.
func missing(mark record.MarkKind) bool {
	return mark == record.MarkGap || mark == record.MarkPause || mark == record.MarkResume || mark == record.MarkTransfer || mark == record.MarkUnplug
}

func sourcesOf(chosen []*ports.Port) (sources []record.Source) {
	for _, p := range chosen {
		sources = append(sources, p.Source())
	}
	return sources
}

func (l *showLog) Run(c *Call) error {
	chosen, err := c.Choose(l.Ports...)
	if err != nil {
		return err
	}
	r, err := l.stretch(c, l.Follow)
	if err != nil {
		return err
	}
	l.Redact = l.Redact || c.Require(session.SeeSecrets) != nil
	sources, exact := sourcesOf(chosen), l.Raw || l.Cast
	switch {
	case exact && (len(sources) != 1 || l.Lines > 0 || l.Timestamps || c.JSON):
		return Usagef("--raw and --cast take one port, and none of --lines, --timestamps and --json")
	case l.Raw && l.Redact:
		return fmt.Errorf("%w: exact bytes cannot be redacted; leave out --raw", session.ErrDenied)
	case l.Raw:
		return raw(c, sources[0].Log.Records(c.Context(), r))
	case l.Cast && l.Redact:
		return cast(c, sources[0].Name, asRecords(l.lines(c, sources, r)))
	case l.Cast:
		return cast(c, sources[0].Name, sources[0].Log.Records(c.Context(), r))
	}
	width := 0
	for _, source := range sources {
		width = max(width, len(source.Name))
	}
	return PrintEach(c, l.lines(c, sources, r), l.Follow, func(line logLine) string {
		if line.Mark != "" && !l.Timestamps && !missing(line.Mark) {
			return ""
		}
		shown := line.text() + "\n"
		if len(sources) > 1 {
			shown = fmt.Sprintf("%-*s  %s", width, line.Port, shown)
		}
		if l.Timestamps {
			shown = line.stamp() + " " + shown
		}
		return shown
	})
}

func (l *showLog) lines(c *Call, sources []record.Source, r record.Range) iter.Seq2[logLine, error] {
	lines := record.Lines(c.Context(), sources, r)
	if n := c.rows(l.Lines, 0); n > 0 {
		lines = lastLines(c.Context(), sources, r, n)
	}
	filters := map[string]func(string) string{}
	for _, source := range sources {
		if l.Redact {
			filters[source.Name] = c.Redactor.Stream().Line
		}
	}
	return func(yield func(logLine, error) bool) {
		for line, err := range lines {
			if filter := filters[line.Port]; filter != nil && line.Mark == "" {
				line.Text = filter(line.Text)
			}
			if !yield(lineOf(line), err) {
				return
			}
		}
	}
}

// MaxLastLines is the most that --lines takes, since those are held in memory.
const MaxLastLines = 100_000

// lastLines is record.Lines from the nth line before the end.
func lastLines(ctx context.Context, sources []record.Source, r record.Range, n int) iter.Seq2[record.Line, error] {
	return func(yield func(record.Line, error) bool) {
		if n > MaxLastLines {
			yield(record.Line{}, Usagef("--lines takes at most %d: use --since", MaxLastLines))
			return
		}
		past := record.Range{Since: r.Since, Until: r.Until}
		if now := time.Now(); r.Follow {
			past.Until, r.Since = now, now
		}
		var last []record.Line
		for _, source := range sources {
			var own []record.Line
			for batch, err := range record.Backward(ctx, source, past) {
				if err != nil {
					yield(record.Line{}, err)
					return
				}
				if own = slices.Concat(batch, own); len(lastOf(own, n)) < len(own) {
					break
				}
			}
			last = append(last, lastOf(own, n)...)
			if len(sources) > 1 {
				slices.SortStableFunc(last, func(a, b record.Line) int { return a.Time.Compare(b.Time) })
			}
			if kept := lastOf(last, n); len(kept) < len(last) {
				last, past.Since = kept, kept[0].Time // a port that has been quiet since then is not read
			}
		}
		for _, line := range last {
			if !yield(line, nil) {
				return
			}
		}
		if r.Follow {
			record.Lines(ctx, sources, r)(yield)
		}
	}
}

// lastOf returns the last n lines of output, with the marks among them.
func lastOf(lines []record.Line, n int) []record.Line {
	for i, line := range slices.Backward(lines) {
		if line.Mark == "" {
			if n--; n == 0 {
				return lines[i:]
			}
		}
	}
	return lines
}

func raw(c *Call, records iter.Seq2[record.Record, error]) error {
	if c.Terminal != nil {
		c.Stdout = c.Terminal
	}
	return PrintEach(c, records, true, func(r record.Record) string {
		if r.Mark == "" {
			return string(r.Data)
		}
		if missing(r.Mark) {
			c.Say("[consoled: %s: %s]", stamp(r.Time), r.Data)
		}
		return ""
	})
}

func asRecords(lines iter.Seq2[logLine, error]) iter.Seq2[record.Record, error] {
	return func(yield func(record.Record, error) bool) {
		for line, err := range lines {
			if line.Mark == "" {
				line.Line += "\r\n"
			}
			if !yield(record.Record{Time: line.Time, Data: []byte(line.Line), Mark: line.Mark}, err) {
				return
			}
		}
	}
}

// cast prints asciicast version 2: a header, then a line for each piece of output and each marker.
func cast(c *Call, title string, records iter.Seq2[record.Record, error]) error {
	header := map[string]any{"version": 2, "width": 80, "height": 24, "title": title, "idle_time_limit": 2}
	if err := encode(c.Stdout, header); err != nil {
		return err
	}
	var last time.Time
	var elapsed time.Duration
	var held []byte // the start of a character that the next record completes
	return PrintEach(c, records, true, func(r record.Record) string {
		if !last.IsZero() {
			elapsed += max(0, r.Time.Sub(last))
		}
		last = r.Time
		code, data := "m", r.Data
		if r.Mark == "" {
			data = append(held, data...)
			whole := len(data)
			for i := max(0, whole-utf8.UTFMax+1); i < whole; i++ {
				if !utf8.FullRune(data[i:]) {
					whole = i
				}
			}
			code, data, held = "o", data[:whole], slices.Clone(data[whole:])
		}
		var line strings.Builder
		_ = encode(&line, []any{elapsed.Round(time.Millisecond).Seconds(), code, string(data)}) // these always encode
		return line.String()
	})
}
