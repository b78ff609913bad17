package record

import (
	"container/heap"
	"context"
	"fmt"
	"iter"
	"regexp"
	"runtime"
	"slices"
)

const (
	// MaxContext is the most lines that a search shows on each side of a match.
	MaxContext = 100
	// maxSearchers bounds the pages that one search works on at once.
	maxSearchers = 4
)

// Query says what to search for.
type Query struct {
	Regexp  *regexp.Regexp
	Range   Range // Follow is ignored
	Context int   // lines to give on each side of a match
	// Filter makes a redactor, which is given a stretch of a port's lines in order. Only what it
	// returns is matched and shown. Several run at once.
	Filter func() func(string) string
}

// Match is a line that matched, with its context. Marks never match, but can be context.
type Match struct {
	Line
	Before, After []Line // oldest first
}

// Search finds the lines of the sources that match, newest first.
func Search(ctx context.Context, sources []Source, q Query) iter.Seq2[Match, error] {
	return func(yield func(Match, error) bool) {
		if err := search(ctx, sources, q, func(m Match) bool { return yield(m, nil) }); err != nil {
			yield(Match{}, err)
		}
	}
}

// A find is the outcome of searching one page.
type find struct {
	last    stamp // no match is newer
	turn    int   // pages are numbered as they are taken
	done    chan struct{}
	matches []Match // oldest first
	err     error
}

func (f *find) newest() Match { return f.matches[len(f.matches)-1] }

func search(ctx context.Context, sources []Source, q Query, yield func(Match) bool) error {
	if q.Context < 0 || q.Context > MaxContext {
		return fmt.Errorf("context must be from 0 to %d lines", MaxContext)
	}
	if len(sources) == 0 {
		return nil
	}
	v, err := sources[0].Log.store.view(q.Range)
	if err != nil {
		return err
	}
	sieve, err := newSieve(q.Regexp)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	// A match is the newest left once every page that is yet to come ends before it.
	ready := &queue[*find]{before: func(a, b *find) bool {
		return a.newest().at > b.newest().at || a.newest().at == b.newest().at && a.turn < b.turn
	}}
	drain := func(until stamp) bool {
		for ready.Len() > 0 && ready.items[0].newest().at >= until {
			f := ready.items[0]
			if !yield(f.newest()) {
				return false
			}
			if f.matches = f.matches[:len(f.matches)-1]; len(f.matches) > 0 {
				heap.Fix(ready, 0)
			} else {
				heap.Pop(ready)
			}
		}
		return true
	}
	for f := range startFinds(ctx, sources, searcher{Query: q, view: v, sieve: sieve}) {
		if !drain(f.last) {
			return nil
		}
		if <-f.done; f.err != nil {
			return f.err
		}
		if len(f.matches) > 0 {
			heap.Push(ready, f)
		}
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	drain(0)
	return nil
}

// startFinds searches the sources' pages in parallel, newest first, a few ahead of the caller.
func startFinds(ctx context.Context, sources []Source, model searcher) <-chan *find {
	seqs := make([]iter.Seq2[page, error], len(sources))
	for i, src := range sources {
		seqs[i] = src.pages(model.view.span)
	}
	workers := min(runtime.GOMAXPROCS(0), maxSearchers)
	finds, idle := make(chan *find, 2*workers), make(chan *searcher, workers)
	for range workers {
		idle <- new(model)
	}
	go func() {
		defer close(finds)
		turn := 0
		for p, err := range merge(seqs, func(a, b page) bool { return a.last > b.last }) {
			turn++
			f := &find{last: p.last, turn: turn, done: make(chan struct{}), err: err}
			if err != nil {
				f.last = endOfTime
				close(f.done)
			} else {
				s := <-idle
				go func() {
					f.matches, f.err = s.search(p)
					close(f.done)
					idle <- s
				}()
			}
			select {
			case finds <- f:
			case <-ctx.Done():
			}
			if ctx.Err() != nil {
				return
			}
		}
	}()
	return finds
}

// A searcher searches one page at a time.
type searcher struct {
	Query
	view  view
	sieve *sieve
	text  []byte
}

func (s *searcher) matches(line []byte) bool { return s.sieve.keeps(line) && s.Regexp.Match(line) }

func (s *searcher) search(p page) ([]Match, error) {
	if s.Filter == nil { // a filter can make a match out of any line
		if matches, err := s.searchSifted(p); len(matches) == 0 || s.Context == 0 {
			return matches, err
		}
	}
	return s.searchAll(p)
}

// searchSifted cleans only the lines of the page that the sieve keeps.
func (s *searcher) searchSifted(p page) (matches []Match, err error) {
	before, own, err := p.read(0)
	if err != nil {
		return nil, err
	}
	n := liner{emit: func(stamp, MarkKind, []byte) {}}
	for _, e := range before {
		n.feed(e)
	}
	n.emit = func(at stamp, mark MarkKind, line []byte) {
		if mark == "" && at > s.view.after && s.matches(line) {
			matches = append(matches, Match{Line: s.view.calendar.line(p.Name, at, mark, line)})
		}
	}
	s.text = s.text[:0]
	for _, e := range own {
		if e.mark == "" {
			s.text = append(s.text, e.data...)
		}
	}
	lines, start := s.sieve.sift(s.text), 0
	for _, e := range own {
		if e.mark != "" {
			n.feed(e)
			continue
		}
		end := start + len(e.data)
		for ; len(lines) > 0 && lines[0].from < end; lines = lines[1:] {
			from, to := max(lines[0].from, start), min(lines[0].to, end)
			piece := entry{at: e.at, offset: e.offset + int64(from-start), data: s.text[from:to]}
			if from > 0 && from == lines[0].from {
				n.next = piece.offset // the lines that were skipped are no gap
			}
			if n.feed(piece); lines[0].to > end {
				break
			}
		}
		start = end
	}
	if p.newer == nil {
		n.finish()
	}
	return matches, nil
}

// searchAll cleans and filters every line of the page.
func (s *searcher) searchAll(p page) (matches []Match, err error) {
	sheet, err := p.sheet(s.view.calendar, maxLead, s.Context)
	if err != nil {
		return nil, err
	}
	lines := sheet.lines
	if s.Filter != nil {
		filter := s.Filter()
		for i := range lines {
			if lines[i].Mark == "" {
				lines[i].Text = filter(lines[i].Text)
			}
		}
	}
	for i := sheet.from; i < sheet.to; i++ {
		l := lines[i]
		if s.text = append(s.text[:0], l.Text...); l.Mark == "" && l.at > s.view.after && s.matches(s.text) {
			before, after := lines[max(0, i-s.Context):i], lines[i+1:min(len(lines), i+1+s.Context)]
			matches = append(matches, Match{l, slices.Clip(before), slices.Clip(after)})
		}
	}
	return matches, nil
}
