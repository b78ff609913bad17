package record

import (
	"context"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	version = 1

	formatFile = "format"
	clockFile  = "clock"
	labelFile  = "label"
	pausedFile = "paused"
	journalExt = ".journal"
	segmentExt = ".segment"
)

// Format returns the version of the recordings in dir, which is zero where none is noted, or ErrNewerFormat.
func Format(dir string) (int, error) {
	data, err := os.ReadFile(filepath.Join(dir, formatFile))
	stored, _ := strconv.Atoi(strings.TrimSpace(string(data))) // the frames of a damaged store speak for themselves
	if stored > version {
		return stored, fmt.Errorf("%s: %w", dir, ErrNewerFormat)
	}
	return stored, unlessMissing(err)
}

// begin reads what earlier runs left and records this one, unless that is done.
func (s *Store) begin() error {
	if s.out.begun {
		return nil
	}
	stored, err := Format(s.dir)
	if err != nil {
		return err
	}
	if !s.isLoaded() {
		if err := s.load(); err != nil {
			return err
		}
	}
	if stored != version {
		if err := s.replace(s.path(formatFile), fmt.Appendln(nil, version)); err != nil {
			return err
		}
	}
	err = s.noter.do(func() error { return s.saveClock(false) })
	s.out.begun = err == nil
	return err
}

// unloaded says why the store has not been read yet, or is nil.
func (s *Store) unloaded() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.loaded:
		return nil
	case s.writer.err != nil:
		return s.writer.err
	}
	return ErrStalled
}

func (s *Store) awaitLoaded(ctx context.Context, work func() error) error {
	if err := s.unloaded(); err != nil {
		return err
	}
	return s.await(ctx, work)
}

// parseName returns the number in a name of sixteen hex digits and the given extension.
func parseName(name, ext string) (uint64, bool) {
	digits, ok := strings.CutSuffix(name, ext)
	n, err := strconv.ParseUint(digits, 16, 64)
	return n, ok && err == nil && len(digits) == 16
}

// load reads the store's directory, and changes nothing in it.
func (s *Store) load() error {
	names, err := os.ReadDir(s.dir)
	if unlessMissing(err) != nil {
		return err
	}
	var (
		journals []*journal
		newest   stamp
		frames   = map[key][]frame{}
		damaged  bool
	)
	for _, name := range names {
		if k, ok := parseName(name.Name(), ""); ok {
			frames[key(k)] = slices.Clip(frames[key(k)]) // a log may have no frames
		}
		started, ok := parseName(name.Name(), journalExt)
		if !ok {
			continue
		}
		j := &journal{path: s.path(name.Name()), started: stamp(started), sealed: true}
		var found []frame
		if found, j.size, err = scan(j.path, 0, math.MaxInt64); err != nil {
			return err
		}
		end := int64(0)
		for _, f := range found {
			damaged = damaged || f.pos() != end
			end, frames[f.key] = f.pos()+f.size(), append(frames[f.key], f)
		}
		journals, newest = append(journals, j), max(newest, j.started)
	}
	histories := map[key]history{}
	for k, found := range frames {
		h, err := loadHistory(s.path(k.String()), found, damaged)
		if err != nil {
			return err
		}
		histories[k], newest = h, max(newest, h.last, h.heard)
	}
	s.adopt(s.loadClock(), newest, journals, histories)
	return nil
}

func (f frame) pos() int64 { return int64(f.block.frames[0].pos) }

// loadHistory joins a log's directory to its frames in the journals.
func loadHistory(dir string, journaled []frame, damaged bool) (h history, err error) {
	names, err := os.ReadDir(dir)
	if unlessMissing(err) != nil {
		return h, err
	}
	for _, name := range names {
		h.paused = h.paused || name.Name() == pausedFile
		after, ok := parseName(name.Name(), segmentExt)
		if !ok {
			continue
		}
		info, err := name.Info()
		if err != nil {
			return h, err
		}
		g := segment{span: span{stamp(after), stamp(after)}, path: filepath.Join(dir, name.Name()), size: info.Size()}
		if n := len(h.segments); n > 0 {
			h.segments[n-1].last = g.after
		}
		h.segments = append(h.segments, g)
	}

	switch n := len(h.segments); {
	case n > 0:
		if h.heard, err = h.segments[n-1].findEnd(journaled); err != nil {
			return h, err
		}
		h.folded = h.segments[n-1].last
	case len(journaled) > 0 && damaged:
		h.folded = max(0, journaled[0].after-1) // if the log had an earlier frame, it may be the one lost
	case len(journaled) > 0:
		h.folded = journaled[0].after
	}
	h.written = h.folded
	for _, f := range journaled {
		if h.heard = max(h.heard, f.heard); f.after >= h.written {
			h.index(f.block)
		}
	}
	h.last = h.written
	return h, nil
}

// findEnd sets where a log's last segment ends, and returns when its port was last heard.
// Frames that the journals also hold are from a fold that did not finish, and are left out.
func (g *segment) findEnd(journaled []frame) (heard stamp, err error) {
	var frames []frame
	if len(journaled) == 0 {
		frames, _, err = scan(g.path, max(0, g.size-blockSize/2), g.size)
	}
	if len(frames) == 0 {
		frames, _, err = scan(g.path, 0, g.size)
	}
	if n := len(journaled); n > 0 && len(frames) > 0 && frames[len(frames)-1].last <= journaled[n-1].last {
		frames = slices.DeleteFunc(frames, func(f frame) bool { return f.after >= journaled[0].after })
	}
	end := int64(0)
	for _, f := range frames {
		end, g.last, heard = f.pos()+f.size(), f.last, f.heard
	}
	if len(journaled) > 0 {
		g.size, g.torn = end, true
	} else if end < g.size || end == 0 {
		g.last, g.damaged = g.last+1, true // the hole reads as a gap
	}
	return heard, err
}

// adopt takes in what load found, and starts this run after the newest stamp in it.
// If the disk could not be read at first, entries are waiting, and move there too.
func (s *Store) adopt(past calendar, newest stamp, journals []*journal, histories map[key]history) {
	if n := len(past); n > 0 {
		newest = max(newest, past[n-1].End)
		past[n-1].End = newest
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	shift := newest.Truncate(time.Millisecond) + time.Millisecond
	this := s.runs.current()
	this.Start += shift
	s.runs = slices.Concat(past, calendar{this})
	s.last, s.journals, s.loaded = s.last+shift, journals, true
	for k := range histories {
		s.logLocked(k)
	}
	for k, l := range s.logs {
		h := histories[k]
		if l.pauseStale {
			h.paused = l.paused
		} else if h.paused {
			l.releaseLocked(len(l.pending))
		}
		for i := range l.pending {
			l.pending[i].at += shift
			h.last, h.heard = l.pending[i].at, l.heard+shift
		}
		l.history = h
	}
	s.scheduleLocked(s.keeper, 0)
	s.scheduleLocked(s.noter, 0)
}
