package record

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
)

// A segment is a file of one log's compressed frames. It is named for the start of its span,
// which is the end of the segment before it.
type segment struct {
	span
	path string
	size int64
	torn bool // the file may have bytes past size
}

func (g segment) blocks(want span) ([]block, error) {
	frames, _, err := scan(g.path, 0, g.size)
	if errors.Is(err, fs.ErrNotExist) {
		return cover([]block{{span: g.span, path: g.path}}, g.span, want), nil
	}
	blocks := make([]block, len(frames))
	for i, f := range frames {
		blocks[i] = f.block
	}
	return cover(blocks, g.span, want), err
}

// A folder moves blocks from sealed journals to segments.
type folder struct {
	*Store
	sealed        map[string]bool // by path
	plain, packed []byte
}

// fold empties the sealed journals and removes them. A journal goes only when all that it held
// is safe in segments, so a fold that is cut short is simply done again.
func (s *Store) fold() error {
	f := folder{Store: s, sealed: map[string]bool{}}
	s.mu.Lock()
	var journals []*journal
	for _, j := range s.journals {
		if j.sealed {
			journals, f.sealed[j.path] = append(journals, j), true
		}
	}
	logs := slices.Collect(maps.Values(s.logs))
	s.mu.Unlock()

	var err error
	for _, l := range logs {
		err = cmp.Or(f.foldLog(l), err)
	}
	if err != nil {
		return err
	}
	for _, j := range journals {
		if err := s.remove(j.path); err != nil {
			return err
		}
		s.mu.Lock()
		s.journals = slices.Delete(s.journals, 0, 1)
		s.mu.Unlock()
	}
	return nil
}

func (f *folder) foldLog(l *Log) error {
	for {
		f.mu.Lock()
		n := 0
		for n < len(l.journaled) && f.sealed[l.journaled[n].path] {
			n++
		}
		if n == 0 {
			f.mu.Unlock()
			return nil
		}
		blocks, heard, grain := slices.Clone(l.journaled[:n]), l.heard, f.retention.grain()
		takes := func(g segment, b block) bool {
			return g.size == 0 || g.size < f.opts.SegmentSize && !b.fresh && b.last-g.after <= grain
		}
		// A torn segment is written to even so, which cuts it: only a log's last may be torn.
		if n := len(l.segments); n == 0 || !l.segments[n-1].torn && !takes(l.segments[n-1], blocks[0]) {
			l.segments = append(l.segments, segment{span: span{l.folded, l.folded}, path: l.path(stampName(l.folded, segmentExt))})
		}
		tail := len(l.segments) - 1
		l.segments[tail].torn = true
		g := l.segments[tail]
		f.mu.Unlock()

		if err := f.put(g.path, g.size, nil); err != nil {
			return err
		}
		changed := []string{g.path}
		if g.size == 0 {
			changed = append(changed, filepath.Dir(g.path))
		}
		for n = 0; n < len(blocks) && takes(g, blocks[n]); n++ {
			if err := f.foldBlock(&g, header{key: l.key, heard: heard}, blocks[n]); err != nil {
				return err
			}
		}
		if err := f.sync(changed...); err != nil {
			return err
		}

		f.mu.Lock()
		g.torn = false
		l.segments[tail], l.folded, l.journaled = g, g.last, slices.Delete(l.journaled, 0, n)
		f.mu.Unlock()
	}
}

func (f *folder) foldBlock(g *segment, h header, b block) error {
	entries, err := f.codec.read(b)
	if errors.Is(err, fs.ErrNotExist) {
		entries = []entry{gap(b.last, errRemoved)}
	} else if err != nil {
		return err
	}
	h.after, h.last = b.after, b.last
	f.plain = appendFrame(f.plain[:0], g.size, h, entries)
	if f.packed, err = f.codec.pack(f.packed, f.plain, g.size); err != nil {
		return err
	}
	if err := f.put(g.path, g.size, f.packed); err != nil {
		return err
	}
	g.size, g.last = g.size+int64(len(f.packed)), b.last
	return nil
}
