// Package daemon wires the parts into a running server, for serve, the demo and the tests.
package daemon

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"net"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"consoled/gateway"
	"consoled/gateway/menu"
	"consoled/gateway/session"
	"consoled/gateway/tcp"
	"consoled/internal/audit"
	"consoled/internal/config"
	"consoled/internal/event"
	"consoled/internal/notify"
	"consoled/internal/store"
	"consoled/ports"
	"consoled/ports/discover"
	"consoled/ports/line"
	"consoled/ports/record"
	"consoled/ports/redact"
)

// Options configure a Daemon.
type Options struct {
	Config  Source
	Dir     string // the state directory
	Version string
	Log     *slog.Logger
	// Listeners, if any, take the place of ssh.listen.
	Listeners []net.Listener
	// DemoLogin is the demo's ssh command, and says that the devices are simulated.
	DemoLogin string

	// The rest stand in for hardware. Their zero values are the real thing.
	System discover.System
	Open   func(ctx context.Context, path string, settings config.Port) (line.Line, error)
	Record record.Options
	Disk   func() error

	leds *leds // only Serve takes the machine's LEDs
}

// A Daemon is a running server.
type Daemon struct {
	*session.Hub
	options Options
	server  *gateway.Server
	ssh     sshListener
	parts   []part

	mu    sync.Mutex // orders Reload and Close
	stops []func()   // run last to first
}

// Start returns once the ports are opening and logins are taken.
func Start(options Options) (*Daemon, error) {
	d := &Daemon{options: options, ssh: sshListener{given: options.Listeners}}
	log, flush := queuedLog(options.Log)
	d.options.Log = log
	d.onClose(flush)
	if err := d.start(); err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

func (d *Daemon) onClose(stop func()) { d.stops = append(d.stops, stop) }

func (d *Daemon) add(p part, cfg *config.Config) {
	d.parts = append(d.parts, p)
	d.warn(p.Apply(cfg))
	d.onClose(func() { d.warn(p.Close()) })
}

func (d *Daemon) start() error {
	o := d.options
	cfg, dialects, err := o.Config.Load()
	if err != nil {
		return err
	}
	unlock, err := lockState(o.Dir)
	if err != nil {
		return err
	}
	d.onClose(unlock)
	// Before any tty is opened, so that a start that fails has touched no device.
	listeners, err := d.ssh.open(cfg.SSH.Listen)
	if err != nil {
		return err
	}
	d.onClose(d.ssh.close)

	hub := &session.Hub{
		Version: o.Version, Dir: o.Dir, Started: time.Now(), Demo: o.DemoLogin != "", Login: o.DemoLogin,
		Dialects: dialects, Bus: new(event.Bus), Log: o.Log, Workspace: menu.Workspace,
	}
	if d.Hub = hub; o.Open == nil {
		o.Open = ports.OpenLine
	}
	if o.leds != nil {
		d.add(o.leds.join(hub), cfg)
	}
	recordings := filepath.Join(o.Dir, "recordings")
	if _, err := record.Format(recordings); errors.Is(err, record.ErrNewerFormat) {
		return err // before the database is migrated
	}
	if hub.Store, err = store.Open(store.Options{Dir: o.Dir, Log: o.Log, Disk: o.Disk}); err != nil {
		return err
	}
	d.onClose(hub.Store.Close)
	if hub.HostKey, err = session.LoadHostKey(o.Dir); err != nil {
		return err
	}
	hub.Trail = &audit.Trail{Store: hub.Store, Bus: hub.Bus, Log: o.Log}
	hub.Manager, err = ports.Start(cfg, ports.Options{
		Dir: recordings, Record: o.Record, System: cmp.Or(o.System, discover.Linux()), Open: o.Open,
		Dialects: dialects, Store: hub.Store, Audit: hub.Trail, Bus: hub.Bus, Log: o.Log,
	})
	if err != nil {
		return err
	}
	d.onClose(func() { d.warn(hub.Manager.Close()) })
	hub.Redactor = redact.New(dialects, redactionKey(hub.Store))
	hub.Reload(cfg)
	d.startObserver()

	d.add(persist(hub, tcp.New(hub)), cfg)
	d.add(persist(hub, notify.New(notify.Options{Bus: hub.Bus, Rack: hub.Rack, Redactor: hub.Redactor, Host: hub.Name, Log: hub.Log})), cfg)

	d.server = gateway.New(hub)
	d.onClose(func() { d.server.Close(ports.ErrStopping) })
	d.serveLocal()
	d.serve(listeners)
	if len(hub.Users()) == 0 {
		o.Log.Warn(`nobody can log in yet; add a user with: consoled user add NAME role=admin keys="$(cat KEY.pub)"`)
	}
	return nil
}

func (d *Daemon) serve(listeners []net.Listener) {
	for _, l := range listeners {
		d.Log.Info("listening", "address", l.Addr().String())
		go d.server.Serve(l)
	}
}

func (d *Daemon) warn(err error) {
	if err != nil {
		d.Log.Warn(err.Error())
	}
}

// redactionKey is made once and kept, so that a secret keeps its placeholder in stored conversations.
func redactionKey(s *store.Store) []byte {
	secrets := store.TableOf[string](s, "secrets")
	key := cmp.Or(secrets.All()["redaction"], rand.Text())
	secrets.Put("redaction", key)
	return []byte(key)
}

// Addr is where SSH listens.
func (d *Daemon) Addr() net.Addr {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.ssh.listeners()[0].Addr()
}

// Reload reads the config file again. Where that is bad, the old one stays in force.
func (d *Daemon) Reload() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	cfg, dialects, err := d.options.Config.Load()
	if err != nil {
		return err
	}
	d.Manager.Reload(cfg)
	d.Hub.Reload(cfg)
	d.Trail.Record(event.Actor{User: "consoled", From: "local"}, "reload", "", cfg.Path)
	// An address that cannot be had must not keep a removed user in.
	listeners, err := d.ssh.open(cfg.SSH.Listen)
	d.serve(listeners)
	for _, p := range d.parts {
		err = errors.Join(err, p.Apply(cfg))
	}
	if !dialects.Same(d.Dialects) {
		err = errors.Join(err, errors.New("the dialect files have changed, and are read only at start: restart consoled"))
	}
	return err
}

// Close tells everyone, stops every part, and writes out what is left. It may be called twice.
func (d *Daemon) Close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, stop := range slices.Backward(d.stops) {
		stop()
	}
	d.stops = nil
}
