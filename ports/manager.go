package ports

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"consoled/internal/audit"
	"consoled/internal/config"
	"consoled/internal/event"
	"consoled/internal/store"
	"consoled/ports/dialect"
	"consoled/ports/discover"
	"consoled/ports/line"
	"consoled/ports/record"
	"consoled/ports/track"
)

// ErrStopping is why every client ends when the daemon does.
var ErrStopping = errors.New("consoled is stopping")

// Options configure a Manager.
type Options struct {
	Dir      string // for recordings
	Record   record.Options
	System   discover.System
	Dialects *dialect.Set
	Store    *store.Store
	Audit    *audit.Trail
	Bus      *event.Bus
	Log      *slog.Logger // must never wait: it is used with ports locked
	// Open is OpenLine, or a wrapper of it. The cause of ctx is ErrStopping when the daemon stops.
	Open func(ctx context.Context, path string, settings config.Port) (line.Line, error)
}

// A Manager keeps a Port for each adapter and each port of the config file.
type Manager struct {
	Options
	recorder  *record.Store
	saved     store.Table[entry]
	watcher   *discover.Watcher
	stop      context.CancelFunc
	ports     atomic.Pointer[[]*Port] // in menu order
	diskFault atomic.Pointer[string]  // the last that clients were told

	folding  sync.Mutex // taken after any port's
	folder   track.Folder
	flushDue bool

	mu        sync.Mutex // taken before any port's
	cfg       *config.Config
	registry  registry
	plugged   []discover.Plugged
	targets   map[*entry]target
	histories map[string]history // loaded at start, until the port takes it
	closed    bool
}

// Start opens every port, and follows hotplug until Close.
func Start(cfg *config.Config, options Options) (*Manager, error) {
	m := &Manager{Options: options, cfg: cfg, saved: store.TableOf[entry](options.Store, "ports"), histories: map[string]history{}}
	m.ports.Store(new([]*Port))
	m.diskFault.Store(new(string))
	m.Record.Retention, m.Record.OnChange = retention(cfg), m.recorderChanged
	var err error
	if m.watcher, err = discover.NewWatcher(); err != nil {
		return nil, err
	}
	m.mu.Lock()
	m.recorder, err = record.Open(m.Dir, m.Record)
	m.mu.Unlock()
	if err != nil {
		m.watcher.Close()
		return nil, err
	}

	m.registry = loadRegistry(m.saved.All())
	loading, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	for _, e := range m.registry {
		m.histories[e.ID] = m.loadHistory(loading, *e)
	}

	m.rescan()
	go func() {
		for m.watcher.Wait() == nil {
			m.rescan()
			time.Sleep(20 * time.Millisecond) // a hub's worth of adapters then costs few scans
		}
	}()
	var ctx context.Context
	ctx, m.stop = context.WithCancel(context.Background())
	go m.System.Stalls(ctx, m.reopen)
	return m, nil
}

func retention(cfg *config.Config) record.Retention {
	return record.Retention{Keep: time.Duration(cfg.Recording.Keep), MaxSize: int64(cfg.Recording.MaxSize), MinFree: int64(cfg.Recording.MinFree)}
}

// Close ends every client and line, and writes out the recording.
func (m *Manager) Close() error {
	m.mu.Lock()
	m.closed = true
	m.mu.Unlock()
	m.stop()
	m.watcher.Close()
	for _, p := range m.Ports() {
		p.close(ErrStopping)
	}
	deadline, cancel := context.WithTimeout(context.Background(), 2*time.Second) // an open may hang
	defer cancel()
	for _, p := range m.Ports() {
		select {
		case <-p.stopped:
		case <-deadline.Done():
		}
	}
	return m.recorder.Close()
}

// Ports lists the ports in menu order.
func (m *Manager) Ports() []*Port { return slices.Clone(*m.ports.Load()) }

// Recorder is where the recordings are.
func (m *Manager) Recorder() *record.Store { return m.recorder }

// Status describes every port. It hangs if one does, which is what a watchdog needs.
func (m *Manager) Status() []event.PortStatus {
	ports := *m.ports.Load()
	list := make([]event.PortStatus, 0, len(ports))
	for _, p := range ports {
		p.mu.Lock()
		list = append(list, p.statusLocked())
		p.mu.Unlock()
	}
	return list
}

