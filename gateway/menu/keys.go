package menu

import (
	"bytes"
	"context"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	tea "charm.land/bubbletea/v2"
	uv "github.com/charmbracelet/ultraviolet"

	"consoled/gateway/session"
)

const (
	esc = 0x1b
	// A lone Esc may be the start of a sequence, and a longer piece surely is.
	escWait      = 30 * time.Millisecond
	sequenceWait = time.Second
	maxSequence  = 64
)

// The names of what is not a key of the keyboard.
const (
	wheelUp    = "wheel up"
	wheelDown  = "wheel down"
	click      = "click"
	pasted     = "pasted" // one character of a paste, which is text and never a command
	pasteStart = "paste start"
	pasteEnd   = "paste end"
	lull       = "lull" // nothing more has arrived yet
)

// A key is one thing that the user did.
type key struct {
	name  string // as Bubble Tea spells it, or one of the above
	press tea.KeyPressMsg
	raw   []byte
	at    uv.Position // of the mouse
}

// typed reports whether the key is a press of the keyboard.
func (k key) typed() bool {
	return !slices.Contains([]string{wheelUp, wheelDown, click, pasted, pasteStart, pasteEnd, lull}, k.name)
}

// A keyboard turns a terminal's input into keys.
type keyboard struct {
	decoder uv.EventDecoder
	pasting bool
	afterCR bool
	deaf    bool // what follows is for whoever reads the terminal next
}

// read hands the terminal's input to the screens, and gives back what they leave.
func (d *display) read(ctx context.Context, t *session.Terminal) {
	unfinished := regexp.MustCompile(`\x1b(O|\[\[|\[[0-?]*[ -/]*|\[M[^\x1b]{0,2})$`)
	for deaf := false; !deaf; {
		input, err := readWhole(ctx, t, unfinished)
		if err != nil {
			d.post(func() {
				if len(d.layers) > 0 {
					d.close(d.layers[0].session, err)
				}
			})
			return
		}
		done := make(chan struct{})
		d.program.Send(keyed(func() {
			defer close(done)
			input = d.consume(input)
			deaf = d.keyboard.deaf
		}))
		stopped := !next(ctx, done)
		if t.Unread(input); stopped {
			return
		}
	}
}

// readWhole waits for input, and briefly for the rest of a key that it ends in the middle of.
func readWhole(ctx context.Context, t *session.Terminal, unfinished *regexp.Regexp) ([]byte, error) {
	input, err := t.Keys(ctx)
	for err == nil {
		tail, wait := input[max(0, len(input)-maxSequence):], sequenceWait
		if last, size := utf8.DecodeLastRune(tail); last == esc || last == utf8.RuneError && size == 1 {
			wait = escWait
		} else if !unfinished.Match(tail) {
			break
		}
		brief, cancel := context.WithTimeout(ctx, wait)
		more, late := t.Keys(brief)
		cancel()
		if input = append(input, more...); late != nil || len(input) > session.MaxQueuedInput {
			break
		}
	}
	return input, err
}

// consume acts on input until the screens want no more, and returns the rest.
func (d *display) consume(input []byte) []byte {
	for len(input) > 0 && !d.keyboard.deaf {
		k, ok := d.keyboard.decode(input)
		if input = input[len(k.raw):]; !ok {
			continue
		}
		if k.typed() {
			d.notice = ""
		}
		if d.prompt != nil {
			d.answer(k)
		} else {
			d.top().press(k)
		}
	}
	if len(d.layers) > 0 {
		d.top().press(key{name: lull})
	}
	if d.keyboard.afterCR {
		return bytes.TrimPrefix(input, []byte("\n"))
	}
	return input
}

