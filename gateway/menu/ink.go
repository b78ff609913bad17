package menu

import (
	"strings"

	"github.com/charmbracelet/x/ansi"

	"consoled/ports/text"
)

// An ink is a look, as the parameters of an SGR sequence. Colours are the terminal's own, so they
// suit a light or a dark theme, and none is the only sign of anything.
type ink string

const (
	plain    ink = ""
	bold     ink = "1"
	faint    ink = "2"
	reversed ink = "7"
	bad      ink = "1;31"
	good     ink = "32"
	warning  ink = "33"
	accent   ink = "36"
	keyword  ink = "1;4;36"
)

const dot = " · "

// on gives a look to text that has none.
func (i ink) on(s string) string {
	if i == plain || s == "" {
		return s
	}
	return "\x1b[" + string(i) + "m" + s + ansi.ResetStyle
}

// safe is the way onto a screen for every word of a device, a model or a user.
func safe(s string) string { return text.Safe(s) }

// untab is safe for a line whose tabs make columns.
func untab(s string) string {
	var out strings.Builder
	for column := 0; ; {
		before, after, more := strings.Cut(s, "\t")
		before = safe(before)
		if out.WriteString(before); !more {
			return out.String()
		}
		column += wide(before)
		out.WriteString(blank(8 - column%8))
		column, s = 0, after
	}
}