// Find returns the port that word means: a name, a menu number, a former name or a tty, in that order.
func Find(ports []*Port, word string) *Port {
	number, isNumber := config.PortNumber(word)
	is := func(name string) bool { return strings.EqualFold(name, word) }
	for _, matches := range []func(*Port) bool{
		func(p *Port) bool { return is(p.entry.Name) },
		func(p *Port) bool { return isNumber && p.entry.Number == number },
		func(p *Port) bool { return slices.ContainsFunc(p.entry.Former, is) },
		func(p *Port) bool { return p.target.path != "" && is(filepath.Base(p.target.path)) },
	} {
		for _, p := range ports {
			p.mu.Lock()
			found := matches(p)
			p.mu.Unlock()
			if found {
				return p
			}
		}
	}
	return nil
}

func (m *Manager) changed() { m.Bus.Changed.Publish(struct{}{}) }

func (m *Manager) recorderChanged() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.recorder == nil {
		return
	}
	fault := ""
	if err := m.recorder.Err(); err != nil {
		fault = "nothing is being recorded: " + err.Error()
	}
	if m.changed(); *m.diskFault.Swap(&fault) == fault {
		return
	}
	notice := fault
	if fault == "" {
		notice = "recording works again"
	}
	m.Log.Warn(notice)
	for _, p := range m.Ports() {
		p.mu.Lock()
		p.announceLocked(nil, "%s", notice)
		p.mu.Unlock()
	}
}

func (m *Manager) reopen(node string) {
	for _, p := range m.Ports() {
		p.mu.Lock()
		if p.target.path == node {
			p.hangUp(errStall)
		}
		p.mu.Unlock()
	}
}

// Reload puts a new config into force. Lines whose device is the same stay open.
func (m *Manager) Reload(cfg *config.Config) {
	m.recorder.SetRetention(retention(cfg))
	m.mu.Lock()
	defer m.mu.Unlock()
	m.cfg = cfg
	m.reconcileLocked()
	for _, p := range m.Ports() {
		go p.tuneOrTell()
	}
}

// rescan reads sysfs outside the lock, since a sick adapter can make that slow.
func (m *Manager) rescan() {
	m.watcher.Add(m.System.Dev)
	plugged := m.System.Scan()
	m.mu.Lock()
	defer m.mu.Unlock()
	moved := !slices.Equal(plugged, m.plugged)
	m.plugged = plugged
	// Most of what comes and goes in a watched directory is none of ours.
	if moved || !m.closed && !maps.Equal(m.assignLocked(), m.targets) {
		m.reconcileLocked()
	}
}

func (m *Manager) assignLocked() map[*entry]target {
	for _, settings := range m.cfg.Ports {
		if !settings.Remote() {
			m.watcher.Add(filepath.Dir(settings.Device))
		}
	}
	return m.registry.assign(m.cfg, m.plugged)
}

// reconcileLocked makes the ports agree with the config, the registry and what is plugged in.
func (m *Manager) reconcileLocked() {
	if m.closed {
		return
	}
	m.targets = m.assignLocked()
	gone := map[string]*Port{}
	for _, p := range m.Ports() {
		gone[p.id] = p
	}
	var ports []*Port
	for _, e := range m.registry {
		t, isPort := m.targets[e]
		if !isPort {
			continue
		}
		p, running := gone[e.ID]
		delete(gone, e.ID)
		if !running {
			p = m.newPortLocked(*e)
		}
		settings, err := m.settingsLocked(e, nil)
		if err != nil {
			t = target{refusal: "its stored settings are not valid: " + err.Error()}
		}
		p.update(*e, settings, t, m.cfg.Alerts)
		ports = append(ports, p)
	}
	m.ports.Store(&ports)
	for _, p := range gone {
		p.close(fmt.Errorf("%s is no longer a port", p.Name()))
	}
	m.changed()
}

func (m *Manager) newPortLocked(e entry) *Port {
	p := &Port{
		id: e.ID, m: m, recording: m.recorder.Log(e.ID), entry: e, history: m.histories[e.ID],
		retarget: make(chan struct{}, 1), stopped: make(chan struct{}), hangUp: func(error) {},
	}
	if delete(m.histories, e.ID); p.history.seen == nil {
		p.history.seen = map[string]time.Time{}
	}
	if e.Paused && !p.recording.Paused() {
		_ = p.recording.Pause(true) // it holds in memory, and the entry keeps it
	}
	p.keyboard.interrupt(nil)
	var ctx context.Context
	ctx, p.stop = context.WithCancelCause(context.Background())
	go p.run(ctx)
	return p
}
