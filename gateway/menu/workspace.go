package menu

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"
	uv "github.com/charmbracelet/ultraviolet"
	"github.com/charmbracelet/x/ansi"

	"consoled/ai/workspace"
	"consoled/gateway/session"
)

// The observer gets a column of its own where the device keeps its 80 beside it.
const (
	divider           = "│ "
	dividerColumns    = 2
	sideBySideColumns = deviceColumns + dividerColumns + 38
)

// Workspace shows a console beside the observer, until the user closes the observer or leaves the port.
func Workspace(ctx context.Context, c *session.Console, t *session.Terminal) (session.Exit, error) {
	if t.Dumb() {
		t.Notify("the workspace needs a terminal that can move its cursor; the `ask` command works on any")
		return session.ToConsole, nil
	}
	w := &panes{console: c, exit: session.ToConsole}
	err := show(c.Session, t, w.open)
	if errors.Is(err, io.EOF) {
		return session.Left, nil
	}
	if err == nil && time.Since(w.wheeled) < wheelMomentum {
		dropMouse(ctx, t)
	}
	if err == nil && w.exit == session.ToConsole {
		t.Notify(fmt.Sprintf("the observer is closed; %s q leaves the port", c.Escape()))
	}
	return w.exit, err
}

// wheelMomentum is how long a wheel may be heard of after it was turned, over a slow link.
const wheelMomentum = time.Second

// dropMouse waits out the reports of the mouse that are on their way, or the device would get them.
func dropMouse(ctx context.Context, t *session.Terminal) {
	ctx, cancel := context.WithTimeout(ctx, wheelMomentum)
	defer cancel()
	var input []byte
	for ctx.Err() == nil && len(input) < session.MaxQueuedInput {
		more, err := t.Keys(ctx)
		if input = append(input, more...); err != nil {
			break
		}
	}
	t.Unread(regexp.MustCompile(`\x1b\[(<[\d;]+[Mm]|M...)`).ReplaceAll(input, nil))
}

// panes is the workspace: the device and the observer, of which one has the keyboard.
type panes struct {
	d        *display
	s        *session.Session
	console  *session.Console
	device   *devicePane
	observer *observerPane

	exit      session.Exit
	onDevice  bool
	zoomed    bool
	frozen    []string // the screen, while it holds still for the user to select text
	selecting bool
	escaped   int          // keys of the escape that have been typed
	unsent    []byte       // keys that came together go to the device together, which is how a paste is known
	area      uv.Rectangle // of the device's screen, while the panes share the window
	wheeled   time.Time
}

func (w *panes) open(d *display, s *session.Session) (_ screen, err error) {
	w.d, w.s = d, s
	if w.observer, err = openObserver(d, s, false, w.console.Client.Port()); err != nil {
		return nil, err
	}
	w.area, _ = w.split(d.width, d.height-1)
	w.replay()
	w.console.Client.Notify = func(notice string) { d.post(func() { w.notify(notice) }) }
	d.spawn(func() {
		for s.Context().Err() == nil {
			output, err := w.console.Client.Next(s.Context())
			if err != nil {
				s.End(err)
				return
			}
			_, _ = session.Screen(w, w.console.Client.Port()).Write(output) // which cannot fail
		}
	})
	return w, nil
}

// Write shows the device's output, from any goroutine.
func (w *panes) Write(output []byte) (int, error) {
	output = bytes.Clone(output)
	w.d.post(func() { w.device.write(output) })
	return len(output), nil
}

func (w *panes) replay() {
	w.device = newDevicePane(w.area.Dx(), w.area.Dy())
	w.device.write(w.console.Replay(w.s.Context(), deviceScrollback))
}

// notify puts a notice among the observer's lines, where the device can neither fake nor erase it.
func (w *panes) notify(notice string) {
	if w.observer.say(workspace.Info, notice); w.onDevice && w.alone() {
		w.d.tell(notice)
	}
}

