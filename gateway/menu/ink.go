package menu

import (
	"fmt"
	"strings"
	"time"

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

// wide counts cells as Bubble Tea's renderer does.
func wide(s string) int { return ansi.StringWidthWc(s) }

func blank(width int) string { return strings.Repeat(" ", max(0, width)) }

func cut(s string, width int) string { return ansi.TruncateWc(s, max(0, width), "…") }

// fit makes s exactly so wide.
func fit(s string, width int) string {
	s = cut(s, width)
	return s + blank(width-wide(s))
}

// spread puts two texts at the ends of a line. The left one gives way.
func spread(left, right string, width int) string {
	if right == "" {
		return cut(left, width)
	}
	return fit(left, width-wide(right)-2) + " " + right
}

// fill makes exactly so many lines.
func fill(lines []string, height int) []string {
	height = max(0, height)
	return append(lines[:min(len(lines), height):min(len(lines), height)], make([]string, max(0, height-len(lines)))...)
}

// hang wraps s at words. The first row starts with first, and the others with rest, which is no narrower.
func hang(first, rest, s string, width int) []string {
	if wide(first)+wide(s) <= width {
		return []string{first + s}
	}
	room := max(2, width-wide(rest))
	rows := strings.Split(ansi.HardwrapWc(ansi.WrapWc(s, room, ""), room, true), "\n")
	var open string // the look in force at the end of the last row
	for i, row := range rows {
		row = open + row
		if open = ""; strings.Contains(row, "\x1b[") {
			last := row[strings.LastIndex(row, "\x1b["):]
			if last = last[:strings.IndexByte(last, 'm')+1]; last != ansi.ResetStyle {
				open, row = last, row+ansi.ResetStyle
			}
		}
		rows[i], first = first+row, rest
	}
	return rows
}

// join joins the parts that are not empty.
func join(separator string, parts ...string) string {
	var kept []string
	for _, part := range parts {
		if part != "" {
			kept = append(kept, part)
		}
	}
	return strings.Join(kept, separator)
}

// when returns s if a condition holds.
func when(holds bool, s string) string {
	if holds {
		return s
	}
	return ""
}

// clock gives a time of day, with the date unless it is today's.
func clock(t time.Time) string {
	if t = t.Local(); t.Format(time.DateOnly) == time.Now().Format(time.DateOnly) {
		return t.Format(time.TimeOnly)
	}
	return t.Format("Jan _2 15:04")
}

// age says how long ago something was, and for how long that will stay true.
func age(t time.Time) (label string, lasts time.Duration) {
	const day, now = 24 * time.Hour, 2 * time.Second
	since, unit, name := time.Since(t), day, "d"
	switch {
	case t.IsZero():
		return "never", 0
	case since < now:
		return "now", now - since
	case since < time.Minute:
		unit, name = time.Second, "s"
	case since < time.Hour:
		unit, name = time.Minute, "min"
	case since < day:
		unit, name = time.Hour, "h"
	}
	return fmt.Sprintf("%d %s", since/unit, name), unit - since%unit
}
