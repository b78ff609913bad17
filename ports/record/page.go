package record

import (
	"bytes"
	"cmp"
	"context"
	"iter"
	"slices"
	"sync"
)

// minPage is the stored size below which a page takes another block. It makes each page long
// enough to give its neighbour context, and to show a redactor where a private key began.
const minPage = 16 << 10

// A page is the unit of reading backward. It owns the lines that are finished in its blocks.
type page struct {
	Source
	last       stamp
	own, older func() ([]entry, error) // each page is decoded once, for itself and the page after it
	newer      func() ([]entry, error) // nil for the newest
}

// pages lists the pages of a span, newest first.
func (src Source) pages(want span) iter.Seq2[page, error] {
	reader := func(blocks []block) func() ([]entry, error) {
		return func() (entries []entry, err error) {
			for _, b := range slices.Backward(blocks) {
				more, err := src.Log.load(b)
				if err != nil || len(blocks) == 1 {
					return more, err
				}
				entries = append(entries, more...)
			}
			return entries, nil
		}
	}
	return func(yield func(page, error) bool) {
		var (
			p, newer page
			blocks   []block
			size     int64
			reread   func() ([]entry, error)
		)
		// turn makes a page of the blocks, which completes the page after it.
		turn := func() bool {
			newer, p = p, page{Source: src, own: sync.OnceValues(reader(blocks)), newer: reread}
			if len(blocks) > 0 {
				p.last = blocks[0].last
			}
			newer.older, reread, blocks, size = p.own, reader(blocks), nil, 0
			return (newer.own == nil || yield(newer, nil)) && p.last > max(want.after, 0)
		}
		for b, err := range src.Log.blocks(span{0, want.last}, newestFirst) {
			if err != nil {
				yield(page{}, err)
				return
			}
			if blocks, size = append(blocks, b), size+b.size; size >= minPage && !turn() {
				return
			}
		}
		for turn() {
		}
	}
}

// lead returns the end of the entries, from the start of a line at least size bytes back.
func lead(entries []entry, size int) []entry {
	for i, e := range slices.Backward(entries) {
		if e.mark != "" {
			continue
		}
		if cut := bytes.LastIndexByte(e.data[:max(0, len(e.data)-max(size, 0))], '\n') + 1; cut > 0 {
			e.data, e.offset = e.data[cut:], e.offset+int64(cut)
			return append([]entry{e}, entries[i+1:]...)
		}
		size -= len(e.data)
	}
	return entries
}

// read returns the page's entries, and those that lead up to them.
func (p page) read(leadSize int) (before, own []entry, err error) {
	before, err = p.older() // first, so that the readers of neighbouring pages decode different ones
	own, ownErr := p.own()
	return lead(before, leadSize), own, cmp.Or(err, ownErr)
}

// A sheet is a page's lines, lines[from:to], among their neighbours.
type sheet struct {
	lines    []Line
	from, to int
}

// sheet cleans the page, with leadSize bytes before it and the given number of lines after.
func (p page) sheet(c calendar, leadSize, linesAfter int) (s sheet, err error) {
	before, own, err := p.read(leadSize)
	if err != nil {
		return s, err
	}
	count := linesAfter + 1
	for _, e := range slices.Concat(before, own) {
		count += bytes.Count(e.data, []byte("\n"))
	}
	s.lines = make([]Line, 0, count)
	n := liner{emit: func(at stamp, mark MarkKind, text []byte) { s.lines = append(s.lines, c.line(p.Name, at, mark, text)) }}
	for _, e := range before {
		n.feed(e)
	}
	s.from = len(s.lines)
	for _, e := range own {
		n.feed(e)
	}
	if p.newer == nil {
		n.finish()
	}
	if s.to = len(s.lines); p.newer == nil || linesAfter == 0 {
		return s, nil
	}
	after, err := p.newer()
	for _, e := range after {
		if n.feed(e); len(s.lines) >= s.to+linesAfter {
			break
		}
	}
	return s, err
}

// Backward reads a source's lines and marks in batches, the newest batch first. The lines of
// each batch are oldest first.
func Backward(ctx context.Context, src Source, r Range) iter.Seq2[[]Line, error] {
	return func(yield func([]Line, error) bool) {
		v, err := src.Log.store.view(r)
		if err != nil {
			yield(nil, err)
			return
		}
		for p, err := range src.pages(v.span) {
			var s sheet
			if err = cmp.Or(err, context.Cause(ctx)); err == nil {
				s, err = p.sheet(v.calendar, 0, 0)
			}
			if err != nil {
				yield(nil, err)
				return
			}
			lines := slices.DeleteFunc(s.lines[s.from:s.to], func(l Line) bool { return l.at <= v.after })
			if len(lines) > 0 && !yield(lines, nil) {
				return
			}
		}
	}
}
