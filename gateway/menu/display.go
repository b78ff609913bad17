package menu

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/colorprofile"
	"golang.org/x/time/rate"

	"consoled/gateway/session"
	"consoled/internal/event"
)

// Frames that no key asked for are skipped to fit a 64 kbit/s link, so that none queues up on it.
const (
	linkRate  = 6000 // bytes a second
	linkBurst = 8000
	frameCost = 300 // charged on top of a frame's bytes, which bounds the CPU that small ones take
)

// A screen is one full-window view. All of its methods run on the display's goroutine.
type screen interface {
	// refresh looks at the rack again.
	refresh()
	press(key)
	draw(width, height int) frame
}

// A frame is a screen at one moment.
type frame struct {
	lines  []string
	pinned int // lines at the bottom; those just above give way to a prompt or a notice
	cursor *tea.Position
	mouse  bool
}

// A layer is an open screen, with the session that holds what it was granted.
type layer struct {
	screen
	session *session.Session
}

// A display runs a stack of screens as one Bubble Tea program.
type display struct {
	parent, root *session.Session // root ends with the display
	terminal     *session.Terminal
	program      *tea.Program
	link         *rate.Limiter
	workers      sync.WaitGroup

	layers        []layer
	width, height int
	prompt        *prompt
	notice        string
	keyboard      keyboard
	view          tea.View
	alarm         *time.Timer
	due           time.Time // of the alarm; zero while none is set
	err           error
}

// Messages are things to do on the display's goroutine. What a key does is drawn at once.
type (
	posted func()
	keyed  func()
)

// show runs the screen that first makes, and those opened from it, until it closes.
func show(parent *session.Session, t *session.Terminal, first func(*display, *session.Session) (screen, error)) error {
	s := parent.Child()
	d := &display{parent: parent, root: s, terminal: t, link: rate.NewLimiter(linkRate, linkBurst)}
	defer d.workers.Wait()
	defer s.Close()
	resized, unsubscribe := t.Resized.Subscribe(1)
	defer unsubscribe()
	d.width, d.height = t.Size()
	env := append(slices.Clone(s.Env), "TERM="+t.Type)
	profile := max(colorprofile.Env(env), colorprofile.ANSI)
	if s.Getenv("NO_COLOR") != "" {
		profile = colorprofile.ASCII
	}
	// With no input of its own, Bubble Tea asks the terminal nothing, so no reply can outlive it.
	d.program = tea.NewProgram(d, tea.WithContext(s.Context()), tea.WithInput(nil), tea.WithOutput(session.CRLF{Writer: meter{t, d.link}}),
		tea.WithEnvironment(env), tea.WithColorProfile(profile), tea.WithWindowSize(d.width, d.height), tea.WithoutSignalHandler())
	d.alarm = time.AfterFunc(time.Hour, func() { d.post(func() { d.due = time.Time{} }) })
	d.alarm.Stop()
	defer d.alarm.Stop()
	if err := d.push(first); err != nil {
		return err
	}

	d.spawn(func() {
		for next(s.Context(), resized) {
			width, height := t.Size()
			d.program.Send(tea.WindowSizeMsg{Width: width, Height: height})
		}
	})
	d.follow(&s.Bus.Changed, 250*time.Millisecond)
	d.follow(&s.Bus.Traffic, time.Second)
	reading, stopReading := context.WithCancel(context.Background())
	defer stopReading()
	d.spawn(func() { d.read(reading, t) })

	_, err := d.program.Run()
	return cmp.Or(context.Cause(parent.Context()), ended(s.Context()), d.err, err)
}

// A meter charges what is written to the link's budget.
type meter struct {
	io.Writer
	link *rate.Limiter
}

func (m meter) Write(p []byte) (int, error) {
	// Past a small debt only keys cause frames, and a key held down must not stop the rest for long.
	if m.link.Tokens() > -linkBurst/4 {
		for cost := len(p) + frameCost; cost > 0; cost -= linkBurst {
			m.link.ReserveN(time.Now(), min(cost, linkBurst))
		}
	}
	return m.Writer.Write(p)
}

// next waits for a signal, and reports false once ctx has ended.
func next[T any](ctx context.Context, signal <-chan T) bool {
	select {
	case <-signal:
		return true
	case <-ctx.Done():
		return false
	}
}

