package ai_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"consoled/ai"
	"consoled/ai/guard"
	"consoled/ai/model/modeltest"
	"consoled/ai/workspace"
	"consoled/internal/audit"
	"consoled/internal/config"
	"consoled/internal/event"
	"consoled/internal/store"
	"consoled/ports"
	"consoled/ports/dialect"
	"consoled/ports/discover"
	"consoled/ports/line"
	"consoled/ports/redact"
)

const patience = 30 * time.Second

var dialects = sync.OnceValues(func() (*dialect.Set, error) { return dialect.Load("") }) //nolint:gochecknoglobals // slow to load, and never changed

// A bench is one real port, guard and observer between a fake device and a fake model service.
type bench struct {
	*testing.T
	device   *device
	service  *modeltest.Server
	port     *ports.Port
	guard    *guard.Guard
	observer *ai.Observer
	trail    *audit.Trail
	badDisk  atomic.Bool
}

// newBench starts in parallel with other tests. settings go in the port's table.
func newBench(t *testing.T, settings ...string) *bench {
	t.Parallel()
	return startBench(t, settings...)
}

func startBench(t *testing.T, settings ...string) *bench {
	b := &bench{T: t, device: &device{prompt: "core1#"}, service: modeltest.Start(t, modeltest.Say("Nothing is wrong."))}
	set := must(dialects())
	cfg := must(config.Parse(strings.NewReader(fmt.Sprintf(`
		ai = {profile = "mock", profiles.mock = {base_url = %q, model = "m", retries = 0}}
		recording.min_free = "0B"
		[ports.core1]
		device = "tcp://device.invalid:23"
		platform = "ios"
		%s`, b.service.URL, strings.Join(settings, "\n"))), "consoled.toml"))
	log, bus, rules := slog.New(slog.DiscardHandler), &event.Bus{}, redact.New(set, nil)
	db := must(store.Open(store.Options{Dir: t.TempDir(), Log: log, Disk: func() error {
		if b.badDisk.Load() {
			return errors.New("the card is worn out")
		}
		return nil
	}}))
	t.Cleanup(db.Close)
	b.trail = &audit.Trail{Store: db, Bus: bus, Log: log}
	manager := must(ports.Start(cfg, ports.Options{
		Dir: t.TempDir(), System: discover.System{Sys: t.TempDir(), Dev: t.TempDir()},
		Dialects: set, Store: db, Audit: b.trail, Bus: bus, Log: log, Open: b.device.open,
	}))
	t.Cleanup(func() { manager.Close() })
	b.guard = guard.New(guard.Options{Dialects: set, Redact: rules, Audit: b.trail, Bus: bus})
	t.Cleanup(b.guard.Close)
	b.observer = ai.New(ai.Options{Config: func() *config.Config { return cfg }, Dialects: set, Redact: rules, Store: db, Audit: b.trail, Age: func() time.Duration { return 0 }})
	b.port = manager.Ports()[0]
	b.await("the port", func() bool { return b.port.Info().Connected })
	b.print("")
	return b
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (b *bench) await(what string, done func() bool) {
	b.Helper()
	for end := time.Now().Add(patience); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(end) {
			b.Fatalf("gave up waiting for %s", what)
		}
	}
}

// print has the device print lines and its prompt, and waits for the port to have them.
func (b *bench) print(lines string) {
	b.device.print(lines)
	b.settle()
}

func (b *bench) settle() {
	b.await("the device's output", func() bool { return b.port.Info().Received == b.device.printed.Load() })
}

func (b *bench) replug() {
	epoch := b.port.Info().Epoch
	b.device.Close()
	b.await("the port", func() bool { info := b.port.Info(); return info.Connected && info.Epoch > epoch })
	b.print("")
}

// attach puts a person at the keyboard.
func (b *bench) attach(u *user) *ports.Client {
	client := must(b.port.Attach(u.Who(), ports.Terminal, ""))
	b.ok(client.Take())
	return client
}

func (b *bench) typeLine(u *user, keys string) {
	client := b.attach(u)
	defer client.Close()
	b.ok(client.Send(b.Context(), []byte(keys+"\r")))
	b.settle()
}

func (b *bench) audit() string {
	b.ok(b.trail.Store.Flush(b.Context()))
	var all strings.Builder
	for e, err := range b.trail.Entries(b.Context(), audit.Query{Limit: 1000}) {
		b.ok(err)
		fmt.Fprintln(&all, e.User, e.Role, e.Action, e.Port, e.Detail)
	}
	return all.String()
}

