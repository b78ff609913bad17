package record

import (
	"bytes"
	"context"
	"iter"

	"consoled/ports/text"
)

// maxLead is how far back a reader looks for the start of a line, or for the lines before it.
const maxLead = 32 << 10

// A liner turns one log's entries into lines and marks, in order of time.
type liner struct {
	emit    func(at stamp, mark MarkKind, text []byte)
	cleaner text.Cleaner
	at      stamp   // when the unfinished line last grew
	now     stamp   // of the output being fed
	next    int64   // the offset that continues it
	held    []entry // marks that came since, which go after that line if it grows no more
}

// maxHeld bounds the marks that wait for an unfinished line.
const maxHeld = 64

func (n *liner) feed(e entry) {
	switch {
	case e.mark == MarkGap, e.mark == MarkUnplug, e.mark == MarkPause:
		n.held = append(n.held, e)
		n.finish()
	case e.mark != "":
		if n.held = append(n.held, e); len(n.cleaner.Partial()) == 0 || len(n.held) > maxHeld {
			n.release()
		}
	default:
		if e.offset != n.next {
			n.finish()
		}
		n.now, n.next = e.at, e.offset+int64(len(e.data))
		// Many devices end a line only when they start the next, maybe hours later.
		rest := bytes.TrimLeft(e.data, "\r\n")
		if len(n.cleaner.Partial()) == 0 {
			rest = e.data
		}
		n.cleaner.Feed(e.data[:len(e.data)-len(rest)], n.line)
		if len(rest) > 0 {
			n.release()
			n.at = e.at
			n.cleaner.Feed(rest, n.line)
		}
	}
}

func (n *liner) line(p []byte) {
	n.emit(n.at, "", p)
	n.release()
	n.at = n.now
}

func (n *liner) release() {
	for _, e := range n.held {
		n.at = e.at
		n.emit(e.at, e.mark, e.data)
	}
	n.held = n.held[:0]
}

// finish gives up the unfinished line, because what comes next does not continue it.
func (n *liner) finish() {
	if p := n.cleaner.Partial(); len(p) > 0 {
		n.emit(n.at, "", p)
	}
	n.cleaner = text.Cleaner{}
	n.release()
}

func (c calendar) line(port string, at stamp, mark MarkKind, p []byte) Line {
	line := Line{Port: port, Text: string(p), Mark: mark, at: at}
	if line.Time, line.Doubtful = c.time(at); mark != "" {
		line.Text = text.Safe(line.Text)
	}
	return line
}

// A lineReader reads one source's lines, a stretch of time after another.
type lineReader struct {
	Source
	liner liner
	begun bool
	after stamp // lines up to here are before the range
}

func (r *lineReader) read(ctx context.Context, v view, final bool) iter.Seq2[Line, error] {
	return func(yield func(Line, error) bool) {
		if !r.begun {
			r.begun, r.after = true, v.after
			var err error
			if v.after, err = r.Log.lineStart(ctx, v.after); err != nil {
				yield(Line{}, err)
				return
			}
		}
		more := true
		r.liner.emit = func(at stamp, mark MarkKind, p []byte) {
			more = more && (at <= r.after || yield(v.calendar.line(r.Name, at, mark, p), nil))
		}
		for e, err := range r.Log.entries(ctx, v.span, oldestFirst) {
			if err != nil {
				yield(Line{}, err)
				return
			}
			if r.liner.feed(e); !more {
				return
			}
		}
		if final {
			r.liner.finish()
		}
		r.liner.release()
	}
}

// lineStart returns the stamp after which to read so that the line unfinished at a stamp is whole.
func (l *Log) lineStart(ctx context.Context, at stamp) (stamp, error) {
	size := 0
	return l.rewind(ctx, span{0, at}, func(e entry) bool {
		size += len(e.data)
		return size >= maxLead || bytes.IndexByte(e.data, '\n') >= 0
	})
}

// Lines reads the sources' lines and marks as one timeline. An unfinished last line, such as a
// prompt, comes when the read ends.
func Lines(ctx context.Context, sources []Source, r Range) iter.Seq2[Line, error] {
	return func(yield func(Line, error) bool) {
		if len(sources) == 0 {
			return
		}
		logs, readers := make([]*Log, len(sources)), make([]lineReader, len(sources))
		for i, source := range sources {
			logs[i], readers[i].Source = source.Log, source
		}
		err := follow(ctx, logs, r, func(v view, final bool) (bool, error) {
			seqs := make([]iter.Seq2[Line, error], len(readers))
			for i := range readers {
				seqs[i] = readers[i].read(ctx, v, final)
			}
			for line, err := range merge(seqs, func(a, b Line) bool { return a.at < b.at }) {
				if err != nil || !yield(line, nil) {
					return false, err
				}
			}
			return true, nil
		})
		if err != nil {
			yield(Line{}, err)
		}
	}
}