// spawn starts a goroutine that the display waits for, and whose panic ends the display alone.
func (d *display) spawn(work func()) {
	d.workers.Go(func() {
		defer d.root.Recover()
		work()
	})
}

// post has act run on the display's goroutine, from any other.
func (d *display) post(act func()) { d.program.Send(posted(act)) }

// follow refreshes the screen when a topic fires, and then rests.
func (d *display) follow(topic *event.Topic[struct{}], rest time.Duration) {
	fired, unsubscribe := topic.Subscribe(1)
	d.spawn(func() {
		defer unsubscribe()
		for ctx := d.root.Context(); next(ctx, fired); next(ctx, time.After(rest)) {
			d.post(func() {})
		}
	})
}

// wake asks for a refresh within a time.
func (d *display) wake(within time.Duration) {
	if due := time.Now().Add(within); d.due.IsZero() || due.Before(d.due) {
		d.due = due
		d.alarm.Reset(within)
	}
}

// push opens a screen over the others. It closes by itself if the user loses what it was granted.
func (d *display) push(open func(*display, *session.Session) (screen, error)) error {
	s := d.root.Child()
	opened, err := open(d, s)
	if err != nil {
		s.Close()
		return err
	}
	d.layers = append(d.layers, layer{opened, s})
	opened.refresh()
	context.AfterFunc(s.Context(), func() { d.post(func() { d.close(s, ended(s.Context())) }) })
	return nil
}

// close closes the screen that has a session, and any above it, and says why if it failed.
func (d *display) close(s *session.Session, why error) {
	i := slices.IndexFunc(d.layers, func(l layer) bool { return l.session == s })
	if i < 0 {
		return
	}
	for _, l := range d.layers[i:] {
		l.session.Close()
	}
	if d.layers, d.prompt = d.layers[:i], nil; i == 0 {
		d.err, d.keyboard.deaf = why, true
		return
	}
	d.top().refresh()
	d.complain(why)
}

func (d *display) top() screen { return d.layers[len(d.layers)-1] }

// tell shows a line until the next key.
func (d *display) tell(notice string) { d.notice = bold.on(safe(notice)) }

// complain shows an error, if there is one, until the next key.
func (d *display) complain(err error) {
	if err != nil {
		d.notice = bad.on(safe(err.Error()))
	}
}

// Init draws the first frame.
func (d *display) Init() tea.Cmd {
	defer d.parent.Recover()
	d.redraw()
	return nil
}

// Update does what a message asks, and draws the result if the link has room for it.
func (d *display) Update(msg tea.Msg) (self tea.Model, _ tea.Cmd) {
	defer d.parent.Recover()
	self, unasked := d, false
	switch msg := msg.(type) {
	case posted:
		msg()
		unasked = true
	case keyed:
		msg()
	case tea.WindowSizeMsg:
		d.width, d.height = msg.Width, msg.Height
	}
	switch debt := -d.link.Tokens(); {
	case len(d.layers) == 0:
		return d, tea.Quit
	case unasked && debt > 0:
		d.wake(time.Duration(debt / linkRate * float64(time.Second)))
	case unasked:
		d.top().refresh()
		fallthrough
	default:
		d.redraw()
	}
	return d, nil
}

// View returns the last frame that was drawn.
func (d *display) View() tea.View { return d.view }

func (d *display) redraw() {
	f := d.top().draw(d.width, d.height)
	f.lines = fill(f.lines, d.height)
	var foot []string
	bottom := max(1, d.height-f.pinned)
	if d.notice != "" {
		foot = hang(" ", " ", d.notice, d.width)
	}
	if d.prompt != nil {
		line, cursor := d.prompt.draw(d.width, bottom-1)
		foot, f.cursor = append(foot, line), cursor
	}
	foot = foot[max(0, len(foot)-bottom):]
	copy(f.lines[bottom-len(foot):], foot)

	d.view = tea.View{Content: strings.Join(f.lines, "\n"), AltScreen: true}
	if f.cursor != nil {
		const usersOwn = -1 // encodes as style 0, which Bubble Tea has no name for
		d.view.Cursor = &tea.Cursor{Position: *f.cursor, Shape: usersOwn}
	}
	if f.mouse {
		d.view.MouseMode = tea.MouseModeCellMotion
	}
}
