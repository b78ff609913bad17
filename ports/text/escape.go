package text

const (
	bel = 0x07
	esc = 0x1b
	del = 0x7f

	// maxSequence ends an escape sequence that never ends by itself, so that noise hides little.
	maxSequence = 1024
	maxParam    = 9999
)

type phase uint8

const (
	ground       phase = iota
	escaped            // after ESC
	intermediate       // ESC ( and the like: one final byte to come
	control            // ESC [
	quoted             // OSC, DCS, SOS, PM or APC, up to its terminator
)

// A step is what one byte did to an escape sequence.
type step uint8

const (
	swallowed step = iota // it was part of the sequence
	aborted               // it cannot be part of one, and is to be read as text
	shortDone             // it completed ESC and one byte
	csiDone               // it completed a control sequence with only numbers for parameters
)

// A sequence reads one ECMA-48 escape sequence. Only the 7-bit forms count:
// on a serial line the 8-bit introducers are noise.
type sequence struct {
	phase   phase
	private bool
	length  int
	index   int
	params  [2]int
}

func (s *sequence) begin() { *s = sequence{phase: escaped} }

func (s *sequence) next(b byte) step {
	s.length++
	if s.phase == quoted && b == bel {
		s.phase = ground
		return swallowed
	}
	if b < ' ' || b >= del && s.phase != quoted || s.length > maxSequence {
		s.phase = ground
		return aborted
	}
	switch s.phase {
	case escaped:
		return s.introduce(b)
	case intermediate:
		if b >= '0' {
			s.phase = ground
		}
	case control:
		return s.parameter(b)
	}
	return swallowed
}

func (s *sequence) introduce(b byte) step {
	switch {
	case b == '[':
		s.phase = control
	case b == ']' || b == 'P' || b == 'X' || b == '^' || b == '_':
		s.phase = quoted
	case b < '0':
		s.phase = intermediate
	default:
		s.phase = ground
		return shortDone
	}
	return swallowed
}

func (s *sequence) parameter(b byte) step {
	switch {
	case b >= '@':
		s.phase = ground
		if !s.private {
			return csiDone
		}
	case b == ';' || b == ':':
		s.index++
	case b < '0' || b > '9':
		s.private = true
	case s.index < len(s.params):
		s.params[s.index] = min(s.params[s.index]*10+int(b-'0'), maxParam)
	}
	return swallowed
}
