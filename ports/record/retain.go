package record

import (
	"cmp"
	"context"
	"errors"
	"os"
	"time"
)

// grain is the longest time that one journal or segment covers. Files go whole, so it is also
// about how long output can outstay Keep.
func (r Retention) grain() time.Duration {
	const day = 24 * time.Hour
	return min(cmp.Or(r.Keep/30, day), day)
}

// fileSize scales down the usual size of a file, so that even a small MaxSize holds several.
func (r Retention) fileSize(usual int64) int64 { return min(cmp.Or(r.MaxSize/8, usual), usual) }

// keep folds the journals and applies retention, which a fold that lacks room needs the most.
func (s *Store) keep() error {
	s.mu.Lock()
	n := len(s.journals)
	aged := n > 0 && s.nowLocked()-s.journals[n-1].started > s.retention.grain()
	s.mu.Unlock()
	if aged {
		s.betweenWrites(s.sealLocked)
	}
	return cmp.Or(s.removeDoomed(), s.fold(), s.retain())
}

// retain removes segments, oldest first, until every limit holds.
func (s *Store) retain() error {
	free, err := s.opts.Free(s.dir)
	if errors.Is(err, os.ErrNotExist) {
		return nil // nothing is recorded yet
	}
	if err != nil {
		return err
	}
	s.mu.Lock()
	r, now, size := s.retention, s.nowLocked(), s.sizeLocked()
	for {
		l := s.oldestLocked()
		if l == nil {
			break
		}
		g := l.segments[0]
		old := r.Keep > 0 && now-g.last >= r.Keep
		big := r.MaxSize > 0 && size > r.MaxSize
		// When something else fills the disk, the latest history is worth more than the little it frees.
		tight := free < r.MinFree && size > 2*s.opts.JournalSize
		if !old && !big && !tight {
			s.scheduleExpiryLocked(g.last)
			break
		}
		l.segments, s.doomed = l.segments[1:], append(s.doomed, g)
		size, free = size-g.size, free+g.size
	}
	if n := len(s.journals); n > 0 && !s.journals[n-1].sealed {
		s.scheduleExpiryLocked(s.journals[n-1].started)
	}
	s.mu.Unlock()
	return s.removeDoomed()
}

// oldestLocked returns the log whose first segment ended the longest ago.
func (s *Store) oldestLocked() (oldest *Log) {
	for _, l := range s.logs {
		if len(l.segments) > 0 && (oldest == nil || l.segments[0].last < oldest.segments[0].last) {
			oldest = l
		}
	}
	return oldest
}

// scheduleExpiryLocked wakes the keeper when a stamp is too old, however quiet the ports are.
func (s *Store) scheduleExpiryLocked(at stamp) {
	if keep := s.retention.Keep; keep > 0 {
		s.scheduleLocked(s.keeper, keep-(s.nowLocked()-at))
	}
}

func (s *Store) removeDoomed() error {
	s.mu.Lock()
	doomed := s.doomed
	s.mu.Unlock()
	for _, g := range doomed {
		if err := s.remove(g.path); err != nil {
			return err
		}
		s.mu.Lock()
		s.doomed = s.doomed[1:]
		s.mu.Unlock()
	}
	return nil
}

// Purge removes the log's history from memory, segments and journal. Recording goes on.
// After an error, some or all of the history may be left.
func (l *Log) Purge(ctx context.Context) error {
	s := l.store
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	return s.awaitLoaded(ctx, func() error {
		var abandoned error
		err := s.perform(s.keeper, func() error {
			s.betweenWrites(func() {
				if abandoned = ctx.Err(); abandoned != nil {
					return // too late: this would take output that came after the caller gave up
				}
				l.releaseLocked(len(l.pending))
				s.doomed = append(s.doomed, l.segments...)
				l.history = history{folded: l.last, written: l.last, last: l.last, paused: l.paused}
				s.sealLocked()
			})
			return s.keep()
		})
		return cmp.Or(abandoned, err)
	})
}
