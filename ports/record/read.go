package record

import (
	"bytes"
	"context"
	"iter"
	"slices"
	"time"
)

// A view is a Range in stamps, and the calendar that dates what is read from it.
type view struct {
	span
	until    stamp // where the range ends; span ends no later than the present
	calendar calendar
}

func (s *Store) view(r Range) (view, error) {
	if err := s.unloaded(); err != nil {
		return view{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	v := view{until: endOfTime, calendar: s.calendarLocked()}
	if !r.Since.IsZero() {
		v.after = v.calendar.stamp(r.Since) - 1
	}
	if !r.Until.IsZero() {
		v.until = v.calendar.stamp(r.Until) + time.Millisecond - 1
	}
	if r.First != 0 {
		v.after = stamp(r.First) - 1
	}
	if r.Last != 0 {
		v.until = stamp(r.Last)
	}
	v.last = min(v.until, s.last)
	return v, nil
}

// entries reads a span of the log.
func (l *Log) entries(ctx context.Context, want span, o order) iter.Seq2[entry, error] {
	return func(yield func(entry, error) bool) {
		for b, err := range l.blocks(want, o) {
			var entries []entry
			if err == nil {
				err = context.Cause(ctx)
			}
			if err == nil {
				entries, err = l.load(b)
			}
			if err != nil {
				yield(entry{}, err)
				return
			}
			for _, e := range walk(entries, o) {
				if !yield(e, nil) {
					return
				}
			}
		}
	}
}

// follow calls read with the view of a range and then, if the range is followed, with each
// stretch of time after it in which the logs have news. The stretches meet exactly.
func follow(ctx context.Context, logs []*Log, r Range, read func(v view, final bool) (more bool, err error)) error {
	s, wake := logs[0].store, make(chan struct{}, 1)
	subscribe := func(change func(map[chan struct{}]bool)) {
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, l := range logs {
			change(l.followers)
		}
	}
	if r.Follow {
		subscribe(func(followers map[chan struct{}]bool) { followers[wake] = true })
		defer subscribe(func(followers map[chan struct{}]bool) { delete(followers, wake) })
	}
	v, err := s.view(r)
	if err != nil {
		return err
	}
	var ended <-chan time.Time
	if v.until != endOfTime {
		ended = time.After(v.until - v.calendar.current().End)
	}
	for final := !r.Follow; ; {
		if more, err := read(v, final); err != nil || !more || final {
			return err
		}
		select {
		case <-wake:
		case <-ended:
			final = true
		case <-s.done:
			final = true
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		s.mu.Lock()
		s.checkClockLocked()
		v.span, v.calendar = span{max(v.after, v.last), min(v.until, s.last)}, s.runs
		s.mu.Unlock()
	}
}

func (c calendar) record(e entry) Record {
	t, doubtful := c.time(e.at)
	return Record{Time: t, Doubtful: doubtful, Data: e.data, Mark: e.mark, Offset: e.offset}
}

// Records reads the log's exact output and its marks, including what is not yet on disk.
func (l *Log) Records(ctx context.Context, r Range) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		err := follow(ctx, []*Log{l}, r, func(v view, _ bool) (bool, error) {
			for e, err := range l.entries(ctx, v.span, oldestFirst) {
				if err != nil || !yield(v.calendar.record(e), nil) {
					return false, err
				}
			}
			return true, nil
		})
		if err != nil {
			yield(Record{}, err)
		}
	}
}

// From reads this run's output, without marks, from an offset of the port's stream up to the
// present. Where output was not recorded, Record.Offset jumps.
func (l *Log) From(ctx context.Context, offset int64) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		v, err := l.store.view(Range{})
		if err == nil {
			v.after, err = l.rewind(ctx, span{v.calendar.current().Start - 1, v.last}, func(e entry) bool { return e.offset <= offset })
		}
		if err != nil {
			yield(Record{}, err)
			return
		}
		for e, err := range l.entries(ctx, v.span, oldestFirst) {
			if err != nil {
				yield(Record{}, err)
				return
			}
			if skip := max(0, offset-e.offset); e.mark == "" && skip < int64(len(e.data)) {
				e.data, e.offset = e.data[skip:], e.offset+skip
				if !yield(v.calendar.record(e), nil) {
					return
				}
			}
		}
	}
}

// rewind goes back through the output in a span until it is far enough, and returns the stamp
// after which to read from there.
func (l *Log) rewind(ctx context.Context, within span, enough func(entry) bool) (stamp, error) {
	for e, err := range l.entries(ctx, within, newestFirst) {
		if err != nil || e.mark == "" && enough(e) {
			return e.at - 1, err
		}
	}
	return within.after, nil
}

// Tail returns the last n bytes of recorded output.
func (l *Log) Tail(ctx context.Context, n int) ([]byte, error) {
	if err := l.store.unloaded(); err != nil {
		return nil, err
	}
	var pieces [][]byte
	_, err := l.rewind(ctx, span{0, endOfTime}, func(e entry) bool {
		piece := e.data[max(0, len(e.data)-max(n, 0)):]
		pieces, n = append(pieces, piece), n-len(piece)
		return n <= 0
	})
	slices.Reverse(pieces)
	return bytes.Join(pieces, nil), err
}
