package daemon

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"golang.org/x/sys/unix"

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
