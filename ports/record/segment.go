package record

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"time"
)

// A segment is a file of one log's compressed frames. It is named for the start of its span,
// which is the end of the segment before it.
type segment struct {
	span
	path    string
	size    int64
	torn    bool // the file may have bytes past size, which are to be cut
	damaged bool // it ends in what cannot be read, and is left as it is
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
	segmentSize   int64
	grain         time.Duration
	plain, packed []byte
}

// fold empties the sealed journals and removes them. A journal goes only when all that it held
// is safe in segments, so a fold that is cut short is simply done again.
func (s *Store) fold() error {
	f := folder{Store: s, sealed: map[string]bool{}}
	s.mu.Lock()
	f.segmentSize, f.grain = s.retention.fileSize(s.opts.SegmentSize), s.retention.grain()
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

// foldLog folds a log's blocks a segment at a time. Readers see each only once it is safe.
func (f *folder) foldLog(l *Log) error {
	for {
		g, blocks, h := f.prepare(l)
		if len(blocks) == 0 {
			return nil
		}
		from, n := g.size, 0
		for ; n < len(blocks) && f.takes(g, blocks[n]); n++ {
			if err := f.foldBlock(&g, h, blocks[n]); err != nil {
				return err
			}
		}
		if n == 0 { // it was torn, which only a log's last segment may be
			if err := f.put(g.path, g.size, nil); err != nil {
				return err
			}
		}
		if err := f.syncGrowth(g.path, from); err != nil {
			return err
		}
		f.mu.Lock()
		l.segments[len(l.segments)-1], l.folded, l.journaled = g, g.last, slices.Delete(l.journaled, 0, n)
		f.mu.Unlock()
	}
}

// prepare returns the blocks that a log has to fold, and the segment to write to first.
// That one counts as torn until foldLog puts it back.
func (f *folder) prepare(l *Log) (g segment, blocks []block, h header) {
	f.mu.Lock()
	defer f.mu.Unlock()
	blocks = slices.DeleteFunc(slices.Clone(l.journaled), func(b block) bool { return !f.sealed[b.path] })
	if len(blocks) == 0 {
		return g, nil, h
	}
	if n := len(l.segments); n == 0 || !l.segments[n-1].torn && !f.takes(l.segments[n-1], blocks[0]) {
		l.segments = append(l.segments, segment{span: span{l.folded, l.folded}, path: l.path(stampName(l.folded, segmentExt))})
	}
	tail := &l.segments[len(l.segments)-1]
	g = *tail
	g.torn, tail.torn = false, true
	return g, blocks, header{key: l.key, heard: l.heard}
}

func (f *folder) takes(g segment, b block) bool {
	return g.size == 0 || g.size < f.segmentSize && b.last-g.after <= f.grain && !b.fresh && !g.damaged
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
