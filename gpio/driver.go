package gpio

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"consoled/internal/event"
)

// A Wire says where one LED is: a pin such as GPIO17 or gpiochip0:5, or a board's LED such as ACT.
type Wire struct {
	Name      string
	ActiveLow bool
}

// Wiring lists a rack's LEDs.
type Wiring struct {
	Status Wire            // no name is a Raspberry Pi's ACT LED where there is one, and "none" is none
	Ports  map[string]Wire // by port name
}

// A Driver keeps the LEDs in step with the rack. It sleeps while all of them are steady.
type Driver struct {
	stop context.CancelFunc
	done sync.WaitGroup

	mu   sync.Mutex // guards each LED's err
	leds []*led
}

type led struct {
	Wire
	port string // "" for the status LED
	lamp lamp   // nil if it could not be opened
	lit  bool
	err  error
}

// Start takes the LEDs and drives them until Close. An LED that cannot be used is left to Findings.
func Start(wiring Wiring, rack func() event.Rack, bus *event.Bus) *Driver {
	return start(board{leds: "/sys/class/leds", pin: findPin, network: watchNetwork}, wiring, rack, bus)
}

func start(b board, wiring Wiring, rack func() event.Rack, bus *event.Bus) *Driver {
	ctx, stop := context.WithCancel(context.Background())
	d := &Driver{stop: stop}
	if wiring.Status.Name == "" {
		wiring.Status = b.activityLED()
	}
	d.add(b, "", wiring.Status)
	for _, port := range slices.Sorted(maps.Keys(wiring.Ports)) {
		d.add(b, port, wiring.Ports[port])
	}
	if working := slices.DeleteFunc(slices.Clone(d.leds), func(l *led) bool { return l.lamp == nil }); len(working) > 0 {
		d.done.Go(func() { d.run(ctx, working, rack, bus, b.network) })
	}
	return d
}

func (d *Driver) add(b board, port string, wire Wire) {
	if !wire.used() {
		return
	}
	l := &led{Wire: wire, port: port}
	l.lamp, l.err = b.find(wire)
	if l.err == nil {
		if i := slices.IndexFunc(d.leds, func(other *led) bool { return other.lamp != nil && other.lamp.id() == l.lamp.id() }); i >= 0 {
			l.err = fmt.Errorf("it is also %s: give each LED a pin of its own", d.leds[i].title())
		} else {
			l.err = l.lamp.take()
		}
	}
	if l.err != nil {
		l.lamp = nil
	}
	d.leds = append(d.leds, l)
}

func (d *Driver) run(ctx context.Context, leds []*led, rack func() event.Rack, bus *event.Bus, network networkWatcher) {
	changed, unsubscribe := bus.Changed.Subscribe(1)
	defer unsubscribe()
	var traffic <-chan struct{}
	if slices.ContainsFunc(leds, func(l *led) bool { return l.port != "" }) {
		traffic, unsubscribe = bus.Traffic.Subscribe(1)
		defer unsubscribe()
	}
	reports := make(chan bool)
	d.done.Go(func() { network(ctx, reports) })

	online, snapshot := true, rack()
	for {
		now := time.Now()
		nextBeat := now.Add(Beat - time.Duration(now.UnixNano())%Beat)
		var beat <-chan time.Time
		if !d.show(leds, snapshot, online, now) {
			beat = time.After(time.Until(nextBeat))
		}
		select {
		case <-ctx.Done():
			for _, l := range leds {
				l.lamp.release()
			}
			return
		case online = <-reports:
		case <-beat:
		case <-changed:
			snapshot = rack()
		case <-traffic:
			// A busy rack has output hundreds of times a second: look once a beat.
			time.Sleep(time.Until(nextBeat))
			snapshot = rack()
		}
	}
}

// show switches the LEDs that have to change, and reports whether all are steady.
func (d *Driver) show(leds []*led, rack event.Rack, online bool, now time.Time) (steady bool) {
	steady = true
	for _, l := range leds {
		state := Absent
		if l.port == "" {
			state = StatusState(rack, online)
		} else if i := slices.IndexFunc(rack.Ports, func(p event.PortStatus) bool { return p.Name == l.port }); i >= 0 {
			state = PortState(rack.Ports[i], now)
		}
		steady = steady && state.Steady()
		if lit := state.Lit(now); lit != l.lit {
			err := l.lamp.set(lit)
			d.mu.Lock()
			l.lit, l.err = lit, err
			d.mu.Unlock()
		}
	}
	return steady
}

// Findings says which LEDs do not work, and why.
func (d *Driver) Findings() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	var findings []string
	for _, l := range d.leds {
		if l.err != nil {
			findings = append(findings, fmt.Sprintf("%s (%q) does not work: %v", l.title(), l.Name, l.err))
		}
	}
	return findings
}

// Locates reports whether an LED answers to a locate of this port: its own, or the status LED.
func (d *Driver) Locates(port string) bool {
	return slices.ContainsFunc(d.leds, func(l *led) bool { return l.lamp != nil && (l.port == port || l.port == "") })
}

// Close turns the LEDs off and frees them.
func (d *Driver) Close() {
	d.stop()
	d.done.Wait()
}

func (l *led) title() string {
	if l.port == "" {
		return "the status LED"
	}
	return "the LED of " + l.port
}
