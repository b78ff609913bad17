package menu

import (
	"bytes"
	"io"
	"reflect"
	"slices"

	tea "charm.land/bubbletea/v2"
	uv "github.com/charmbracelet/ultraviolet"
	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/vt"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// A serial line cannot tell a device the size of its window, so programs take it to be this.
	deviceColumns, deviceRows = 80, 24
	// deviceScrollback is short because each cell costs over 100 bytes. The log has the rest.
	deviceScrollback = 500
)

// A devicePane is a terminal for the device. Where the pane is lower than the device's screen, it
// shows the part that has the cursor, and a full-screen program's last row, which has its messages.
type devicePane struct {
	vt     *vt.Emulator
	output io.Writer
	modes  map[ansi.Mode]bool
	drawn  bool // the cursor has been sent to a row, and no line has been printed at the bottom since
	top    int  // the first row of the screen in view
	back   int  // rows that the user has scrolled up from there
}

func newDevicePane(width, height int) *devicePane {
	p := &devicePane{vt: vt.NewEmulator(max(2, width), max(deviceRows, height)), modes: map[ansi.Mode]bool{}}
	// Line noise must not be read as the start of a string, which would hide all that follows.
	p.output = transform.NewWriter(p.vt, unicode.UTF8.NewDecoder())
	// The emulator answers queries into this pipe, and would wait for a reader. No answer may reach the device.
	_ = p.vt.InputPipe().(io.Closer).Close()
	p.vt.SetScrollbackSize(deviceScrollback)
	// The other screen keeps 10,000 lines too, some 90 MB that nothing can show, and has no setter.
	(*vt.Screen)(reflect.ValueOf(p.vt).Elem().FieldByName("scrs").Index(1).Addr().UnsafePointer()).SetScrollback(nil)
	p.vt.SetCallbacks(vt.Callbacks{
		EnableMode:  func(m ansi.Mode) { p.modes[m] = true },
		DisableMode: func(m ansi.Mode) { p.modes[m] = false },
	})
	p.vt.RegisterCsiHandler('H', func(params ansi.Params) bool {
		row, _, _ := params.Param(0, 1)
		p.drawn = p.drawn || row > 1 && !p.vt.IsAltScreen()
		return false
	})
	// It trusts margins to lie within the screen, and repeats as often as it is told.
	for finals, most := range map[string]func() int{"r": p.vt.Height, "sbIZ": p.vt.Width} {
		for _, final := range finals {
			p.vt.RegisterCsiHandler(int(final), func(params ansi.Params) bool {
				for i, param := range params {
					if param.Param(0) > most() {
						params[i] = ansi.Param(most())
					}
				}
				return false
			})
		}
	}
	return p
}

// write shows the device's output. What the emulator cannot survive costs the picture, and no more.
func (p *devicePane) write(output []byte) {
	defer func() {
		if recover() != nil {
			_, _ = p.vt.WriteString("\x18" + ansi.ResetInitialState)
		}
	}()
	before := p.vt.ScrollbackLen()
	for line := range bytes.Lines(output) {
		_, _ = p.output.Write(line) // the emulator takes everything
		if line[len(line)-1] == '\n' && p.vt.CursorPosition().Y >= deviceRows-1 {
			p.drawn = false
		}
	}
	if p.back > 0 {
		p.back += p.vt.ScrollbackLen() - before
	}
}

// fullScreen reports whether a program seems to be drawing, and not printing lines. A serial login's
// usual terminal type, vt100 or vt220, has no other screen.
func (p *devicePane) fullScreen() bool { return p.vt.IsAltScreen() || p.vt.CursorHidden() || p.drawn }

// encode gives a key as the device has asked for it.
func (p *devicePane) encode(k key) []byte {
	switch {
	case k.name == pasteStart || k.name == pasteEnd:
		return []byte(when(p.modes[ansi.ModeBracketedPaste], string(k.raw)))
	case p.modes[ansi.ModeCursorKeys] && len(k.raw) == 3 && bytes.HasPrefix(k.raw, []byte("\x1b[")) && bytes.ContainsAny(k.raw[2:], "ABCDHF"):
		return []byte{esc, 'O', k.raw[2]}
	}
	return k.raw
}

// resize keeps the cursor's line, which the emulator would cut off with the bottom of the screen.
func (p *devicePane) resize(width, height int) {
	if width == p.vt.Width() && height == p.vt.Height() {
		return
	}
	if lost := p.vt.CursorPosition().Y + 1 - height; lost > 0 && !p.vt.IsAltScreen() {
		p.write([]byte(ansi.ScrollUp(lost)))
	}
	p.vt.Resize(width, height)
}

func (p *devicePane) draw(width, height int) (lines []string, cursor *tea.Position) {
	p.resize(max(2, width), max(deviceRows, height))
	at, history := p.vt.CursorPosition(), p.vt.ScrollbackLen()
	if p.vt.IsAltScreen() {
		history = 0
	}
	under, last, moving := p.vt.Height()-height, p.vt.Height()-1, height
	if p.fullScreen() && under > 0 && height > 1 {
		moving--
	}
	if !p.fullScreen() {
		p.top = at.Y - height + 1
	} else if !p.vt.CursorHidden() && at.Y < last {
		p.top = max(min(p.top, at.Y), at.Y-moving+1)
	}
	p.top = max(0, min(p.top, under))
	p.back = max(p.top-under, min(p.back, history+p.top))

	for i := range height {
		y := p.top - p.back + i
		if i == moving {
			y = last
		}
		if lines = append(lines, p.row(y, history, width)); y == at.Y && !p.vt.CursorHidden() {
			cursor = &tea.Position{X: at.X, Y: i}
		}
	}
	return lines, cursor
}

// row draws a row of the screen or, above it, of the scrollback. Only text and its look get through.
func (p *devicePane) row(y, history, width int) string {
	cells := slices.Repeat(uv.Line{uv.EmptyCell}, width)
	for x := range cells {
		cell := p.vt.CellAt(x, y)
		if y < 0 {
			cell = p.vt.ScrollbackCellAt(x, history+y)
		}
		if cell != nil {
			cells[x] = uv.Cell{Content: safe(cell.Content), Style: cell.Style, Width: cell.Width}
		}
	}
	return cells.Render()
}
