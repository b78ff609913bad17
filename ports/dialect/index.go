package dialect

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"
	"strings"
)

const (
	gramSize = 4
	hashBits = 16
	// caseBits makes the two cases of each letter in a gram equal.
	caseBits = 0x20202020
	// everydayWords fill ordinary output, so a needle is filed under some other part of itself if it has one.
	everydayWords = " interface gigabitethernet line protocol is up, is down address input output packets bytes errors " +
		"hardware description configuration switchport vlan neighbor system service version enabled disabled " +
		"state status changed from last time port link route unknown default queue "
)

// An Index finds, in one pass over a line, the few of many patterns that might match it.
// Each literal that a pattern requires is filed under its rarest four bytes or, if it is
// shorter, under its rarest byte. An Index is safe for concurrent use.
type Index struct {
	hashes [1 << hashBits / 64]uint64 // a bit for the hash of each gram that is a key
	long   [][]needle                 // by that hash; a power of two long
	marks  [256]uint64                // for a byte, the bit of its slot in short
	short  [64][]needle
	keys   int   // bytes that have a slot; past the last one they share
	always []int // patterns that require no literal
}

type needle struct {
	text    []byte
	anyCase bool
	key     uint32 // of a long needle
	offset  int    // of the key in text
	pattern int
	of      *Pattern
}

// NewIndex indexes patterns.
func NewIndex(patterns []*Pattern) *Index {
	x := &Index{long: make([][]needle, 2<<bits.Len(uint(len(patterns))))}
	for i, p := range patterns {
		if len(p.needles) == 0 {
			x.always = append(x.always, i)
		}
		for _, l := range p.needles {
			x.add(needle{text: []byte(l.text), anyCase: l.anyCase, pattern: i, of: p})
		}
	}
	return x
}

func (x *Index) add(n needle) {
	if len(n.text) >= gramSize {
		n.offset = rarest(n.text, gramSize)
		n.key = gram(n.text[n.offset:])
		x.hashes[hash(n.key)/64] |= 1 << (hash(n.key) % 64)
		*x.bucket(n.key) = append(*x.bucket(n.key), n)
		return
	}
	spellings := []string{string(n.text)}
	if n.anyCase {
		spellings = everyCase(spellings[0])
	}
	for _, text := range spellings {
		n.text = []byte(text)
		key := n.text[rarest(n.text, 1)]
		if x.marks[key] == 0 {
			x.marks[key] = 1 << (x.keys % len(x.short))
			x.keys++
		}
		slot := bits.TrailingZeros64(x.marks[key])
		x.short[slot] = append(x.short[slot], n)
	}
}

// everyCase returns text in each mixture of ASCII cases.
func everyCase(text string) (all []string) {
	if text == "" {
		return []string{""}
	}
	for _, rest := range everyCase(text[1:]) {
		all = append(all, text[:1]+rest)
		if other := text[0] ^ ' '; text[0]|' ' >= 'a' && text[0]|' ' <= 'z' {
			all = append(all, string(other)+rest)
		}
	}
	return all
}

// rarest returns the offset of the least likely size bytes of text.
func rarest(text []byte, size int) (offset int) {
	best := 0
	for i := 0; i+size <= len(text); i++ {
		part := string(text[i : i+size])
		r := rarity(part)
		if size == gramSize && strings.Contains(everydayWords, strings.ToLower(part)) {
			r = 1
		}
		if r > best {
			best, offset = r, i
		}
	}
	return offset
}

func (x *Index) bucket(key uint32) *[]needle { return &x.long[int(hash(key))&(len(x.long)-1)] }

func gram(p []byte) uint32   { return binary.LittleEndian.Uint32(p) | caseBits }
func hash(key uint32) uint32 { return key * 0x9e3779b1 >> (32 - hashBits) }

// Candidates returns, in order, the positions of the patterns that might match line. It reuses buf.
func (x *Index) Candidates(line []byte, buf []int) []int {
	found := buf[:0]
	found = append(found, x.always...)
	var slots uint64
	for at := 0; ; at++ {
		if at, slots = x.skip(line, at, slots); at == len(line) {
			break
		}
		key := gram(line[at:])
		needles := *x.bucket(key)
		for i := range needles {
			if n := &needles[i]; n.key == key && n.isWanted(line, found) && n.isAt(line, at) && n.of.hasPieces(line) {
				found = append(found, n.pattern)
			}
		}
	}
	for ; slots != 0; slots &= slots - 1 {
		needles := x.short[bits.TrailingZeros64(slots)]
		for i := range needles {
			if n := &needles[i]; n.isWanted(line, found) && bytes.Contains(line, n.text) && n.of.hasPieces(line) {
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

// isWanted reports whether the needle's pattern could match line, and has not been found yet.
func (n *needle) isWanted(line []byte, found []int) bool {
	return n.of.starts.has(line[0]) && !slices.Contains(found, n.pattern)
}

func (p *Pattern) hasPieces(line []byte) bool {
	return !slices.ContainsFunc(p.pieces, func(piece []byte) bool { return !bytes.Contains(line, piece) })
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
