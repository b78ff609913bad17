package menu

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"consoled/ai/guard"
	"consoled/ai/workspace"
	"consoled/gateway/session"
	"consoled/ports"
)

// maxRecalled is how many input lines the arrow keys bring back.
const maxRecalled = 100

// An observerPane is the observer's text and its input line. By itself it is the menu's ask.
type observerPane struct {
	d      *display
	s      *session.Session
	logic  *workspace.Workspace
	status workspace.Status
	text   transcript
	editor editor

	entered  []string
	recalled int // lines back from the newest
}

func openAsk(d *display, s *session.Session, ports string) (screen, error) {
	chosen, err := s.Choose(ports)
	if err != nil {
		return nil, err
	}
	return openObserver(d, s, true, chosen...)
}

func openObserver(d *display, s *session.Session, global bool, on ...*ports.Port) (*observerPane, error) {
	logic, err := s.Observe(global, on...)
	if err != nil {
		return nil, err
	}
	o := &observerPane{d: d, s: s, logic: logic, text: newTranscript(s), editor: newEditor("> ", "")}
	d.spawn(func() {
		for update := range logic.Updates() {
			d.post(func() {
				if o.status = update.Status; update.Entry.Kind != "" {
					o.text.write(update.Entry)
				}
			})
		}
		d.post(func() { d.close(s, ended(s.Context())) })
	})
	return o, nil
}

func (o *observerPane) refresh() {}

func (o *observerPane) say(kind workspace.Kind, text string) {
	o.text.write(workspace.Entry{Kind: kind, Text: text})
}

func (o *observerPane) press(k key) {
	if k.name == "esc" || k.name == "ctrl+d" && o.editor.input.Value() == "" {
		o.d.close(o.s, nil)
	} else {
		o.edit(k)
	}
}

func (o *observerPane) edit(k key) {
	typed := o.editor.input.Value()
	switch k.name {
	case "enter":
		o.enter(typed)
	case wheelUp, wheelDown, "pgup", "pgdown":
		o.text.scroll(motion(k, o.text.height))
	case "ctrl+home":
		o.text.scroll(-far)
	case "ctrl+end":
		o.text.scroll(far)
	case "up", "down":
		o.recalled = max(0, min(o.recalled-motion(k, 0), len(o.entered)))
		o.editor.input.SetValue(append(slices.Clip(o.entered), "")[len(o.entered)-o.recalled])
		o.editor.input.CursorEnd()
	case "ctrl+c":
		if o.editor.input.Reset(); typed == "" && o.status.Busy != "" {
			o.enter(":cancel")
		}
	default:
		// A pasted group of :apply lines is entered line by line. Other pasted lines make one question.
		if k.name == pasted && strings.ContainsAny(string(k.raw), "\r\n") && strings.HasPrefix(typed, ":apply ") {
			o.enter(typed)
		} else {
			o.editor.press(k)
		}
	}
}

func (o *observerPane) enter(line string) {
	if !o.logic.Enter(line) {
		o.d.complain(errors.New("too many lines wait already, so this one was not taken"))
		return
	}
	if line = strings.TrimSpace(line); line != "" {
		o.entered = append(o.entered[max(0, len(o.entered)+1-maxRecalled):], line)
	}
	o.recalled = 0
	o.editor.input.Reset()
	o.text.scroll(far)
	if strings.EqualFold(line, ":quit") && len(o.d.layers) == 1 {
		o.d.keyboard.deaf = true // the next key is the device's, though the lines before are still being obeyed
	}
}

// statusLines is the status line, which wraps sooner than leave anything out.
func (o *observerPane) statusLines(width int) []string {
	s := o.status
	const alarm, caution = bad + ";" + reversed, warning + ";" + reversed
	recording, policy := cell{"recording", reversed}, cell{"policy " + string(s.Policy), reversed}
	if !s.Recording && s.Port != "" {
		recording = cell{"NOT RECORDING", alarm}
	}
	if s.Policy == guard.Auto {
		policy.ink = caution
	}
	lines, used := []string{""}, 0
	for _, item := range []cell{
		{cut(safe(s.Port), 24), bold + ";" + reversed},
		{when(!strings.Contains(s.Port, ","), "host "+cut(cmp.Or(safe(s.Hostname), "?"), 24)), reversed},
		recording,
		{cut(safe(s.Engine), 36), reversed},
		{"auto " + onOff(s.Auto), reversed},
		{"guarded " + onOff(s.Guarded), reversed},
		policy,
	} {
		if item.text == "" {
			continue
		}
		if used > 0 && used+wide(item.text)+1 > width {
			lines[len(lines)-1] += reversed.on(blank(width - used))
			lines, used = append(lines, ""), 0
		}
		text := ansi.TruncateWc(" "+item.text+" ", width-used, "")
		lines[len(lines)-1] += item.ink.on(text)
		used += wide(text)
	}
	lines[len(lines)-1] += reversed.on(blank(width - used))
	return lines
}

// pane draws the title, the text and the input line.
func (o *observerPane) pane(width, height int, focused bool, hint string) frame {
	body := o.text.draw(width, height-2)
	name := join(dot, "observer", o.status.Busy, when(o.text.scrolled(), "↓ more"))
	input, cursor := o.editor.draw(width, height-1)
	return frame{lines: fill(slices.Concat([]string{rule(name, hint, width, focused)}, body, []string{input}), height), cursor: cursor}
}

func (o *observerPane) draw(width, height int) frame {
	status := o.statusLines(width)
	f := o.pane(width, max(1, height-len(status)), true, "PgUp scrolls"+dot+"Esc goes back")
	f.lines, f.pinned = append(f.lines, status...), len(status)
	return f
}

// rule is a pane's title.
func rule(name, hint string, width int, focused bool) string {
	bar, look := "─", faint
	if focused {
		bar, look = "━", accent
	}
	left := cut(bar+" "+name+" ", width)
	right := when(hint != "" && wide(left)+wide(hint)+4 <= width, " "+hint+" "+bar)
	return look.on(left + strings.Repeat(bar, max(0, width-wide(left)-wide(right))) + right)
}
