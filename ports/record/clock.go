package record

import (
	"encoding/json"
	"math"
	"slices"
	"sort"
	"time"
)

// A stamp is how long the store has been open, over all its runs. It counts whole milliseconds,
// and the nanoseconds number the entries within one, so stamps are unique and give the order.
type stamp = time.Duration

const (
	endOfTime stamp = math.MaxInt64
	century   stamp = 100 * 365 * 24 * time.Hour

	// clockSlack is how far the wall clock may differ from its note before it has stepped.
	clockSlack = time.Second
	// maxRuns bounds the notes that are kept. Times from before the oldest are doubtful.
	maxRuns = 4096
)

// A run is the time from Open to Close, with its note of the wall clock.
type run struct {
	Start stamp     `json:"start"`
	End   stamp     `json:"end"`
	Wall  time.Time `json:"wall"`  // at Start
	Clean bool      `json:"clean"` // it ended with everything written
}

func (r run) time(at stamp) time.Time { return r.Wall.Add(at.Truncate(time.Millisecond) - r.Start) }

// A calendar is the runs in order, the present one last. It is replaced, never changed.
type calendar []run

func (c calendar) current() run { return c[len(c)-1] }

// doubtful reports whether a run seems to have begun before the one before it ended.
func (c calendar) doubtful(i int) bool {
	return i > 0 && c[i-1].time(c[i-1].End).Sub(c[i].Wall) > clockSlack
}

// time gives the wall time of a stamp.
func (c calendar) time(at stamp) (t time.Time, doubtful bool) {
	i := sort.Search(len(c), func(i int) bool { return c[i].Start > at }) - 1
	if i < 0 {
		return c[0].time(at), true
	}
	return c[i].time(at), c.doubtful(i)
}

// stamp gives the millisecond in which the wall clock last read t. If no run saw that time, it
// gives the one just before the next run. If this run is doubtful it counts back in running
// time instead, so that "five minutes ago" is right whatever the clock says.
func (c calendar) stamp(t time.Time) stamp {
	within := func(r run) stamp { return r.Start + min(max(t.Sub(r.Wall), -century), century) }
	found := within(c.current())
	for i, r := range slices.Backward(c) {
		switch at := within(r); {
		case at > r.End:
		case at >= r.Start || i == 0 || c.doubtful(i) && i == len(c)-1:
			return at.Truncate(time.Millisecond)
		default:
			found = r.Start - time.Millisecond
		}
	}
	return found.Truncate(time.Millisecond)
}

// crashedSince reports whether an earlier run may have stopped uncleanly after the given stamp, or for
// zero, whether the run before this one did.
func (c calendar) crashedSince(at stamp) bool {
	past := c[:len(c)-1]
	if at == 0 {
		past = past[max(0, len(past)-1):]
	}
	return at > 0 && at < c[0].Start || slices.ContainsFunc(past, func(r run) bool { return !r.Clean && r.End >= at })
}

// nowLocked reads the store's own clock.
// Age is how long the store has been open, over all its runs. No step of the clock moves it.
func (s *Store) Age() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.nowLocked()
}

func (s *Store) nowLocked() stamp { return s.runs.current().Start + time.Since(s.opened) }

func (s *Store) nextStampLocked() stamp {
	s.last = max(s.nowLocked().Truncate(time.Millisecond), s.last+1)
	return s.last
}

// checkClockLocked corrects this run's note if the wall clock has stepped. On a board with no
// real-time clock the later reading is the better one, so it dates the whole run.
func (s *Store) checkClockLocked() {
	now, wall := s.nowLocked(), s.opts.Now().Round(0)
	if r := s.runs.current(); wall.Sub(r.time(now)).Abs() > clockSlack {
		s.runs = slices.Clone(s.runs)
		s.runs[len(s.runs)-1].Wall = wall.Add(r.Start - now)
		s.clockStale = true
		s.scheduleLocked(s.noter, 0)
	}
}

// calendarLocked returns the runs up to this moment.
func (s *Store) calendarLocked() calendar {
	s.checkClockLocked()
	c := slices.Clone(s.runs)
	c[len(c)-1].End = max(s.nowLocked(), s.last)
	return c
}

// saveClock stores the calendar in a frame, whose checksum keeps damage from aging the history.
func (s *Store) saveClock(clean bool) error {
	s.mu.Lock()
	c := s.calendarLocked()
	s.mu.Unlock()
	c[len(c)-1].Clean = clean
	data, err := json.Marshal(c)
	if err != nil {
		return err
	}
	return s.replace(s.path(clockFile), appendFrame(nil, 0, header{}, []entry{{data: data}}))
}

// loadClock returns the earlier runs, or none if their file is lost or damaged.
func (s *Store) loadClock() calendar {
	frames, _, err := scan(s.path(clockFile), 0, math.MaxInt64)
	if err != nil || len(frames) != 1 {
		return nil
	}
	entries, err := s.codec.read(frames[0].block)
	var c calendar
	if err != nil || len(entries) != 1 || json.Unmarshal(entries[0].data, &c) != nil {
		return nil
	}
	return c[max(0, len(c)-maxRuns+1):]
}
