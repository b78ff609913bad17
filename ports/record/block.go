package record

import (
	"errors"
	"io/fs"
	"iter"
	"os"
	"slices"
	"sort"
)

var errRemoved = errors.New("this part of the recording has been removed")

// A span is the stamps in (after, last].
type span struct{ after, last stamp }

func (a span) overlaps(b span) bool { return max(a.after, b.after) < min(a.last, b.last) }

// clip returns those of the entries that are in the span.
func (a span) clip(entries []entry) []entry {
	entries = entries[:sort.Search(len(entries), func(i int) bool { return entries[i].at > a.last })]
	return entries[sort.Search(len(entries), func(i int) bool { return entries[i].at > a.after }):]
}

// A block says where a stretch of one log is: in one frame of a segment, in frames that are
// scattered over a journal, or in memory.
type block struct {
	span
	path    string
	frames  []extent
	size    int64 // of the frames' bodies
	fresh   bool
	entries []entry
}

// An extent is a frame's place in its file, and its last stamp.
type extent struct {
	last      stamp
	pos, size uint32
}

func (h header) block(path string, pos int64) block {
	return block{
		span:   span{h.after, h.last},
		path:   path,
		frames: []extent{{h.last, uint32(pos), uint32(h.size())}},
		size:   h.size() - headerSize,
		fresh:  h.flags&flagFresh != 0,
	}
}

// read returns a block's entries, with a gap in place of each frame that is damaged.
func (c codec) read(b block) ([]entry, error) {
	if b.path == "" {
		return b.entries, nil
	}
	f, err := os.Open(b.path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	size := 0
	for _, x := range b.frames {
		size += int(x.size)
	}
	buf, entries := make([]byte, size), make([]entry, 0, len(b.frames))
	for _, x := range b.frames {
		n, _ := f.ReadAt(buf[:x.size], int64(x.pos)) // a short read fails to decode
		if more, err := c.decode(entries, buf[:n], int64(x.pos)); err == nil {
			entries = more
		} else {
			entries = append(entries, gap(x.last, errDamaged))
		}
		buf = buf[x.size:]
	}
	return entries, nil
}

// cover returns the parts of the blocks that are in want, and a gap wherever they leave a hole in whole.
func cover(blocks []block, whole, want span) (covered []block) {
	at := whole.after
	for _, b := range append(blocks, block{span: span{whole.last, whole.last}}) {
		if hole := (span{at, b.after}); hole.overlaps(want) {
			hole.last = min(hole.last, want.last)
			covered = append(covered, block{span: hole, entries: []entry{gap(hole.last, errDamaged)}})
		}
		at = b.last
		if b.overlaps(want) {
			b.span = span{max(b.after, want.after), min(b.last, want.last)}
			b.frames = b.frames[sort.Search(len(b.frames), func(i int) bool { return b.frames[i].last > b.after }):]
			covered = append(covered, b)
		}
	}
	return covered
}

// An order is the direction in which history is walked.
type order bool

const oldestFirst, newestFirst order = false, true

func walk[T any](list []T, o order) iter.Seq2[int, T] {
	if o == newestFirst {
		return slices.Backward(list)
	}
	return slices.All(list)
}

// blocks lists the blocks that hold a span of the log. It opens only the segments that it reaches.
func (l *Log) blocks(want span, o order) iter.Seq2[block, error] {
	return func(yield func(block, error) bool) {
		l.store.mu.Lock()
		var parts []segment
		for _, g := range l.segments {
			if g.overlaps(want) {
				parts = append(parts, g)
			}
		}
		waiting := block{span: span{l.written, l.last}, entries: l.pending}
		recent := cover(append(slices.Clip(l.journaled), waiting), span{l.folded, l.last}, want)
		l.store.mu.Unlock()

		for i, g := range walk(append(parts, segment{}), o) {
			blocks := recent
			if i < len(parts) {
				var err error
				if blocks, err = g.blocks(want); err != nil {
					yield(block{}, err)
					return
				}
			}
			for _, b := range walk(blocks, o) {
				if !yield(b, nil) {
					return
				}
			}
		}
	}
}

// load returns the entries of a block that l.blocks gave, even if it has been folded since.
func (l *Log) load(b block) ([]entry, error) {
	entries, err := l.store.codec.read(b)
	if !errors.Is(err, fs.ErrNotExist) {
		return b.clip(entries), err
	}
	for moved, err := range l.blocks(b.span, oldestFirst) {
		if err != nil {
			return nil, err
		}
		if moved.path != b.path {
			more, err := l.load(moved)
			if err != nil {
				return nil, err
			}
			entries = append(entries, more...)
		}
	}
	if len(entries) == 0 {
		entries = append(entries, gap(b.last, errRemoved))
	}
	return entries, nil
}
