package daemon

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"reflect"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"consoled/gateway/session"
	"consoled/gpio"
	"consoled/internal/config"
	"consoled/internal/event"
	"consoled/internal/systemd"
)

// Serve runs the daemon as this machine's service, with its LEDs and with systemd where there is
// one. SIGHUP reloads it, and any other signal ends it.
func Serve(options Options, signals <-chan os.Signal) error {
	service := systemd.Connect()
	options.Log = slog.New(systemd.Journal(options.Log.Handler()))
	slog.SetDefault(options.Log)
	options.Open, options.leds = service.Open, new(leds)
	var err error
	if options.Listeners, err = service.Listeners(); err != nil {
		return err
	}
	d, err := Start(options)
	if err != nil {
		return err
	}
	defer d.Close()
	defer service.Stopping()
	options.leds.ready()

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go service.FeedWatchdog(ctx, func() { d.Rack() })
	changed, unsubscribe := d.Bus.Changed.Subscribe(1)
	defer unsubscribe()
	service.Ready()
	for {
		service.Status(statusLine(d.Rack(), d.Addr().String()))
		select {
		case <-changed:
		case signal := <-signals:
			if signal != unix.SIGHUP {
				return nil
			}
			service.Reloading()
			if err := d.Reload(); err != nil {
				d.Log.Error("the reload failed, and what it could not change stays in force", "cause", err)
			}
			service.Ready()
		}
	}
}

func statusLine(rack event.Rack, address string) string {
	connected, attached := 0, 0
	for _, p := range rack.Ports {
		if attached += p.Attached; p.Connected {
			connected++
		}
	}
	facts := []string{fmt.Sprintf("%d of %d ports connected, %d attached, SSH on %s", connected, len(rack.Ports), attached, address)}
	if rack.Users == 0 {
		facts = append(facts, "no users yet: see `consoled user add --help`")
	}
	if rack.Fault != "" {
		facts = append(facts, "not recording: "+rack.Fault)
	}
	return strings.Join(facts, "; ")
}

// leds is the part that keeps a gpio.Driver on the config's pins.
type leds struct {
	hub     *session.Hub
	started atomic.Bool // the rest of the hub may be read
	wiring  gpio.Wiring
	driver  atomic.Pointer[gpio.Driver]
}

// join makes the LEDs known to doctor and locate.
func (l *leds) join(hub *session.Hub) *leds {
	l.hub = hub
	hub.Findings = append(hub.Findings, func() []string { return l.driver.Load().Findings() })
	hub.Locates = func(port string) bool { return l.driver.Load().Locates(port) }
	return l
}

func (l *leds) ready() {
	l.started.Store(true)
	l.hub.Bus.Changed.Publish(struct{}{})
}

func (l *leds) rack() event.Rack {
	if !l.started.Load() {
		return event.Rack{Starting: true}
	}
	return l.hub.Rack()
}

// Apply leaves working LEDs alone unless their wiring has changed.
func (l *leds) Apply(cfg *config.Config) error {
	wiring := gpio.Wiring{Status: gpio.Wire{Name: cfg.LEDs.Status, ActiveLow: cfg.LEDs.ActiveLow}, Ports: map[string]gpio.Wire{}}
	for name, port := range cfg.Ports {
		if port.LED != "" {
			wiring.Ports[name] = gpio.Wire{Name: port.LED, ActiveLow: port.LEDActiveLow}
		}
	}
	if old := l.driver.Load(); old != nil {
		if reflect.DeepEqual(wiring, l.wiring) && len(old.Findings()) == 0 {
			return nil
		}
		old.Close()
	}
	driver := gpio.Start(wiring, l.rack, l.hub.Bus)
	l.wiring = wiring
	l.driver.Store(driver)
	for _, finding := range driver.Findings() {
		l.hub.Log.Warn(finding)
	}
	return nil
}

func (l *leds) Close() error {
	l.driver.Load().Close()
	return nil
}
