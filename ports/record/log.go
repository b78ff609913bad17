package record

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"
)

var errCrashed = errors.New("consoled stopped uncleanly: output may be missing")

// A key is the hash of a log's id, which names its directory and its frames.
type key uint64

func keyOf(id string) key {
	sum := sha256.Sum256([]byte(id))
	return key(binary.BigEndian.Uint64(sum[:]))
}

func (k key) String() string { return fmt.Sprintf("%016x", uint64(k)) }

// A Log is the recording of one port.
type Log struct {
	store *Store
	key   key

	// The rest is guarded by store.mu.
	history
	claimed  bool    // Store.Log has handed it out
	pending  []entry // holds (written, last]; readers share it, so it is only appended to
	queued   bool
	dropping bool // output is being lost, and the gap is marked
	resumed  bool // the next entry starts a new segment

	label                  string
	labelStale, pauseStale bool
	followers              map[chan struct{}]bool
}

// A history is what the disk knows of a log. Its places follow one another:
//
//	segments ... folded ... journaled ... written ... pending ... last
type history struct {
	segments              []segment
	journaled             []block
	folded, written, last stamp
	heard                 stamp // the latest output
	paused                bool
}

// Log returns the recording with the given id, which may be any string.
func (s *Store) Log(id string) *Log {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := s.logLocked(keyOf(id))
	if !l.claimed && l.heard > 0 && s.runs.crashedSince(l.last) {
		l.addLocked(gap(0, errCrashed))
	}
	l.claimed = true
	return l
}

func (s *Store) logLocked(k key) *Log {
	if s.logs[k] == nil {
		s.logs[k] = &Log{store: s, key: k, followers: map[chan struct{}]bool{}}
	}
	return s.logs[k]
}

func (l *Log) path(name string) string { return filepath.Join(l.store.dir, l.key.String(), name) }

// Append records a copy of output that begins at the given offset of the port's stream in this
// run. It never waits for the disk, and does nothing while the log is paused.
func (l *Log) Append(offset int64, p []byte) {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	if l.paused {
		return
	}
	for piece := range slices.Chunk(p, maxEntry) {
		l.addLocked(entry{offset: offset, data: bytes.Clone(piece)})
		l.heard = max(l.heard, l.last)
		offset += int64(len(piece))
	}
}

// Mark records that something happened, even while the log is paused.
func (l *Log) Mark(kind MarkKind, text string) {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	l.addLocked(entry{mark: kind, data: []byte(text[:min(len(text), maxEntry)])})
}

// addLocked stamps an entry and queues it. A full backlog takes one gap mark and no more.
func (l *Log) addLocked(e entry) {
	s := l.store
	full := s.backlog >= s.opts.MaxBacklog
	if s.closed || full && l.dropping {
		return
	}
	if l.dropping = full; full {
		e = gap(0, fmt.Errorf("output was lost: %w", rootCause(cmp.Or(s.writer.err, ErrBacklog))))
		s.setOverflowedLocked(true)
	}
	e.at, e.fresh = s.nextStampLocked(), l.resumed
	l.pending, l.last, l.resumed = append(l.pending, e), e.at, false
	s.backlog += e.weight()
	s.enqueueLocked(l)
	for wake := range l.followers {
		select {
		case wake <- struct{}{}:
		default:
		}
	}
}

// releaseLocked forgets the first n pending entries.
func (l *Log) releaseLocked(n int) {
	s := l.store
	for _, e := range l.pending[:n] {
		s.backlog -= e.weight()
	}
	if l.pending = l.pending[n:]; len(l.pending) == 0 {
		l.pending = nil
	}
	if s.backlog < s.opts.MaxBacklog/2 {
		s.setOverflowedLocked(false)
	}
}

func (s *Store) setOverflowedLocked(overflowed bool) {
	if s.overflowed != overflowed {
		s.overflowed = overflowed
		go s.opts.OnChange()
	}
}

// LastOutput returns when output was last recorded, or the zero time.
func (l *Log) LastOutput() time.Time {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	if l.heard == 0 {
		return time.Time{}
	}
	l.store.checkClockLocked()
	t, _ := l.store.runs.time(l.heard)
	return t
}

// Describe says, for a person who finds the log's directory, which adapter and port it is of.
func (l *Log) Describe(label string) {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	if l.label != label {
		l.label, l.labelStale = label, true
		l.store.scheduleLocked(l.store.noter, 0)
	}
}

// Paused reports whether output is being kept out of the recording.
func (l *Log) Paused() bool {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	return l.paused
}

// Pause stops or resumes the recording of output at once. An error means only that the change
// will not outlast a restart until the disk works again. The caller marks who made it.
func (l *Log) Pause(paused bool) error {
	s := l.store
	s.mu.Lock()
	l.resumed = l.resumed || l.paused && !paused
	l.paused, l.pauseStale = paused, true
	s.mu.Unlock()
	return s.awaitLoaded(context.Background(), func() error { return s.perform(s.noter, s.saveNotes) })
}

// saveNotes writes the pauses, labels and clock that have changed.
func (s *Store) saveNotes() error {
	type note struct {
		stale *bool
		save  func() error
	}
	var notes []note
	add := func(stale *bool, save func() error) {
		if *stale {
			*stale = false
			notes = append(notes, note{stale, save})
		}
	}
	s.mu.Lock()
	for _, l := range s.logs {
		paused, label := l.paused, l.label
		add(&l.pauseStale, func() error { return l.savePause(paused) })
		add(&l.labelStale, func() error { return l.saveLabel(label) })
	}
	add(&s.clockStale, func() error { return s.saveClock(false) })
	s.mu.Unlock()

	var failed error
	for _, n := range notes {
		if err := n.save(); err != nil {
			failed = err
			s.mu.Lock()
			*n.stale = true
			s.mu.Unlock()
		}
	}
	return failed
}

// savePause uses an empty file, for which even a full disk has room.
func (l *Log) savePause(paused bool) error {
	if paused {
		return l.store.replace(l.path(pausedFile), nil)
	}
	return l.store.remove(l.path(pausedFile))
}

func (l *Log) saveLabel(label string) error {
	data := []byte(label + "\n")
	if old, err := os.ReadFile(l.path(labelFile)); err == nil && bytes.Equal(old, data) {
		return nil
	}
	return l.store.replace(l.path(labelFile), data)
}
