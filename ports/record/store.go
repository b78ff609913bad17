package record

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"sync"
	"time"
)

// retryDelay is the wait before a chore that failed is tried again.
const retryDelay = time.Second

// A Store holds the recordings of all ports, in one directory.
type Store struct {
	dir    string
	opts   Options
	codec  codec
	opened time.Time

	// The chores run apart, so that none waits for another's disk. Only keeper takes a second
	// chore's lock, writer's, and only writer takes noter's.
	writer *chore // memory to the journal
	syncer *chore // the journal to the medium
	keeper *chore // the journal to segments, and retention
	noter  *chore // the clock, labels and pauses

	out journalWriter // guarded by writer.running

	// mu guards what follows, and every Log. It is never held across a disk operation.
	mu         sync.Mutex
	loaded     bool
	logs       map[key]*Log
	queue      []*Log // the logs with pending entries, in turn
	backlog    int64  // the weight of those entries
	overflowed bool
	journals   []*journal // oldest first
	doomed     []segment  // out of every log, but still on disk
	runs       calendar
	clockStale bool
	last       stamp // the newest that was given out
	retention  Retention
	stalls     int           // disk operations that are overdue
	stalled    chan struct{} // closed while there are any
	closed     bool
	done       chan struct{} // closed with closed
}

// A chore is disk work that runs on a timer, which is set only when there is some.
type chore struct {
	running chan struct{} // held while it works
	work    func() error
	timer   *time.Timer // this and the rest are guarded by Store.mu
	due     time.Time   // zero when the timer is not set
	err     error
}

func newChore(work func() error) *chore { return &chore{running: make(chan struct{}, 1), work: work} }

// do runs work while the chore does not.
func (c *chore) do(work func() error) error {
	c.running <- struct{}{}
	defer func() { <-c.running }()
	return work()
}

// Open opens or makes the store in dir. It fails only with ErrNewerFormat: a bad disk shows in
// Err, and is tried until it works.
func Open(dir string, opts Options) (*Store, error) {
	s := &Store{
		dir: dir, opts: opts.withDefaults(), codec: newCodec(), opened: time.Now(),
		logs: map[key]*Log{}, retention: opts.Retention,
		stalled: make(chan struct{}), done: make(chan struct{}),
	}
	s.runs = calendar{{Start: time.Millisecond, Wall: s.opts.Now().Round(0)}}
	s.writer, s.syncer = newChore(s.write), newChore(s.syncJournals)
	s.keeper, s.noter = newChore(s.keep), newChore(s.saveNotes)
	err := s.await(context.Background(), func() error { return s.perform(s.writer, s.write) })
	if errors.Is(err, ErrNewerFormat) {
		s.stop()
		return nil, err
	}
	return s, nil
}

// SetRetention changes how much history stays, and applies it in the background.
func (s *Store) SetRetention(r Retention) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.retention = r
	s.scheduleLocked(s.keeper, 0)
}

// Err says why output is not safely recorded now, or is nil.
func (s *Store) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := cmp.Or(s.writer.err, s.syncer.err, s.keeper.err, s.noter.err)
	switch {
	case s.stalls > 0:
		return ErrStalled
	case err == nil && s.overflowed:
		return ErrBacklog
	}
	return err
}

// Size returns the bytes that the recordings take on disk.
func (s *Store) Size() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sizeLocked()
}

func (s *Store) sizeLocked() int64 {
	size := s.unfoldedLocked()
	for _, l := range s.logs {
		for _, g := range l.segments {
			size += g.size
		}
	}
	return size
}

// Close writes and folds what is left. It gives up on a disk that stalls.
func (s *Store) Close() error {
	if !s.stop() {
		return nil
	}
	return s.await(context.Background(), func() error {
		written := cmp.Or(s.writer.do(s.write), s.syncer.do(s.syncJournals))
		s.betweenWrites(s.sealLocked)
		if !s.isLoaded() {
			return written
		}
		return cmp.Or(written, s.keeper.do(s.keep), s.noter.do(func() error {
			return cmp.Or(s.saveNotes(), s.saveClock(written == nil))
		}))
	})
}

// stop ends input and the timers, and reports whether they were still going.
func (s *Store) stop() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return false
	}
	s.closed = true
	close(s.done)
	for _, c := range []*chore{s.writer, s.syncer, s.keeper, s.noter} {
		if c.timer != nil {
			c.timer.Stop()
		}
	}
	return true
}

func (s *Store) isLoaded() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.loaded
}

func (s *Store) path(name string) string { return filepath.Join(s.dir, name) }

// scheduleLocked makes sure that the chore starts within the delay, or as soon after as it can.
func (s *Store) scheduleLocked(c *chore, delay time.Duration) {
	due := time.Now().Add(delay)
	if s.closed || !c.due.IsZero() && !due.Before(c.due) || !s.loaded && c != s.writer {
		return
	}
	c.due = due
	if c.timer == nil {
		c.timer = time.AfterFunc(delay, func() { _ = s.perform(c, c.work) }) // Err reports it
	} else {
		c.timer.Reset(delay)
	}
}

// perform runs work, which includes the chore's own, reports the outcome and retries a failure.
func (s *Store) perform(c *chore, work func() error) error {
	return c.do(func() error {
		s.mu.Lock()
		c.due = time.Time{}
		closed := s.closed
		s.mu.Unlock()
		if closed {
			return ErrClosed
		}

		err := work()

		s.mu.Lock()
		defer s.mu.Unlock()
		if !errors.Is(rootCause(err), rootCause(c.err)) {
			go s.opts.OnChange()
		}
		if c.err = err; err != nil {
			s.scheduleLocked(c, retryDelay)
		}
		return err
	})
}

// rootCause leaves out the file's name, which may differ each time that one fault shows.
func rootCause(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}

// await runs disk work and waits for it, unless the disk stalls or the context ends.
func (s *Store) await(ctx context.Context, work func() error) error {
	s.mu.Lock()
	stalled := s.stalled
	s.mu.Unlock()
	done := make(chan error, 1)
	go func() { done <- work() }()
	select {
	case err := <-done:
		return err
	case <-stalled:
		return ErrStalled
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
