package redact

import (
	"slices"
	"strings"
)

const (
	// MaxLine is the longest line that patterns are run on. A longer one that may hold a secret is
	// replaced whole.
	MaxLine = 64 << 10
	// MaxContinued is how much is remembered of a line that goes on after a backslash.
	MaxContinued = 1 << 10
	// MaxSection is how many lines a section lasts if its end is never seen.
	MaxSection = 500

	// A secret of wrappedSecret bytes that ends a line of wrappedLine may go on in the next.
	wrappedLine, wrappedSecret = 72, 12
)

// Stream redacts consecutive lines, and remembers what one says about the next.
// It is not safe for concurrent use.
type Stream struct {
	rules *Rules
	index *index

	folded     []byte // reused from line to line
	candidates []int

	block       block
	section     *section
	sectionLeft int    // lines
	continued   string // the line so far, if the last part ended in a backslash
	wrapped     bool   // the terminal may have cut the last line inside a secret
}

// Line returns the next line without its secrets. It may come with its line end or without.
func (s *Stream) Line(line string) string {
	end := len(line)
	for end > 0 && line[end-1] <= ' ' {
		end--
	}
	text := line[:end]
	spans := append(s.block.secrets(text), s.logical(text)...)
	spans = append(spans, s.overprinted(text)...)
	if s.wrapped && looksCut(text) {
		spans = append(spans, span{0, len(strings.TrimRight(text, `";`))})
	}
	s.wrapped = len(text) >= wrappedLine && s.block.kind == none &&
		slices.ContainsFunc(spans, func(at span) bool { return at.to == len(text) && at.to-at.from >= wrappedSecret })
	if len(spans) == 0 {
		return line
	}
	return s.rules.replace(line, spans)
}

// looksCut reports whether a line can be the rest of a hash: one word, and neither a keyword nor a prompt.
func looksCut(text string) bool {
	return !strings.ContainsAny(text, " <") && strings.ContainsAny(text, "0123456789=") &&
		!strings.ContainsAny(text[len(text)-1:], "#>]:")
}

// overprinted reads what follows a lone return or a backspace, as after a pager's prompt, as a line of its own.
func (s *Stream) overprinted(text string) (spans []span) {
	if strings.IndexByte(text, '\r') < 0 && strings.IndexByte(text, '\b') < 0 {
		return nil
	}
	from := 0
	for part := range strings.SplitSeq(strings.ReplaceAll(text, "\b", "\r"), "\r") {
		for _, at := range s.match(part) {
			spans = append(spans, span{from + at.from, from + at.to})
		}
		from += len(part) + 1
	}
	return spans
}

// logical finds the secrets in text, read as the next part of a line that backslashes continue.
func (s *Stream) logical(text string) []span {
	text, continues := strings.CutSuffix(text, `\`)
	if s.continued == "" && !continues {
		return s.match(text)
	}
	before, part := s.continued, text
	if before != "" {
		part = strings.TrimLeft(text, " ")
	}
	whole := before + part
	if s.continued = ""; continues {
		s.continued = whole[max(0, len(whole)-MaxContinued):]
	}
	var spans []span
	shift := len(text) - len(whole)
	for _, at := range s.match(whole) {
		if at.to > len(before) {
			spans = append(spans, span{max(at.from, len(before)) + shift, at.to + shift})
		}
	}
	if before != "" {
		spans = append(spans, s.match(text)...) // the backslash may have continued nothing
	}
	return spans
}

// match applies the patterns whose literal text is in line, and those of the section that it is in.
func (s *Stream) match(line string) (spans []span) {
	s.folded = fold(s.folded, line, nil)
	s.candidates = s.index.Candidates(s.folded, s.candidates)
	if len(line) > MaxLine && (len(s.candidates) > 0 || s.section != nil) {
		return []span{{0, len(line)}}
	}
	if s.section != nil {
		if s.sectionLeft--; s.sectionLeft < 0 || s.section.to.Regexp().Match(s.folded) {
			s.section = nil
		} else {
			for _, p := range s.section.lines {
				spans = append(spans, s.index.secrets(p, s.folded)...)
			}
		}
	}
	for _, i := range s.candidates {
		p := s.index.patterns[i]
		if opened := s.index.opens[p]; opened == nil {
			spans = append(spans, s.index.secrets(p, s.folded)...)
		} else if p.Regexp().Match(s.folded) {
			s.section, s.sectionLeft = opened, MaxSection
		}
	}
	return unfold(line, spans)
}

// fold writes line over buf as patterns see it: in lower case, without colours, and with each run of
// blanks as one space. If origin is not nil, it is filled with each byte's place in line.
func fold(buf []byte, line string, origin []int) []byte {
	buf = slices.Grow(buf[:0], len(line))[:len(line)]
	n, last := 0, byte(0)
	for i := 0; i < len(line); i++ {
		c := line[i]
		if c-'A' <= 'Z'-'A' {
			c += 'a' - 'A'
		} else if c <= ' ' {
			if c == '\x1b' && strings.HasPrefix(line[i+1:], "[") {
				i = len(line) - len(strings.TrimLeft(line[i+2:], "0123456789;:?")) // its final letter
				continue
			}
			if c = ' '; last == ' ' {
				continue
			}
		}
		if origin != nil {
			origin[n] = i
		}
		buf[n], last = c, c
		n++
	}
	return buf[:n]
}

// unfold moves spans from the folded line to line itself.
func unfold(line string, spans []span) []span {
	if len(spans) == 0 {
		return nil
	}
	origin := make([]int, len(line))
	fold(nil, line, origin)
	for i, at := range spans {
		spans[i] = span{origin[at.from], origin[at.to-1] + 1}
	}
	return spans
}