// notices is a screen for the console's own escape keys, whose notices it passes on.
type notices func(string)

func (n notices) Write(p []byte) (int, error) {
	n(strings.TrimSuffix(strings.TrimPrefix(strings.TrimSpace(string(p)), "[consoled: "), "]"))
	return len(p), nil
}

func (w *panes) keys() bindings {
	console := func(key byte) func() {
		return func() {
			ctx := w.s.Context()
			w.console.Obey(ctx, session.NewTerminal(ctx, "", strings.NewReader(""), notices(w.notify)), key)
		}
	}
	leave := func(exit session.Exit) func() {
		return func() {
			w.exit = exit
			w.d.close(w.s, nil)
		}
	}
	return bindings{
		{"o tab O", "", "go to the other pane; so does a click", "", func() { w.onDevice = !w.onDevice }},
		{"z Z", "", "give this pane the whole window, or share it again", "", func() { w.zoomed = !w.zoomed }},
		{"m M", "", "hold the screen still, to select text with the mouse", "", func() { w.selecting = true }},
		{"x X", "", "close the observer, and stay on the port", "", leave(session.ToConsole)},
		{"q . Q", "", "leave the port", "", leave(session.Left)},
		{"b B", "", "send BREAK", session.Type, console('b')},
		{"f F", "", "take the keyboard", session.Type, console('f')},
		{"w W", "", "who is here", "", console('w')},
		{"r R", "", "draw the device's pane afresh from the recording", "", w.replay},
		{"s S", "", "line settings", session.Type, func() { w.d.askLine(w.console.Client.Port()) }},
		{"p P", "", "pause or resume recording; also F9 and F10", session.Type, console('p')},
		{"?", "", "this help", "", func() {
			escape := w.s.Escape()
			w.d.showPage("help", slices.Concat([]line{heading("Press " + escape.String() + " and then")}, w.keys().help(w.s), []line{
				explain(escape[:1].String(), "send it to the device"),
				{}, heading("In the observer's pane"),
				explain(":help", "list the commands of the input line"),
				explain("↑ ↓", "bring back a line"),
				explain("PgUp", "scroll, as do PgDn, Ctrl-Home, Ctrl-End and the wheel"),
				explain("Ctrl-C", "clear the line or, if it is empty, :cancel"),
			}))
		}},
	}
}

func (w *panes) refresh() {}

func (w *panes) press(k key) {
	overDevice := w.onDevice
	if !w.alone() {
		overDevice = k.at.In(w.area.Inset(-1))
	}
	wheel := k.name == wheelUp || k.name == wheelDown
	if wheel {
		w.wheeled = time.Now()
	}
	switch {
	case k.name == lull:
		w.send()
	case w.selecting: // the terminal may now turn the wheel into arrow keys
		w.selecting = !k.typed() || k.name == "up" || k.name == "down"
	case k.name == click:
		w.onDevice = overDevice
	case wheel && overDevice:
		w.device.back -= motion(k, 0)
	case wheel:
		w.observer.edit(k)
	case k.typed() && w.escape(k):
	case k.name == "f9" || k.name == "f10":
		w.send()
		w.d.complain(w.console.Pause(k.name == "f9"))
	case w.onDevice:
		w.unsent, w.device.back = append(w.unsent, w.device.encode(k)...), 0
	default:
		w.observer.edit(k)
	}
}

func (w *panes) send() {
	w.console.Type(w.unsent)
	w.unsent = nil
}

// escape follows the escape keys, and reports whether it has used a key up.
func (w *panes) escape(k key) bool {
	escape, typed := string(w.s.Escape()), w.escaped
	literal := func() { w.unsent = append(w.unsent, when(w.onDevice, escape[:1])...) }
	switch w.escaped = 0; {
	case typed < len(escape) && string(k.raw) == escape[typed:typed+1]:
		w.escaped = typed + 1
	case typed == 0:
		return false
	case typed < len(escape):
		literal()
		return w.escape(k)
	case string(k.raw) == escape[:1]:
		literal()
	default:
		if w.send(); !w.keys().run(w.d, k) {
			w.d.tell(fmt.Sprintf("nothing was sent; %s ? lists the keys", w.s.Escape()))
		}
	}
	return true
}

