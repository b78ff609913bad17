package menu

import (
	"strings"

	"github.com/charmbracelet/x/ansi"
)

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
