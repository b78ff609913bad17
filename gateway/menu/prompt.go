package menu

import (
	"charm.land/bubbles/v2/textinput"
	tea "charm.land/bubbletea/v2"
)

// maxInput is the most characters in an input line.
const maxInput = 8192

// An editor is a line that the user types.
type editor struct {
	label string
	input textinput.Model
}

func newEditor(label, value string) editor {
	input := textinput.New()
	input.Prompt, input.CharLimit = "", maxInput
	input.KeyMap.Paste.SetEnabled(false) // it would read the server's clipboard
	input.SetVirtualCursor(false)        // which blinks on a timer
	input.SetStyles(textinput.Styles{})
	input.SetValue(safe(value))
	input.Focus()
	return editor{safe(label), input}
}

func (e *editor) press(k key) {
	press := k.press
	if k.name == pasted {
		press = tea.KeyPressMsg{Code: tea.KeyExtended, Text: string(k.raw)}
	}
	if press.Text = safe(press.Text); k.typed() || k.name == pasted {
		e.input, _ = e.input.Update(press)
	}
}

// draw returns the line, and the cursor if that is drawn on row y.
func (e *editor) draw(width, y int) (string, *tea.Position) {
	label := bold.on(cut(e.label, width*3/4))
	if room := max(1, width-wide(label)-1); room != e.input.Width() {
		e.input.SetWidth(room)
		e.input.SetCursor(e.input.Position())
	}
	return label + e.input.View(), &tea.Position{X: min(width-1, wide(label)+e.input.Cursor().X), Y: y}
}

// A prompt is a question on the last line of a screen.
type prompt struct {
	editor
	done    func(answer string)
	changed func(answer string) // may be nil; Esc calls it with nothing
}

// ask puts a question, which Esc withdraws.
func (d *display) ask(label, value string, done func(string)) {
	d.prompt = &prompt{editor: newEditor(" "+label+" ", value), done: done}
}

func (d *display) answer(k key) {
	p := d.prompt
	switch k.name {
	case "enter":
		d.prompt = nil
		p.done(p.input.Value())
		return
	case "esc", "ctrl+c":
		d.prompt = nil
		p.input.Reset()
	default:
		p.press(k)
	}
	if p.changed != nil {
		p.changed(p.input.Value())
	}
}
