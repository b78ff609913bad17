package redact

import (
	"slices"
	"strings"
	"unicode"

	"consoled/ports/dialect"
)

// section is patterns that apply until a line matches to.
type section struct {
	to    *dialect.Pattern
	lines []*dialect.Pattern
}

// index holds every platform's patterns, as a log may span platforms.
type index struct {
	*dialect.Index
	patterns []*dialect.Pattern
	opens    map[*dialect.Pattern]*section // the other patterns mark secrets
	ordinary map[string]bool
	prose    []*dialect.Pattern
}

func newIndex(set *dialect.Set) *index {
	x := &index{opens: map[*dialect.Pattern]*section{}, ordinary: map[string]bool{}}
	for _, d := range set.For("") {
		parse := func(sources ...string) (patterns []*dialect.Pattern) {
			for _, source := range sources {
				p, err := set.SecretPattern(&d.Secrets, source)
				if err != nil {
					panic(err) // Load has checked a user's patterns, and a test the built-in ones
				}
				patterns = append(patterns, p)
			}
			return patterns
		}
		x.patterns = append(x.patterns, parse(d.Secrets.Lines...)...)
		x.prose = append(x.prose, parse(d.Secrets.Prose...)...)
		for _, s := range d.Secrets.Sections {
			ends := parse(s.From, s.To)
			x.patterns = append(x.patterns, ends[0])
			x.opens[ends[0]] = &section{to: ends[1], lines: parse(s.Lines...)}
		}
		for word := range strings.FieldsSeq(strings.ToLower(d.Secrets.Ordinary)) {
			x.ordinary[word] = true
		}
	}
	x.Index = dialect.NewIndex(x.patterns)
	return x
}

// secrets returns what a pattern marks in a folded line.
func (x *index) secrets(p *dialect.Pattern, folded []byte) (spans []span) {
	for _, match := range p.Regexp().FindAllSubmatchIndex(folded, -1) {
		for group, name := range p.Regexp().SubexpNames() {
			if group == 0 || match[2*group] < 0 {
				continue
			}
			at, quoted := bare(string(folded[match[2*group]:match[2*group+1]]), match[2*group])
			value := string(folded[at.from:at.to])
			if !onlyPlaceholders(value) && !strings.HasPrefix(value, "-----") &&
				(name != "word" || !x.harmless(value, quoted, folded)) && (name != "generated" || generated(value)) {
				spans = append(spans, at)
			}
		}
	}
	return spans
}

// onlyPlaceholders keeps text that is redacted twice, such as a conversation, the same.
func onlyPlaceholders(value string) bool {
	for strings.HasPrefix(value, placeholderOpen) && len(value) >= placeholderSize && value[placeholderSize-1] == '>' {
		value = value[placeholderSize:]
	}
	return value == ""
}

// bare leaves out a value's quotes, or the punctuation after it, so that a secret has the same
// placeholder however it is written.
func bare(value string, at int) (_ span, quoted bool) {
	if value != "" && (value[0] == '"' || value[0] == '\'') {
		return span{at + 1, at + 1 + len(strings.TrimSuffix(value[1:], value[:1]))}, true
	}
	return span{at, at + len(strings.TrimRight(value, `;,"'`))}, false
}

// harmless reports whether what follows a word such as "password" is only more of the sentence:
// an ordinary word, a key's number, punctuation, or a mask such as <removed> or ****.
func (x *index) harmless(value string, quoted bool, folded []byte) bool {
	const maxKeyNumber = 3 // digits
	word := strings.TrimFunc(value, func(r rune) bool { return strings.ContainsRune(".:!?()[]<>{}*%#=-/\\|", r) })
	switch {
	case word == "":
		return true
	case quoted && word == value:
		return false
	case x.ordinary[word], len(word) <= maxKeyNumber && strings.Trim(word, "0123456789") == "":
		return true
	}
	return !strings.ContainsFunc(word, func(r rune) bool { return !unicode.IsLetter(r) }) &&
		slices.ContainsFunc(x.prose, func(p *dialect.Pattern) bool { return p.Regexp().Match(folded) })
}

// generated tells a hash or a random token from a name, in which letters and digits seldom alternate.
func generated(value string) bool {
	const minChanges = 4
	changes := 0
	for i := 1; i < len(value); i++ {
		a, b := rune(value[i-1]), rune(value[i])
		if unicode.IsDigit(a) && unicode.IsLetter(b) || unicode.IsLetter(a) && unicode.IsDigit(b) {
			changes++
		}
	}
	return changes >= minChanges
}