// decode reads the first key of input. It reports false for what no person typed, such as a
// terminal's reply to a query.
func (b *keyboard) decode(input []byte) (k key, ok bool) {
	n, decoded := b.decoder.Decode(input)
	_, isKey := decoded.(uv.KeyPressEvent)
	_, isUnknown := decoded.(uv.UnknownEvent)
	if (isKey || isUnknown) && input[0] == esc && n > 1 && input[1] != '[' && input[1] != 'O' {
		n, decoded = 1, uv.KeyPressEvent{Code: uv.KeyEscape} // Esc and then another key, in one packet
	}
	if len(input) > 3 && bytes.HasPrefix(input, []byte("\x1b[[")) && 'A' <= input[3] && input[3] <= 'E' {
		n, decoded = 4, uv.KeyPressEvent{Code: uv.KeyF1 + rune(input[3]-'A')} // as the Linux console spells them
	}
	k.raw = input[:max(n, 1)]
	afterCR := b.afterCR
	b.afterCR = input[0] == '\r'

	switch decoded := decoded.(type) {
	case uv.KeyPressEvent:
		k.press = tea.KeyPressMsg(decoded)
		if k.name = k.press.String(); input[0] == '\n' && !afterCR {
			k.name = "enter"
		}
		if b.pasting = b.pasting && k.name != "ctrl+c"; b.pasting { // a paste that never ends traps nobody
			k.name = pasted
		}
	case uv.PasteStartEvent:
		k.name, b.pasting = pasteStart, true
	case uv.PasteEndEvent:
		k.name, b.pasting = pasteEnd, false
	case uv.MouseWheelEvent:
		k.name, k.at = map[uv.MouseButton]string{uv.MouseWheelUp: wheelUp, uv.MouseWheelDown: wheelDown}[decoded.Button], uv.Pos(decoded.X, decoded.Y)
	case uv.MouseClickEvent:
		k.name, k.at = click, uv.Pos(decoded.X, decoded.Y)
	case uv.UnknownEvent, uv.UnknownSs3Event:
		if !bytes.HasPrefix(input, []byte("\x1b[")) {
			k.name = "unknown"
		}
	}
	return k, k.name != ""
}

// A binding is what some keys do on one screen, for those who have a right.
type binding struct {
	keys  string // the first is the one shown
	short string // for the foot of the screen, if it is shown there
	help  string
	need  session.Right
	do    func()
}

type bindings []binding

func (b binding) label() string { return strings.Fields(b.keys)[0] }

// run does what a key is bound to, and reports whether it is bound.
func (bs bindings) run(d *display, k key) bool {
	i := slices.IndexFunc(bs, func(b binding) bool { return slices.Contains(strings.Fields(b.keys), k.name) })
	if i < 0 {
		return false
	}
	if need := bs[i].need; need != "" && !d.root.May(need) {
		d.complain(d.root.Require(need))
	} else {
		bs[i].do()
	}
	return true
}

// foot names the main keys. On a narrow screen it keeps the first ones and the last two.
func (bs bindings) foot(s *session.Session, width int) string {
	var hints []string
	for _, b := range bs.allowed(s) {
		if b.short != "" {
			hints = append(hints, bold.on(b.label())+" "+b.short)
		}
	}
	if line := " " + strings.Join(hints, faint.on(dot)); wide(line) <= width {
		return line
	}
	for len(hints) > 2 && wide(" "+strings.Join(hints, "  ")) > width {
		hints = slices.Delete(hints, len(hints)-3, len(hints)-2)
	}
	return " " + strings.Join(hints, "  ")
}

// help explains the keys, a line each.
func (bs bindings) help(s *session.Session) (lines []line) {
	for _, b := range bs.allowed(s) {
		lines = append(lines, explain(b.label(), b.help))
	}
	return lines
}

func (bs bindings) allowed(s *session.Session) bindings {
	return slices.DeleteFunc(slices.Clone(bs), func(b binding) bool { return b.need != "" && !s.May(b.need) })
}

// far is more lines than any view has.
const far = 1 << 30

// motion returns how many lines down a key moves, in a view of a height.
func motion(k key, height int) int {
	page := max(1, height-1)
	return map[string]int{
		"up": -1, "k": -1, "down": 1, "j": 1, wheelUp: -3, wheelDown: 3,
		"pgup": -page, "b": -page, "pgdown": page, "space": page, "home": -far, "g": -far, "end": far, "G": far,
	}[k.name]
}
