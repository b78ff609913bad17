package dialect

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"
)

const (
	gramSize = 4
	hashBits = 16
	// caseBits makes the two cases of each letter in a gram equal.
	caseBits = 0x20202020
)

// An Index finds, in one pass over a line, the few of many patterns that might match it.
// Each literal that a pattern requires is filed under its rarest four bytes or, if it is
// shorter, under its rarest byte. An Index is safe for concurrent use.
type Index struct {
	patterns []*Pattern
	hashes   [1 << hashBits / 64]uint64 // a bit for the hash of each key of long
	long     map[uint32][]needle
	marks    [256]uint64 // for a byte, the bit of its slot in short
	short    [64][]needle
	always   []int // patterns that require no literal
}

type needle struct {
	text    []byte
	anyCase bool
	offset  int // of the key in text
	pattern int
}

// NewIndex indexes patterns.
func NewIndex(patterns []*Pattern) *Index {
	x := &Index{patterns: patterns, long: make(map[uint32][]needle)}
	for i, p := range patterns {
		if len(p.needles) == 0 {
			x.always = append(x.always, i)
		}
		for _, l := range p.needles {
			x.add(needle{text: []byte(l.text), anyCase: l.anyCase, pattern: i})
		}
	}
	return x
}

func (x *Index) add(n needle) {
	if len(n.text) >= gramSize {
		n.offset = rarest(n.text, gramSize)
		key := gram(n.text[n.offset:])
		x.hashes[hash(key)/64] |= 1 << (hash(key) % 64)
		x.long[key] = append(x.long[key], n)
		return
	}
	key := n.text[rarest(n.text, 1):][:1]
	lower, upper := key[0], key[0]
	if n.anyCase && key[0] < 0x80 {
		lower, upper = bytes.ToLower(key)[0], bytes.ToUpper(key)[0]
		n.text = nil // either case of the key is reason enough to try the pattern
	}
	slot := lower % 64
	x.marks[lower] |= 1 << slot
	x.marks[upper] |= 1 << slot
	x.short[slot] = append(x.short[slot], n)
}

// rarest returns the offset of the least likely size bytes of text.
func rarest(text []byte, size int) (offset int) {
	best := 0
	for i := 0; i+size <= len(text); i++ {
		if r := rarity(string(text[i : i+size])); r > best {
			best, offset = r, i
		}
	}
	return offset
}

func gram(p []byte) uint32   { return binary.LittleEndian.Uint32(p) | caseBits }
func hash(key uint32) uint32 { return key * 0x9e3779b1 >> (32 - hashBits) }

// Candidates returns, in order, the positions of the patterns that might match line. It reuses buf.
func (x *Index) Candidates(line []byte, buf []int) []int {
	found := append(buf[:0], x.always...)
	var slots uint64
	for at := 0; ; at++ {
		if at, slots = x.skip(line, at, slots); at == len(line) {
			break
		}
		needles := x.long[gram(line[at:])]
		for i := range needles {
			if n := &needles[i]; n.isAt(line, at) && x.admits(n, line, found) {
				found = append(found, n.pattern)
			}
		}
	}
	for ; slots != 0; slots &= slots - 1 {
		needles := x.short[bits.TrailingZeros64(slots)]
		for i := range needles {
			if n := &needles[i]; x.admits(n, line, found) && bytes.Contains(line, n.text) {
				found = append(found, n.pattern)
			}
		}
	}
	if len(found) > 1 {
		slices.Sort(found)
	}
	return found
}

// skip advances to the next gram that may be a key, or to the end, and notes the slots of the bytes it reads.
func (x *Index) skip(line []byte, at int, slots uint64) (int, uint64) {
	for ; at+gramSize <= len(line); at++ {
		word := binary.LittleEndian.Uint32(line[at : at+gramSize])
		slots |= x.marks[byte(word)]
		if h := hash(word | caseBits); x.hashes[h/64]&(1<<(h%64)) != 0 {
			return at, slots
		}
	}
	for _, b := range line[at:] {
		slots |= x.marks[b]
	}
	return len(line), slots
}

func (x *Index) admits(n *needle, line []byte, found []int) bool {
	return x.patterns[n.pattern].starts.has(line[0]) && !slices.Contains(found, n.pattern)
}

// isAt reports whether line holds the needle with its key at the given offset.
func (n *needle) isAt(line []byte, key int) bool {
	start := key - n.offset
	if start < 0 || start+len(n.text) > len(line) {
		return false
	}
	there := line[start : start+len(n.text)]
	if n.anyCase {
		return bytes.EqualFold(there, n.text)
	}
	return bytes.Equal(there, n.text)
}
