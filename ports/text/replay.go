package text

import (
	"strings"
	"unicode/utf8"
)

// Replay makes old output harmless to show again. Text, colours, cursor moves and erasures stay.
// What would make a terminal answer, ring or change its mode goes, as does an unfinished sequence.
// No colour outlasts the result.
func Replay(p []byte) []byte {
	const reset = "\x1b[m"
	out := make([]byte, 0, len(p)+len(reset))
	var (
		seq      sequence
		start    int
		coloured bool
	)
	for i := 0; i < len(p); {
		if seq.phase != ground {
			step := seq.next(p[i])
			if step == csiDone && harmless(p[i], seq.params[0]) {
				out = append(out, p[start:i+1]...)
				if p[i] == 'm' {
					coloured = seq.params[0] != 0 || seq.index > 0
				}
			}
			if step != aborted {
				i++
				continue
			}
		}
		r, size := utf8.DecodeRune(p[i:])
		switch {
		case r == esc:
			seq.begin()
			start = i
		case r >= ' ' && r != del && !isC1(r), strings.ContainsRune("\b\t\n\r", r):
			out = utf8.AppendRune(out, r)
		}
		i += size
	}
	if coloured {
		out = append(out, reset...)
	}
	return out
}

func harmless(final byte, param int) bool {
	const eraseScrollback = 3
	return strings.IndexByte("mABCDGHfKPX@", final) >= 0 || final == 'J' && param < eraseScrollback
}