// alone reports whether the pane with the keyboard has the whole window. A full-screen program
// gets it where sharing would hide some of its rows.
func (w *panes) alone() bool {
	shared, _ := w.split(w.d.width, w.d.height-1)
	cramped := w.onDevice && w.device.fullScreen() && shared.Dy() < deviceRows
	return w.zoomed != cramped
}

// split returns the places of the device's screen and of the observer's pane, when they share the window.
func (w *panes) split(width, height int) (device, observer uv.Rectangle) {
	if width >= sideBySideColumns {
		columns := max(deviceColumns, width/2)
		return uv.Rect(0, 1, columns, max(0, height-1)), uv.Rect(columns+dividerColumns, 0, width-columns-dividerColumns, height)
	}
	rows := max(0, (height-1)*2/5)
	if w.onDevice || height > deviceRows*3/2 {
		rows = max(0, min((height-1)*2/3, max(deviceRows, height/2)))
	}
	return uv.Rect(0, 1, width, rows), uv.Rect(0, rows+1, width, max(0, height-rows-1))
}

func (w *panes) draw(width, height int) frame {
	if !w.selecting || len(w.frozen) != height {
		f := w.compose(width, height)
		if w.frozen, f.mouse = slices.Clone(fill(f.lines, height)), true; !w.selecting {
			return f
		}
	}
	return frame{lines: append(w.frozen[:height-1:height-1], reversed.on(fit(" The screen holds still: select text now. Any key goes on.", width)))}
}

func (w *panes) compose(width, height int) (f frame) {
	status := w.observer.statusLines(width)
	height = max(1, height-len(status))
	hint := fmt.Sprintf("%[1]s o switches%[2]s%[1]s ? helps", w.s.Escape(), dot)
	var place uv.Rectangle
	w.area, place = w.split(width, height)
	switch alone := w.alone(); {
	case alone && w.onDevice:
		f.lines, f.cursor = w.device.draw(width, height)
	case alone:
		f = w.observer.pane(width, height, true, hint)
	default:
		screen, cursor := w.device.draw(w.area.Dx(), w.area.Dy())
		f.lines = append([]string{rule(w.deviceTitle(), when(w.onDevice || place.Min.X > 0, hint), w.area.Dx(), w.onDevice)}, screen...)
		beside := w.observer.pane(place.Dx(), place.Dy(), !w.onDevice, when(!w.onDevice && place.Min.X == 0, hint))
		if place.Min.X == 0 {
			f.lines = append(f.lines, beside.lines...)
		} else {
			for y := range f.lines {
				f.lines[y] = ansi.TruncateWc(f.lines[y]+blank(w.area.Dx()), w.area.Dx(), "") + faint.on(divider) + beside.lines[y]
			}
		}
		if !w.onDevice {
			f.cursor = &tea.Position{X: beside.cursor.X + place.Min.X, Y: beside.cursor.Y + place.Min.Y}
		} else if cursor != nil {
			f.cursor = &tea.Position{X: cursor.X, Y: cursor.Y + w.area.Min.Y}
		}
	}
	f.lines, f.pinned = append(fill(f.lines, height), status...), len(status)
	return f
}

func (w *panes) deviceTitle() string {
	info := w.console.Client.Port().Info()
	keyboard := "watching" + when(info.Writer != "", ", "+info.Writer+" has the keyboard")
	return safe(join(dot, info.Name, (&row{Info: info}).line().text, when(!info.Connected, info.Condition()),
		when(!w.console.Client.Holding(), keyboard), when(w.device.back > 0, "↓ more")))
}
