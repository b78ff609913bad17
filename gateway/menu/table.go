package menu

import (
	"slices"
	"strings"
)

// A column says how a table's cells give way on a narrow screen.
type column struct {
	title    string
	least    int  // it is never cut below this width, and keeps it so that the table holds still
	optional int  // the lowest is dropped first, and zero never
	right    bool // aligned
}

// A cell's text is safe.
type cell struct {
	text string
	ink  ink
}

// A table is columns laid out for one width.
type table struct {
	columns []column
	widths  []int // zero for a dropped column
	gaps    []int // after each column
}

// layOut fits columns whose widest cells are given. The last one takes what room is left.
func layOut(columns []column, widest []int, width int) table {
	t := table{columns, make([]int, len(columns)), make([]int, len(columns))}
	spare := width // the margin and the gaps come to one cell for each column
	for i, c := range columns {
		t.widths[i], t.gaps[i] = c.least, 1
		spare -= c.least + 1
	}
	for turn := 1; spare < 0 && turn <= len(columns); turn++ {
		if i := slices.IndexFunc(columns, func(c column) bool { return c.optional == turn }); i >= 0 {
			spare += t.widths[i] + 1
			t.widths[i], t.gaps[i] = 0, 0
		}
	}
	last := len(columns) - 1
	for t.widths[last] == 0 {
		last--
	}
	t.gaps[last] = 0
	grow := func(most int) {
		for grown := true; grown; {
			grown = false
			for i := range last {
				if spare > 0 && t.widths[i] > 0 && t.widths[i] < min(widest[i], most) {
					t.widths[i], spare, grown = t.widths[i]+1, spare-1, true
				}
			}
		}
	}
	const usual = 20
	grow(usual)
	for i := last - 1; i >= 0; i-- {
		if spare > 0 && t.widths[i] > 0 {
			t.gaps[i], spare = 2, spare-1
		}
	}
	grow(width)
	t.widths[last] += max(0, spare)
	return t
}

// measure widens widest to hold a row.
func measure(widest []int, cells []cell) {
	for i, c := range cells {
		widest[i] = max(widest[i], wide(c.text))
	}
}

func (t table) header() string {
	titles := make([]cell, len(t.columns))
	for i, c := range t.columns {
		titles[i] = cell{c.title, faint}
	}
	return t.row(titles, false)
}

func (t table) row(cells []cell, selected bool) string {
	var line strings.Builder
	for i, c := range cells {
		if t.widths[i] == 0 {
			continue
		}
		text := cut(c.text, t.widths[i])
		padding := blank(t.widths[i] - wide(text))
		if !selected {
			text = c.ink.on(text)
		}
		if t.columns[i].right {
			text, padding = padding, text
		}
		line.WriteString(text + padding + blank(t.gaps[i]))
	}
	if selected {
		return reversed.on(">" + line.String())
	}
	return " " + line.String()
}

// A selection is the chosen row of a list that scrolls.
type selection struct{ at, top, height int }

func (s *selection) move(by, rows int) { s.at = max(0, min(s.at+by, rows-1)) }

// draw returns exactly height lines: the header, and the rows around the chosen one.
func (s *selection) draw(t table, rows, height int, cells func(i int) []cell) []string {
	s.height = max(1, height-1)
	s.move(0, rows)
	s.top = max(0, min(s.top, s.at, rows-s.height), s.at-s.height+1)
	lines := []string{t.header()}
	for i := s.top; i < min(rows, s.top+s.height); i++ {
		lines = append(lines, t.row(cells(i), i == s.at))
	}
	return fill(lines[max(0, 2-max(1, height)):], height)
}
