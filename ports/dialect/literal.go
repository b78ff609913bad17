package dialect

import (
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// maxSpellings bounds how many strings one part of a pattern is expanded into.
const maxSpellings = 16

// A literal is text that a pattern spells out.
type literal struct {
	text    string
	anyCase bool
}

// required returns literals of which every match of re holds at least one, or none if it knows of none.
func required(re *syntax.Regexp) []literal {
	if all := spellings(re); all != nil {
		return rarer(nil, all)
	}
	switch re.Op {
	case syntax.OpCapture, syntax.OpPlus:
		return required(re.Sub[0])
	case syntax.OpRepeat:
		if re.Min > 0 {
			return required(re.Sub[0])
		}
	case syntax.OpAlternate:
		return union(re.Sub, required)
	case syntax.OpConcat:
		var best, run []literal
		for _, sub := range re.Sub {
			next := spellings(sub)
			if run = product(run, next); run == nil {
				run = next
			}
			if best = rarer(best, run); next == nil {
				best = rarer(best, required(sub))
			}
		}
		return best
	}
	return nil
}

// pieces returns the text that re spells out in one way only, outside any group.
func pieces(re *syntax.Regexp) (all [][]byte) {
	for _, sub := range re.Sub {
		if re.Op == syntax.OpConcat && sub.Op == syntax.OpLiteral && sub.Flags&syntax.FoldCase == 0 {
			all = append(all, []byte(string(sub.Rune)))
		}
	}
	return all
}

// spellings returns every string that re matches, or none if they are too many.
func spellings(re *syntax.Regexp) []literal {
	var all []literal
	switch re.Op {
	case syntax.OpEmptyMatch, syntax.OpBeginText, syntax.OpEndText, syntax.OpWordBoundary:
		all = []literal{{}}
	case syntax.OpLiteral:
		text, anyCase := string(re.Rune), re.Flags&syntax.FoldCase != 0
		if !anyCase || len(text) == len(re.Rune) { // an Index folds ASCII alone
			all = []literal{{text, anyCase}}
		}
	case syntax.OpCharClass:
		for bounds := range slices.Chunk(re.Rune, 2) {
			for r := bounds[0]; r <= bounds[1]; r++ {
				if len(all) == maxSpellings/2 {
					return nil
				}
				all = append(all, literal{text: string(r)})
			}
		}
	case syntax.OpCapture:
		all = spellings(re.Sub[0])
	case syntax.OpQuest:
		if all = spellings(re.Sub[0]); all != nil {
			all = append(all, literal{})
		}
	case syntax.OpAlternate:
		all = union(re.Sub, spellings)
	case syntax.OpConcat:
		all = []literal{{}}
		for i := 0; i < len(re.Sub) && all != nil; i++ {
			all = product(all, spellings(re.Sub[i]))
		}
	}
	return all
}

func union(subs []*syntax.Regexp, of func(*syntax.Regexp) []literal) (all []literal) {
	for _, sub := range subs {
		some := of(sub)
		if some == nil {
			return nil
		}
		all = append(all, some...)
	}
	return all
}

func product(heads, tails []literal) (all []literal) {
	if len(heads)*len(tails) > maxSpellings {
		return nil
	}
	for _, head := range heads {
		for _, tail := range tails {
			all = append(all, literal{head.text + tail.text, head.anyCase || tail.anyCase})
		}
	}
	return all
}

// rarer returns the set that fewer lines will hold, or none if every line holds both.
func rarer(a, b []literal) []literal {
	if leastRarity(b) > leastRarity(a) {
		return b
	}
	return a
}

func leastRarity(set []literal) (least int) {
	const rareEnough = 64 // beyond this, more spellings only cost memory
	for i, l := range set {
		r := min(rarity(l.text), rareEnough)
		if len(l.text) < gramSize { // these cost an Index more, and are commoner than they look
			r = (r + 1) / 2
		}
		if i == 0 || r < least {
			least = r
		}
	}
	return least
}

// rarity guesses how unlikely text is in a device's output, in about bits.
func rarity(text string) (sum int) {
	for _, r := range text {
		switch r = unicode.ToLower(r); {
		case r == ' ':
			sum++
		case strings.ContainsRune("etaoinsr01.-", r):
			sum += 3
		case strings.ContainsRune("lcdupmh2:/,", r):
			sum += 4
		case unicode.IsLetter(r) || unicode.IsDigit(r) || r == '(' || r == ')':
			sum += 5
		default:
			sum += 8
		}
	}
	return sum
}

// A byteSet has a bit for each byte.
type byteSet [4]uint64

func (s *byteSet) add(b byte)      { s[b>>6] |= 1 << (b & 63) }
func (s *byteSet) has(b byte) bool { return s[b>>6]&(1<<(b&63)) != 0 }

// lineStarts returns the bytes that a line can begin with if re is to match it.
func lineStarts(re *syntax.Regexp) (set byteSet) {
	if re.Op != syntax.OpConcat || re.Sub[0].Op != syntax.OpBeginText || set.addFirst(re) {
		return byteSet{1<<64 - 1, 1<<64 - 1, 1<<64 - 1, 1<<64 - 1}
	}
	set[2], set[3] = 1<<64-1, 1<<64-1 // addFirst looks at ASCII alone
	return set
}

// addFirst adds the ASCII bytes that a match of re can begin with, and reports whether a match can be empty.
func (s *byteSet) addFirst(re *syntax.Regexp) (empty bool) {
	addRange := func(lo, hi rune) {
		for r := lo; r <= hi && r < utf8.RuneSelf; r++ {
			s.add(byte(r))
		}
	}
	switch re.Op {
	case syntax.OpLiteral:
		first := re.Rune[0]
		addRange(first, first)
		for r := unicode.SimpleFold(first); r != first && re.Flags&syntax.FoldCase != 0; r = unicode.SimpleFold(r) {
			addRange(r, r)
		}
	case syntax.OpCharClass:
		for bounds := range slices.Chunk(re.Rune, 2) {
			addRange(bounds[0], bounds[1])
		}
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		addRange(0, unicode.MaxASCII)
	case syntax.OpAlternate:
		for _, sub := range re.Sub {
			empty = s.addFirst(sub) || empty
		}
	default: // a sequence of parts, which may be none or optional
		optional := re.Op == syntax.OpStar || re.Op == syntax.OpQuest || re.Op == syntax.OpRepeat && re.Min == 0
		solid := slices.ContainsFunc(re.Sub, func(sub *syntax.Regexp) bool { return !s.addFirst(sub) })
		empty = optional || !solid
	}
	return empty
}
