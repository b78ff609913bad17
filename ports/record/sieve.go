package record

import (
	"bytes"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
)

// A sieve picks out, from raw output, the few lines that are worth cleaning and matching. It is
// a DFA that errs only towards keeping a line: it keeps every line that cleaning could change or
// that is not ASCII, takes every anchor to hold, and keeps the line when it runs out of states.
//
// A state is a multiple of 256, and the next state is at the state plus the byte.
type sieve [1 << 16]uint16

const (
	lineStart uint16 = iota << 8
	returned         // after CR, where only the end of the line leaves it as it is
	keeping          // until the end of the line
	firstMatching

	// kept is lineStart after a line to keep.
	kept = lineStart | 1
)

func newSieve(re *regexp.Regexp) (*sieve, error) {
	tree, err := syntax.Parse(re.String(), syntax.Perl)
	if err != nil {
		return nil, err
	}
	prog, err := syntax.Compile(tree.Simplify())
	if err != nil {
		return nil, err
	}
	s := new(sieve)
	for i := range s {
		s[i] = keeping
	}
	s[lineStart|'\n'], s[keeping|'\n'] = kept, kept

	var sets [][]uint32 // the instructions that each state from firstMatching waits at
	states := map[string]uint16{}
	stateOf := func(from []uint32) uint16 {
		set, matched := closure(prog, from)
		name, next := fmt.Sprint(set), int(firstMatching)+len(sets)<<8
		if state, ok := states[name]; ok && !matched {
			return state
		}
		if matched || next >= len(s) {
			return keeping
		}
		states[name], sets = uint16(next), append(sets, set)
		return uint16(next)
	}
	restart := stateOf(nil)
	if restart == keeping {
		return s, nil
	}
	for i := 0; i < len(sets); i++ {
		row := s[int(firstMatching)+i<<8:]
		row['\r'], row['\n'] = returned, lineStart
		for r := range rune('~' + 1) {
			if r < ' ' && r != '\t' {
				continue
			}
			row[r] = restart
			if next := step(prog, sets[i], r); len(next) > 0 {
				row[r] = stateOf(next)
			}
		}
	}
	copy(s[lineStart:returned], s[restart:])
	s[lineStart|'\r'], s[returned|'\r'], s[returned|'\n'] = lineStart, returned, lineStart
	return s, nil
}

// step returns where the instructions of a set go on reading r.
func step(prog *syntax.Prog, set []uint32, r rune) (next []uint32) {
	for _, pc := range set {
		if inst := &prog.Inst[pc]; inst.MatchRune(r) {
			next = append(next, inst.Out)
		}
	}
	return next
}

// closure returns the instructions that read a character next, given that a match may also
// start here, and whether one has ended.
func closure(prog *syntax.Prog, todo []uint32) (set []uint32, matched bool) {
	seen := make([]bool, len(prog.Inst))
	for todo = append(todo, uint32(prog.Start)); len(todo) > 0; todo = todo[1:] {
		pc := todo[0]
		if seen[pc] {
			continue
		}
		seen[pc] = true
		switch inst := &prog.Inst[pc]; inst.Op {
		case syntax.InstMatch:
			return nil, true
		case syntax.InstAlt, syntax.InstAltMatch:
			todo = append(todo, inst.Out, inst.Arg)
		case syntax.InstCapture, syntax.InstEmptyWidth, syntax.InstNop:
			todo = append(todo, inst.Out)
		case syntax.InstRune, syntax.InstRune1, syntax.InstRuneAny, syntax.InstRuneAnyNotNL:
			set = append(set, pc)
		}
	}
	slices.Sort(set)
	return set, false
}

// keeps reports whether a line, given without its end, may match.
func (s *sieve) keeps(line []byte) bool {
	state := lineStart
	for _, b := range line {
		state = s[state|uint16(b)]
	}
	return s[state|'\n'] == kept
}

// A stretch is text[from:to].
type stretch struct{ from, to int }

// sift returns, in order, the lines of text to keep. The first and the last are always among
// them, since they may be parts of longer ones.
func (s *sieve) sift(text []byte) (lines []stretch) {
	// Each step waits for a load, so four quarters are read side by side. A quarter keeps the
	// line that it starts in, which is the one that the quarter before it leaves unfinished.
	n := len(text) / 4
	states := [4]uint16{keeping, keeping, keeping, keeping}
	var ends []int
	for i := s.advance(text, 0, &states); i < n; i = s.advance(text, i+1, &states) {
		for quarter, state := range states {
			if state == kept {
				ends, states[quarter] = append(ends, quarter*n+i), lineStart
			}
		}
	}
	slices.Sort(ends)
	for _, end := range ends {
		lines = append(lines, stretch{bytes.LastIndexByte(text[:end], '\n') + 1, end + 1})
	}
	return append(lines, stretch{bytes.LastIndexByte(text[:4*n], '\n') + 1, len(text)})
}

// advance reads the quarters of text from position i, and returns where one ends a line to keep.
func (s *sieve) advance(text []byte, i int, states *[4]uint16) int {
	n := len(text) / 4
	q0, q1, q2, q3 := text[:n], text[n:][:n], text[2*n:][:n], text[3*n:][:n]
	a, b, c, d := states[0], states[1], states[2], states[3]
	for ; uint(i) < uint(n); i++ {
		a, b, c, d = s[a|uint16(q0[i])], s[b|uint16(q1[i])], s[c|uint16(q2[i])], s[d|uint16(q3[i])]
		if (a|b|c|d)&kept != 0 {
			break
		}
	}
	*states = [4]uint16{a, b, c, d}
	return i
}
