package dialect

import (
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"
	"sync"
)

// A Pattern is a regular expression that is compiled when first needed.
// Most never are, because an Index rules them out by their literal text.
type Pattern struct {
	source  string
	needles []literal // every match holds one of these; none if nothing is known
	pieces  [][]byte  // and all of these
	starts  byteSet   // the bytes that a matching line can begin with
	once    sync.Once
	re      *regexp.Regexp
}

// NewPattern wraps a regular expression so that an Index can hold it.
func NewPattern(source string) (*Pattern, error) {
	p := new(Pattern)
	return p, p.parse(source)
}

// UnmarshalText reads a pattern from a dialect file, where it may use shorthands such as {host}.
func (p *Pattern) UnmarshalText(text []byte) error {
	source := string(text)
	for _, shorthand := range [...][2]string{
		{"{host}", `(?<host>[A-Za-z0-9][\w.-]*)`},
		{"{user}", `[A-Za-z_][\w.\\-]*`},
		{"{subject}", `(?<subject>[^\s,;()\[\]'"]+)`},
		{"{date}", `[A-Z][a-z][a-z] +\d+ (?:\d{4} )?\d\d:\d\d:\d\d(?:\.\d+)?`},
		{"{updown}", `(?i:(?<up>up)|down)\b`},
	} {
		source = strings.ReplaceAll(source, shorthand[0], shorthand[1])
	}
	return p.parse(source)
}

func (p *Pattern) parse(source string) error {
	tree, err := syntax.Parse(source, syntax.Perl)
	if err != nil {
		return fmt.Errorf("%w (patterns use RE2 syntax)", err)
	}
	p.source, p.needles, p.pieces, p.starts = source, required(tree), pieces(tree), lineStarts(tree)
	return nil
}

// String returns the regular expression, with its shorthands written out.
func (p *Pattern) String() string { return p.source }

// Regexp returns the compiled pattern.
func (p *Pattern) Regexp() *regexp.Regexp {
	p.once.Do(func() { p.re = regexp.MustCompile(p.source) }) // parse has accepted it
	return p.re
}

// Find returns the leftmost match in line, and whether there is one.
func (p *Pattern) Find(line []byte) (Match, bool) {
	re := p.Regexp()
	at := re.FindSubmatchIndex(line)
	return Match{line, re.SubexpNames(), at}, at != nil
}

// A Match is where a Pattern matched a line.
type Match struct {
	line  []byte
	names []string
	at    []int
}

// Span returns the offsets of the first group of this name that took part; "" names the whole match.
func (m Match) Span(name string) (start, end int, ok bool) {
	for i, n := range m.names {
		if n == name && m.at[2*i] >= 0 {
			return m.at[2*i], m.at[2*i+1], true
		}
	}
	return 0, 0, false
}

// Group returns the text of the first group of this name that took part.
func (m Match) Group(name string) string {
	start, end, _ := m.Span(name)
	return string(m.line[start:end])
}
