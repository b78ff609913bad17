// Package text owns the way from a device's bytes to text that is safe to keep, match and show.
package text

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"
	"unicode"
	"unicode/utf8"
)

const (
	// MaxLine is the longest line, in bytes, that a Cleaner holds. A longer one comes out in pieces.
	MaxLine = 16 << 10
	// maxBlanks bounds the room that one cursor move or insertion can open in a line.
	maxBlanks = 256
	// serialWidth is the screen width that programs assume on a serial line, which cannot tell them.
	serialWidth = 80
)

// A Cleaner turns console bytes into lines as they looked on screen: valid UTF-8 with no control
// character but tab, and no trailing blanks. However the bytes are cut into calls, the lines are
// the same. The zero value is ready.
type Cleaner struct {
	line    []byte
	width   int // characters in line
	lineRow int // the row that line is on
	cursor  position
	saved   position
	seq     sequence
	char    [utf8.UTFMax]byte // the start of a multi-byte character
	charLen int
	noise   int
}

// Only a change of row matters, so rows need not agree with any real screen.
type position struct{ row, col int }

// Feed reads p and calls line with each line that it finishes. A line is valid only during the call.
func (c *Cleaner) Feed(p []byte, line func([]byte)) {
	for len(p) > 0 {
		n := 0
		if c.seq.phase == ground && c.charLen == 0 {
			n = printable(p)
		}
		if n == 0 {
			c.consume(p[0], line)
			p = p[1:]
			continue
		}
		if end := lineEnd(p[n:]); end > 0 && c.width == 0 && c.cursor.col == 0 && n <= MaxLine {
			line(trimBlanks(p[:n:n])) // a whole plain line needs no copy
			p = p[n+end:]
			continue
		}
		for run := p[:n]; len(run) > 0; {
			c.prepare(1, line)
			fits := min(len(run), c.width-c.cursor.col+MaxLine-len(c.line))
			c.put(run[:fits], fits)
			run = run[fits:]
		}
		p = p[n:]
	}
}

// Partial returns the unfinished line, with the blanks before the cursor. It is valid until the next Feed.
func (c *Cleaner) Partial() []byte {
	return c.line[:max(len(trimBlanks(c.line)), c.offset(c.cursor.col))]
}

// Noise counts the bytes so far that no console prints on purpose: invalid UTF-8 and odd control characters.
func (c *Cleaner) Noise() int { return c.noise }

// Clone returns a Cleaner that goes on from the same place.
func (c *Cleaner) Clone() Cleaner {
	clone := *c
	clone.line = slices.Clone(c.line)
	return clone
}

// printable returns the length of the run of printable ASCII that opens p.
func printable(p []byte) int {
	const ones, tops = 0x0101010101010101, 0x8080808080808080
	n := 0
	for ; n+8 <= len(p); n += 8 {
		// A byte's top bit ends up set if it is below space or above tilde. Carries only reach later bytes.
		w := binary.LittleEndian.Uint64(p[n:])
		if odd := (w | (w - ' '*ones) | (w + ones)) & tops; odd != 0 {
			return n + bits.TrailingZeros64(odd)/8
		}
	}
	for n < len(p) && p[n] >= ' ' && p[n] < del {
		n++
	}
	return n
}

// lineEnd returns the length of the LF or CR LF that opens p, or 0.
func lineEnd(p []byte) int {
	switch {
	case len(p) > 1 && p[0] == '\r' && p[1] == '\n':
		return 2
	case len(p) > 0 && p[0] == '\n':
		return 1
	}
	return 0
}

func trimBlanks(p []byte) []byte {
	for len(p) > 0 && p[len(p)-1] == ' ' {
		p = p[:len(p)-1]
	}
	return p
}

// consume reads one byte that is not plain text.
func (c *Cleaner) consume(b byte, line func([]byte)) {
	if c.seq.phase != ground {
		switch c.seq.next(b) {
		case shortDone:
			c.short(b, line)
			return
		case csiDone:
			c.edit(b, line)
			return
		case swallowed:
			return
		}
	}
	if c.charLen > 0 && utf8.RuneStart(b) {
		c.finishChar(line)
	}
	switch {
	case b == '\r' && c.cursor.col > serialWidth && c.cursor.col%serialWidth == 1:
		c.cursor.col-- // a shell wraps a long command with one character past the margin and a return
	case b == '\r':
		c.cursor.col = 0
	case b == '\n':
		c.finish(line)
		c.cursor.col = 0
	case b == '\b':
		c.cursor.col = max(c.cursor.col-1, 0)
	case b == esc:
		c.seq.begin()
	case b >= ' ' && b != del || b == '\t':
		c.char[c.charLen] = b
		c.charLen++
		if utf8.FullRune(c.char[:c.charLen]) {
			c.finishChar(line)
		}
	case b != 0 && b != bel && b != '\f' && b != 0x0e && b != 0x0f && b != 0x11 && b != 0x13:
		c.noise++ // not padding, a bell, a form feed, a shift or flow control
	}
}

