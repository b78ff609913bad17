package redact

import (
	"slices"
	"strings"
)

// MaxInterruption is how many other lines, such as log messages and pager prompts, a key block
// outlasts. After that its end is taken to be lost.
const MaxInterruption = 8

// Shortest runs of base64 that are taken for key material.
const (
	minRunInBlock = 16 // beside other text, in a private block
	minRunAlone   = 20 // alone on its line, with no block known
)

type blockKind int

const (
	none blockKind = iota
	public
	private
)

// block follows PEM and similar armour. Encoded lines whose BEGIN was not seen are taken to be
// private, since a context or a search can start anywhere.
type block struct {
	kind        blockKind
	interrupted int
}

// secrets returns the key material in the next line.
func (b *block) secrets(line string) (spans []span) {
	from := 0
	for {
		m, ok := nextMarker(line[from:])
		if !ok {
			break
		}
		if b.kind == private || !m.begins && m.kind == private {
			spans = append(spans, runs(line, span{from, from + m.from}, true)...)
		}
		if *b, from = (block{}), from+m.to; m.begins {
			b.kind = m.kind
		}
	}
	body := strings.TrimLeft(line[from:], " \t")
	alone := encodedPrefix(body) == len(strings.TrimRight(body, `";`))
	if alone && b.kind == none && len(body) >= minRunAlone && random(body) {
		b.kind = private
		if strings.HasPrefix(body, "AAAAB3Nza") || strings.HasPrefix(body, "AAAAC3Nza") || strings.HasPrefix(body, "AAAAE2VjZH") {
			b.kind = public // the name of an SSH algorithm, with which a public key begins
		}
	}
	if b.kind == none {
		return spans
	}
	if b.kind == private {
		spans = append(spans, runs(line, span{from, len(line)}, alone && (b.interrupted == 0 || strings.HasSuffix(body, "=")))...)
	}
	switch {
	case alone && body == "":
	case alone && len(body) >= minRunInBlock || from > 0 || slices.ContainsFunc(spans, func(s span) bool { return s.to-s.from >= 2*minRunInBlock }):
		b.interrupted = 0
	case b.kind == public || b.interrupted == MaxInterruption:
		*b = block{}
	default:
		b.interrupted++
	}
	return spans
}

// marker is a line of armour such as -----BEGIN RSA PRIVATE KEY-----.
type marker struct {
	span
	begins bool
	kind   blockKind
}

func nextMarker(s string) (marker, bool) {
	const dashes = "----"
	for at := 0; ; {
		i := strings.Index(s[at:], dashes)
		if i < 0 {
			return marker{}, false
		}
		m := marker{span: span{from: at + i}, kind: public}
		rest := strings.TrimLeft(s[m.from:], "- ")
		at = len(s) - len(rest)
		if m.begins = strings.HasPrefix(rest, "BEGIN "); !m.begins && !strings.HasPrefix(rest, "END ") {
			continue
		}
		label, after, _ := strings.Cut(rest, "-")
		m.to = len(s) - len(strings.TrimLeft(after, "-"))
		if label = strings.ToUpper(label); strings.Contains(label, "KEY") && !strings.Contains(label, "PUBLIC") || strings.Contains(label, "PKCS12") {
			m.kind = private
		}
		return m, true
	}
}

// startsInPrivateKey reports whether text begins with the last line of a private key, which is too
// short to be known by its looks.
func startsInPrivateKey(text string) bool {
	_, rest, _ := strings.Cut(strings.TrimSpace(text), "\n")
	second, _, _ := strings.Cut(rest, "\n")
	m, ok := nextMarker(second)
	return ok && !m.begins && m.kind == private
}

// runs returns the runs of base64 in part of a line: all of them, or those that look like a key's.
func runs(line string, part span, all bool) (spans []span) {
	for at := part.from; at < part.to; at++ {
		if strings.HasPrefix(line[at:], `\n`) || strings.HasPrefix(line[at:], `\r`) {
			at++ // a line end, as JSON and Junos write one
			continue
		}
		if strings.HasPrefix(line[at:], placeholderOpen) {
			at += placeholderSize - 1
			continue
		}
		n := encodedPrefix(line[at:part.to])
		if n > 0 && all || n >= minRunInBlock && random(line[at:at+n]) || n >= 2*minRunInBlock {
			spans = append(spans, span{at, at + n})
		}
		at += max(n-1, 0)
	}
	return spans
}

// encodedPrefix returns how many of the first bytes of s are in the base64 alphabet.
func encodedPrefix(s string) int {
	for i := range len(s) {
		if c := s[i]; (c|0x20 < 'a' || c|0x20 > 'z') && (c < '/' || c > '9') && c != '+' && c != '=' {
			return i
		}
	}
	return len(s)
}

// random tells base64, two fifths of which is capitals, from names, paths and hexadecimal.
func random(s string) bool {
	var upper, lower int
	for _, c := range []byte(s) {
		switch {
		case 'A' <= c && c <= 'Z':
			upper++
		case 'a' <= c && c <= 'z':
			lower++
		}
	}
	return upper*6 >= len(s) && lower*12 >= len(s)
}