func (b *bench) ok(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// has checks that a text or an error holds every part, and none that starts with "!".
func (b *bench) has(got any, parts ...string) {
	b.Helper()
	for _, part := range parts {
		if part, unwanted := strings.CutPrefix(part, "!"); strings.Contains(fmt.Sprint(got), part) == unwanted {
			b.Fatalf("%q (unwanted: %t) in:\n%v", part, unwanted, got)
		}
	}
}

func (b *bench) received(want string) {
	b.Helper()
	if got := b.device.Received(); got != want {
		b.Fatalf("the device got %q, want %q", got, want)
	}
}

// A device is an IOS-like console that echoes, and answers each line at once.
type device struct {
	printed atomic.Uint64

	mu       sync.Mutex
	output   chan string // nil while unplugged
	unread   string
	prompt   string
	typed    string
	received string
	// answer gives a line's output. It may change the prompt; an empty one keeps the device busy.
	answer func(line string) string
}

func (d *device) open(context.Context, string, config.Port) (line.Line, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.output, d.typed = make(chan string, 4096), ""
	return d, nil
}

func (d *device) Configure(config.Line) error { return nil }
func (d *device) Break() error                { panic("nobody asked for a BREAK") }

func (d *device) Close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.output != nil {
		close(d.output)
		d.output = nil
	}
	return nil
}

func (d *device) Read(p []byte) (int, error) {
	d.mu.Lock()
	output := d.output
	d.mu.Unlock()
	if d.unread == "" && output != nil {
		d.unread = <-output
	}
	n := copy(p, d.unread)
	if d.unread = d.unread[n:]; n == 0 {
		return 0, io.EOF
	}
	return n, nil
}

func (d *device) Send(_ context.Context, p []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.received += string(p)
	for keys := range strings.SplitAfterSeq(string(p), "\r") {
		keys, entered := strings.CutSuffix(keys, "\r")
		d.typed += keys
		if d.emitLocked(keys); entered {
			var answer string
			if d.answer != nil {
				answer = d.answer(d.typed)
			}
			d.printLocked(answer)
		}
	}
	return len(p), nil
}

func (d *device) emitLocked(s string) {
	if s != "" && d.output != nil {
		d.printed.Add(uint64(len(s)))
		d.output <- s
	}
}

func (d *device) printLocked(lines string) {
	d.typed = ""
	d.emitLocked(strings.ReplaceAll(strings.TrimSuffix("\n"+lines, "\n")+"\n", "\n", "\r\n") + d.prompt)
}

func (d *device) print(lines string) { d.change(func() { d.printLocked(lines) }) }

func (d *device) change(how func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	how()
}

func (d *device) Received() (all string) {
	d.change(func() { all = d.received })
	return all
}

// A user is a guard.Party whose powers a test can change.
type user struct {
	event.Actor
	powers atomic.Pointer[guard.Powers]
}

func newUser(name, role string) *user {
	u := &user{Actor: event.Actor{User: name, Role: role}}
	u.become(role, false)
	return u
}

func (u *user) become(role string, auto bool) {
	person := role == "operator"
	u.powers.Store(&guard.Powers{Read: role != "", SeeSecrets: person, Propose: person || role == "agent", Approve: person, Auto: auto})
}

func (u *user) Who() event.Actor                { return u.Actor }
func (u *user) Powers(*ports.Port) guard.Powers { return *u.powers.Load() }

// A pane is an open workspace, and what it has shown since it was last read.
type pane struct {
	*bench
	workspace *workspace.Workspace
	status    workspace.Status
	entries   []workspace.Entry
}

func (b *bench) scope(u *user) ai.Scope { return ai.Scope{Who: u.Who(), Ports: []ai.Port{b.port}} }

func (b *bench) open(u *user) *pane {
	return &pane{bench: b, workspace: workspace.Open(b.Context(), workspace.Options{
		Observer: b.observer, Guard: b.guard, Bus: b.trail.Bus, Log: slog.Default(), Party: u, Scope: b.scope(u), Ports: []*ports.Port{b.port},
	})}
}

// next waits for an update, and returns what it adds to the pane.
func (p *pane) next(shown string) string {
	p.Helper()
	select {
	case update, open := <-p.workspace.Updates():
		if !open {
			p.Fatalf("the workspace closed after:%s", shown)
		}
		p.status, p.entries = update.Status, append(p.entries, update.Entry)
		if !update.Entry.Continues && update.Entry.Kind != "" {
			shown += "\n"
		}
		return shown + update.Entry.Text
	case <-time.After(patience):
		p.Fatalf("nothing more came after:%s", shown)
		return ""
	}
}

// until returns what the pane shows, up to a text.
func (p *pane) until(text string) (shown string) {
	p.Helper()
	for !strings.Contains(shown, text) {
		shown = p.next(shown)
	}
	return shown
}

// enter gives the pane each line, and returns what it shows until it has nothing left to do.
func (p *pane) enter(lines ...string) (shown string) {
	p.Helper()
	p.entries = nil
	for _, line := range lines {
		p.workspace.Enter(line)
		shown += p.rest()
	}
	return shown + p.rest()
}

// rest ends when a line that does nothing is answered by an idle workspace.
func (p *pane) rest() (shown string) {
	p.Helper()
	busy := func() bool { return p.status.Busy == "thinking" || p.status.Busy == "sending" }
	for {
		p.workspace.Enter(":rest")
		if shown += p.until("there is no :rest"); !busy() {
			return shown
		}
		for busy() {
			shown = p.next(shown)
		}
	}
}
