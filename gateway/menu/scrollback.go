package menu

import (
	"slices"

	"consoled/gateway/session"
)

// maxScrollback is how many lines a pane of text keeps.
const maxScrollback = 50_000

// A line of text is wrapped when it is drawn. Each of its rows has a margin, so that a long line
// cannot fake the start of another.
type line struct {
	first, rest string // the margins
	text        string
}

func (l line) rows(width int) []string { return hang(l.first, l.rest, l.text, width) }

func heading(text string) line { return line{" ", " ", bold.on(text)} }

func explain(name, meaning string) line {
	margin := "  " + accent.on(name) + blank(max(1, 9-wide(name)))
	return line{margin, blank(wide(margin)), meaning}
}

// A scrollback is lines of text, seen from their end or from where the user has scrolled to.
// Only the lines in view are ever wrapped.
type scrollback struct {
	lines         []line
	below         int // lines under the view
	hidden        int // rows of the last line in view that are under it too
	width, height int // as last drawn
}

func (b *scrollback) scrolled() bool { return b.below+b.hidden > 0 }

func (b *scrollback) add(lines ...line) {
	if b.scrolled() {
		b.below += len(lines)
	}
	b.lines = append(b.lines, lines...)
	b.lines = b.lines[max(0, len(b.lines)-maxScrollback):]
	b.below = min(b.below, max(0, len(b.lines)-1))
}

// retract drops the last line, which is about to be added again at greater length.
func (b *scrollback) retract() {
	b.lines, b.below = b.lines[:len(b.lines)-1], max(0, b.below-1)
}

func (b *scrollback) rowsOf(below int) []string { return b.lines[len(b.lines)-1-below].rows(b.width) }

// scroll moves the view down by rows, or up.
func (b *scrollback) scroll(by int) {
	switch {
	case len(b.lines) == 0:
	case by == far:
		b.below, b.hidden = 0, 0
	case by == -far:
		b.below, b.hidden = len(b.lines)-1, len(b.rowsOf(len(b.lines)-1))-1
	default:
		for b.hidden -= by; b.hidden < 0 && b.below > 0; b.hidden += len(b.rowsOf(b.below)) {
			b.below--
		}
		for ; b.below < len(b.lines)-1 && b.hidden >= len(b.rowsOf(b.below)); b.below++ {
			b.hidden -= len(b.rowsOf(b.below))
		}
		b.hidden = max(0, min(b.hidden, len(b.rowsOf(b.below))-1))
	}
}

// draw returns exactly height rows.
func (b *scrollback) draw(width, height int) []string {
	b.width, b.height = width, max(0, height)
	b.scroll(0)
	rows := b.above()
	if missing := b.height - len(rows); missing > 0 && b.scrolled() {
		b.scroll(missing)
		rows = b.above()
	}
	return fill(rows[max(0, len(rows)-b.height):], height)
}

// above returns the rows that end where the view does: enough to fill it, if there are so many.
func (b *scrollback) above() (rows []string) {
	for below, hidden := b.below, b.hidden; below < len(b.lines) && len(rows) < b.height; below, hidden = below+1, 0 {
		own := b.rowsOf(below)
		rows = append(own[:len(own)-hidden], rows...)
	}
	return rows
}

// A page is text to read, such as help.
type page struct {
	d     *display
	s     *session.Session
	title string
	text  scrollback
}

func (d *display) showPage(title string, lines []line) {
	d.complain(d.push(func(d *display, s *session.Session) (screen, error) {
		p := &page{d, s, title, scrollback{lines: lines, width: d.width}}
		p.text.scroll(-far)
		return p, nil
	}))
}

func (p *page) refresh() {}

func (p *page) keys() bindings { return bindings{back(p.d, p.s)} }

func back(d *display, s *session.Session) binding {
	return binding{"q esc ctrl+c", "back", "go back", "", func() { d.close(s, nil) }}
}

func (p *page) press(k key) {
	if !p.keys().run(p.d, k) {
		p.text.scroll(motion(k, p.text.height))
	}
}

func (p *page) draw(width, height int) frame {
	body := p.text.draw(width, height-2)
	foot := spread(p.keys().foot(p.s, width), when(p.text.scrolled(), "↓ more"), width)
	return frame{lines: slices.Concat([]string{crumbs(p.title)}, body, []string{foot})}
}

// crumbs is the title of a screen below the menu.
func crumbs(parts ...string) string { return bold.on("consoled") + dot + safe(join(dot, parts...)) }
