package daemon

import (
	"reflect"
	"sync/atomic"

	"consoled/gateway/session"
	"consoled/gpio"
	"consoled/internal/config"
	"consoled/internal/event"
)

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