func (c *Cleaner) finishChar(line func([]byte)) {
	r, _ := utf8.DecodeRune(c.char[:c.charLen])
	if r == utf8.RuneError || isC1(r) || unicode.Is(unicode.Bidi_Control, r) {
		r = utf8.RuneError
		c.noise += c.charLen
	}
	c.charLen = 0
	n := utf8.EncodeRune(c.char[:], r)
	c.prepare(n, line)
	c.put(c.char[:n], 1)
}

func isC1(r rune) bool { return r >= 0x80 && r < 0xa0 }

func (c *Cleaner) finish(line func([]byte)) {
	line(trimBlanks(c.line))
	c.line, c.width = c.line[:0], 0
}

// settle finishes the line if the cursor has left its row. It waits until something is written
// there, because shells move far away and back again to measure the screen.
func (c *Cleaner) settle(line func([]byte)) {
	if c.cursor.row != c.lineRow && c.width > 0 {
		c.finish(line)
	}
	c.lineRow = c.cursor.row
}

// prepare brings the line up to the cursor, with room there for size bytes.
func (c *Cleaner) prepare(size int, line func([]byte)) {
	c.settle(line)
	blanks := min(max(c.cursor.col-c.width, 0), maxBlanks)
	c.cursor.col = min(c.cursor.col, c.width+blanks)
	grows := c.cursor.col >= c.width || size > 1
	if grows && len(c.line)+blanks+size > MaxLine {
		line(c.line)
		c.line, c.width, c.cursor.col = c.line[:0], 0, 0
	} else if blanks > 0 {
		c.splice(c.width, c.width, spaces(blanks), blanks)
	}
}

// put writes text, which is n characters, over what is at the cursor.
func (c *Cleaner) put(text []byte, n int) {
	if c.cursor.col == c.width {
		c.line = append(c.line, text...)
		c.width += n
	} else {
		c.splice(c.cursor.col, c.cursor.col+n, text, n)
	}
	c.cursor.col += n
}

// splice replaces the columns from up to to with text, which is n characters.
func (c *Cleaner) splice(from, to int, text []byte, n int) {
	from, to = min(from, c.width), min(to, c.width)
	c.line = slices.Replace(c.line, c.offset(from), c.offset(to), text...)
	c.width += n - (to - from)
}

// offset returns where a column begins in the line.
func (c *Cleaner) offset(col int) int {
	if col >= c.width {
		return len(c.line)
	}
	if c.width == len(c.line) {
		return col
	}
	at := 0
	for range col {
		_, size := utf8.DecodeRune(c.line[at:])
		at += size
	}
	return at
}

func spaces(n int) []byte { return bytes.Repeat([]byte{' '}, n) }

// short obeys ESC followed by final.
func (c *Cleaner) short(final byte, line func([]byte)) {
	switch final {
	case '7':
		c.saved = c.cursor
	case '8':
		c.cursor = c.saved
	case 'E':
		c.consume('\n', line)
	case 'c':
		c.cursor = position{row: c.lineRow + 1}
		c.settle(line)
	}
}

// edit obeys the control sequence that ends in final.
func (c *Cleaner) edit(final byte, line func([]byte)) {
	n, at := max(c.seq.params[0], 1), &c.cursor
	switch final {
	case 'A':
		at.row -= n
	case 'B':
		at.row += n
	case 'C':
		at.col = min(at.col+n, MaxLine)
	case 'D':
		at.col = max(at.col-n, 0)
	case 'G':
		at.col = n - 1
	case 'H', 'f':
		*at = position{row: n, col: max(c.seq.params[1], 1) - 1}
	case 's':
		c.saved = *at
	case 'u':
		*at = c.saved
	case 'J', 'K', 'P', 'X', '@':
		c.settle(line)
		c.erase(final, n)
	}
}

// erase obeys the sequences that blank, delete or insert characters.
func (c *Cleaner) erase(final byte, n int) {
	col := min(c.cursor.col, c.width)
	switch mode := c.seq.params[0]; {
	case final == 'P':
		c.splice(col, col+n, nil, 0)
	case final == '@':
		n = min(n, maxBlanks, MaxLine-len(c.line))
		c.splice(col, col, spaces(n), n)
	case final == 'X':
		n = min(n, c.width-col)
		c.splice(col, col+n, spaces(n), n)
	case mode == 0:
		c.splice(col, c.width, nil, 0)
	case mode == 1:
		n = min(col+1, c.width)
		c.splice(0, n, spaces(n), n)
	default:
		c.splice(0, c.width, nil, 0)
	}
}
