package record

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"
)

const (
	writeDelay = 20 * time.Millisecond // lets the ports of one tick share a write
	syncDelay  = time.Second
	writeSize  = 256 << 10 // a backlog that is written without delay, and about the largest write
	// logsPerJournal is how many share one JournalSize. With less each, blocks compress badly.
	logsPerJournal = 64
	// maxUnfolded stops the journals from growing without end while they cannot be folded.
	maxUnfolded = 256 << 20
)

var errUnfolded = errors.New("the journal is full, and waits to be compressed")

// A journal is a file of every port's frames, uncompressed, in the order they came.
type journal struct {
	path    string
	started stamp
	size    int64
	synced  int64 // how much of it would outlast a power cut; only the syncer uses it
	sealed  bool  // it takes no more, and is to be folded
}

// A journalWriter is the open end of the newest journal.
type journalWriter struct {
	begun   bool // this run is in the clock file
	journal *journal
	file    *os.File
	torn    bool // a failed write may have left bytes past the journal's size
	buf     []byte
}

func (s *Store) unfoldedLocked() (size int64) {
	for _, j := range s.journals {
		size += j.size
	}
	return size
}

func (s *Store) enqueueLocked(l *Log) {
	if !l.queued {
		l.queued = true
		s.queue = append(s.queue, l)
	}
	switch {
	case s.writer.err != nil:
		s.scheduleLocked(s.writer, retryDelay)
	case s.backlog >= writeSize:
		s.scheduleLocked(s.writer, 0)
	default:
		s.scheduleLocked(s.writer, writeDelay)
	}
}

// write moves the entries that are pending now into the journal.
func (s *Store) write() error {
	err := s.begin()
	s.mu.Lock()
	s.checkClockLocked()
	until := s.last
	s.mu.Unlock()
	for err == nil {
		batch := s.takeBatch(until)
		if len(batch) == 0 {
			return nil
		}
		err = s.writeBatch(batch)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.scheduleLocked(s.keeper, 0) // retention may make room
	return err
}

// A share is the pending entries of one log that go into one frame.
type share struct {
	log     *Log
	header  header
	entries []entry
	pos     int64
}

// takeBatch picks the next write: a frame from each log in turn that has entries up to until.
func (s *Store) takeBatch(until stamp) []share {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queue = slices.DeleteFunc(s.queue, func(l *Log) bool {
		l.queued = len(l.pending) > 0
		return !l.queued
	})
	batch, total := make([]share, 0, len(s.queue)), int64(0)
	for i, l := range s.queue {
		if total >= writeSize {
			s.queue = slices.Concat(s.queue[i:], s.queue[:i])
			break
		}
		if l.pending[0].at > until {
			continue
		}
		n, size := 1, l.pending[0].weight()
		for ; n < len(l.pending) && !l.pending[n].fresh && size+l.pending[n].weight() <= blockSize; n++ {
			size += l.pending[n].weight()
		}
		h := header{key: l.key, after: l.written, last: l.pending[n-1].at, heard: l.heard}
		if l.pending[0].fresh {
			h.flags = flagFresh
		}
		batch, total = append(batch, share{log: l, header: h, entries: l.pending[:n]}), total+size
	}
	return batch
}

func (s *Store) writeBatch(batch []share) error {
	if err := s.openJournal(); err != nil {
		return err
	}
	w, j := &s.out, s.out.journal
	w.buf = w.buf[:0]
	for i, sh := range batch {
		batch[i].pos = j.size + int64(len(w.buf))
		w.buf = appendFrame(w.buf, j.size, sh.header, sh.entries)
	}
	err := s.disk("write", j.path, func() error {
		if w.torn {
			if err := w.file.Truncate(j.size); err != nil {
				return err
			}
		}
		_, err := w.file.WriteAt(w.buf, j.size)
		return err
	})
	if w.torn = err != nil; w.torn {
		return err
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	for _, sh := range batch {
		h, _ := parseHeader(w.buf[sh.pos-j.size:], sh.pos)
		sh.log.index(h.block(j.path, sh.pos))
		sh.log.releaseLocked(len(sh.entries))
	}
	j.size += int64(len(w.buf))
	s.scheduleLocked(s.syncer, syncDelay)
	if j.size >= s.retention.fileSize(s.opts.JournalSize*int64(1+len(s.logs)/logsPerJournal)) {
		s.sealLocked()
	}
	return nil
}

// index notes a frame of the journal. Neighbours are joined into the blocks that they will fold to.
func (h *history) index(b block) {
	h.written = b.last
	if n := len(h.journaled); n > 0 {
		if tail := &h.journaled[n-1]; tail.path == b.path && tail.last == b.after && !b.fresh && tail.size+b.size <= blockSize {
			tail.frames, tail.last, tail.size = append(tail.frames, b.frames...), b.last, tail.size+b.size
			return
		}
	}
	h.journaled = append(h.journaled, b)
}

// openJournal makes sure that there is a journal to write to, and that it is not an old one.
func (s *Store) openJournal() error {
	w := &s.out
	s.mu.Lock()
	if w.journal != nil && s.nowLocked()-w.journal.started > s.retention.grain() {
		s.sealLocked()
	}
	if w.journal != nil {
		s.mu.Unlock()
		return nil
	}
	started, unfolded := s.nextStampLocked(), s.unfoldedLocked()
	s.mu.Unlock()
	if unfolded >= maxUnfolded {
		return errUnfolded
	}

	j := &journal{path: s.path(stampName(started, journalExt)), started: started}
	if err := s.mkdir(s.dir); err != nil {
		return err
	}
	err := s.disk("write", j.path, func() (err error) {
		w.file, err = os.OpenFile(j.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fileMode)
		return err
	})
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	w.journal, w.torn, s.journals = j, false, append(s.journals, j)
	s.scheduleExpiryLocked(started)
	return nil
}

func stampName(at stamp, ext string) string { return fmt.Sprintf("%016x%s", int64(at), ext) }

// sealLocked hands the open journal to the keeper. The caller also holds writer.running.
func (s *Store) sealLocked() {
	if w := &s.out; w.journal != nil {
		go w.file.Close() // closing may wait for the disk
		w.journal.sealed = true
		w.journal, w.file = nil, nil
		s.scheduleLocked(s.keeper, 0)
	}
}

// betweenWrites runs change with both s.mu and writer.running held.
func (s *Store) betweenWrites(change func()) {
	s.writer.running <- struct{}{}
	defer func() { <-s.writer.running }()
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

func (s *Store) syncJournals() error {
	s.mu.Lock()
	journals := slices.Clone(s.journals)
	s.mu.Unlock()
	for _, j := range journals {
		s.mu.Lock()
		size := j.size
		s.mu.Unlock()
		if j.synced == size {
			continue
		}
		if err := s.syncGrowth(j.path, j.synced); err != nil {
			return err
		}
		j.synced = size
	}
	return nil
}
