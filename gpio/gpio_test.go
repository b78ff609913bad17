package gpio

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	periph "periph.io/x/conn/v3/gpio"
	"periph.io/x/conn/v3/gpio/gpiotest"

	"consoled/internal/event"
)

type testPin struct {
	gpiotest.Pin
	busy bool
}

func (p *testPin) Close() {}

func (p *testPin) Out(level periph.Level) error {
	if p.busy {
		return errors.New("device or resource busy")
	}
	return p.Pin.Out(level)
}

// A bench is a board with three free pins and a busy one, and a rack with one port.
type bench struct {
	bus    event.Bus
	pins   map[string]*testPin
	online chan bool
	driver *Driver

	mu    sync.Mutex
	rack  event.Rack
	looks int
}

func newBench(t *testing.T, leds string, wiring Wiring) *bench {
	b := &bench{
		pins:   map[string]*testPin{"GPIO17": {}, "GPIO22": {}, "GPIO27": {}, "GPIO2": {busy: true}},
		online: make(chan bool),
		rack:   event.Rack{Users: 1, Ports: []event.PortStatus{{Name: "core1", Connected: true}}},
	}
	find := func(name string) (pin, error) {
		if p, ok := b.pins[name]; ok {
			return p, nil
		}
		return nil, errors.New("no such pin")
	}
	network := func(ctx context.Context, reports chan<- bool) {
		for {
			select {
			case online := <-b.online:
				reports <- online
			case <-ctx.Done():
				return
			}
		}
	}
	b.driver = start(board{leds, find, network}, wiring, func() event.Rack {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.looks++
		rack := b.rack
		rack.Ports = []event.PortStatus{rack.Ports[0]}
		return rack
	}, &b.bus)
	t.Cleanup(b.driver.Close)
	synctest.Wait()
	return b
}

func (b *bench) change(topic *event.Topic[struct{}], change func(*event.Rack)) {
	b.mu.Lock()
	change(&b.rack)
	b.mu.Unlock()
	topic.Publish(struct{}{})
}

// watch returns a pin's level over the next 40 beats.
func (b *bench) watch(name string) (seen string) {
	for range 40 {
		synctest.Wait()
		seen += map[periph.Level]string{periph.High: "#", periph.Low: "."}[b.pins[name].Read()]
		time.Sleep(Beat)
	}
	return seen
}

func TestPatterns(t *testing.T) {
	const status, port = "GPIO17", "GPIO22"
	lit, dark, fast, slow := strings.Repeat("#", 40), strings.Repeat(".", 40), "#.#.#.#.#.#.#.#.", "##########..........#"
	for _, c := range []struct {
		name, pin, want string
		change          func(*event.Rack)
	}{
		{"ready", status, lit, func(*event.Rack) {}},
		{"starting", status, ".#.#.........#.#.", func(r *event.Rack) { r.Starting, r.Users = true, 0 }},
		{"no users", status, slow, func(r *event.Rack) { r.Users = 0 }},
		{"approval", status, "...##..##..##...", func(r *event.Rack) { r.Approvals = 1 }},
		{"a fault comes first", status, fast, func(r *event.Rack) { r.Fault, r.Approvals, r.Users = "disk full", 1, 0 }},
		{"locate shows on the box", status, "#####.#.#.#.#..#", func(r *event.Rack) { r.Ports[0].Locating = true }},
		{"present", port, lit, func(*event.Rack) {}},
		{"unplugged", port, dark, func(r *event.Rack) { r.Ports[0].Connected, r.Ports[0].Attached = false, 1 }},
		{"forgotten", port, dark, func(r *event.Rack) { r.Ports[0].Name = "other" }},
		{"attached", port, slow, func(r *event.Rack) { r.Ports[0].Attached = 1 }},
		{"unseen", port, fast, func(r *event.Rack) { r.Ports[0].Unseen, r.Ports[0].Attached = true, 1 }},
		{"locate with no adapter", port, "#####.#.#.#.#..#", func(r *event.Rack) { r.Ports[0].Locating, r.Ports[0].Connected = true, false }},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b := newBench(t, "", Wiring{Wire{Name: status}, map[string]Wire{"core1": {Name: port}}})
				b.change(&b.bus.Changed, c.change)
				if seen := b.watch(c.pin); !strings.Contains(seen, c.want) {
					t.Errorf("saw %s, want %s in it", seen, c.want)
				}
			})
		})
	}
}

func TestLosingTheNetwork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, "", Wiring{Status: Wire{Name: "GPIO17", ActiveLow: true}})
		b.online <- false
		if seen := b.watch("GPIO17"); !strings.Contains(seen, "#..........#") {
			t.Errorf("offline: saw %s, want a slow blink", seen)
		}
		b.online <- true
		if seen := b.watch("GPIO17"); strings.Contains(seen, "#") {
			t.Errorf("online: saw %s, want the active-low pin held low", seen)
		}
		if b.driver.Close(); b.pins["GPIO17"].Read() != periph.High {
			t.Error("the LED is still lit after Close")
		}
	})
}

func TestTrafficFlickersThenRests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, "", Wiring{Ports: map[string]Wire{"core1": {Name: "GPIO22"}}})
		go func() {
			for range 1000 {
				b.change(&b.bus.Traffic, func(r *event.Rack) { r.Ports[0].LastOutput = time.Now() })
				time.Sleep(2 * time.Millisecond)
			}
		}()
		if seen := b.watch("GPIO22"); strings.Count(seen[:20], "#.") < 4 || strings.Contains(seen[26:], ".") {
			t.Errorf("saw %s, want two seconds of flicker and then light", seen)
		}
		time.Sleep(time.Hour)
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.looks > 25 {
			t.Errorf("looked at the rack %d times, want about once for each of 20 busy beats", b.looks)
		}
	})
}

func TestBadPinsAreFindings(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, "", Wiring{Wire{Name: "GPIO17"}, map[string]Wire{
			"a": {Name: "GPIO99"}, "b": {Name: "GPIO2"}, "c": {Name: "GPIO17"}, "core1": {Name: "GPIO27"}, "d": {Name: "None"},
		}})
		want := `the LED of a ("GPIO99") does not work: no such pin
the LED of b ("GPIO2") does not work: device or resource busy: choose a pin that no driver or other program uses
the LED of c ("GPIO17") does not work: it is also the status LED: give each LED a pin of its own`
		if got := strings.Join(b.driver.Findings(), "\n"); got != want {
			t.Errorf("findings:\n%s\nwant:\n%s", got, want)
		}
		if b.pins["GPIO17"].Read() != periph.High || b.pins["GPIO27"].Read() != periph.High {
			t.Error("the good LEDs are dark")
		}
	})
}

func TestTheActivityLEDIsBorrowed(t *testing.T) {
	leds := t.TempDir()
	trigger, brightness := filepath.Join(leds, "ACT", "trigger"), filepath.Join(leds, "ACT", "brightness")
	if err := errors.Join(os.Mkdir(filepath.Dir(trigger), 0o700),
		os.WriteFile(trigger, []byte("none timer [heartbeat] mmc0\n"), 0o600), os.WriteFile(brightness, nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	shown := func() string {
		a, _ := os.ReadFile(trigger)
		b, _ := os.ReadFile(brightness)
		return string(a) + " " + string(b)
	}
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, leds, Wiring{})
		if got := shown(); got != "none 255" {
			t.Errorf("when ready: %q", got)
		}
		if b.driver.Close(); shown() != "heartbeat 0" {
			t.Errorf("after Close: %q", shown())
		}
	})
}

func TestAMachineWithNoLEDsCostsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, t.TempDir(), Wiring{})
		if len(b.driver.Findings()) > 0 || b.bus.Changed.Wanted() || b.bus.Traffic.Wanted() {
			t.Errorf("the driver listens, or has findings: %q", b.driver.Findings())
		}
	})
}

func TestPinNames(t *testing.T) {
	lines := make([]string, 54)
	lines[2], lines[17] = "SDA1", "GPIO17"
	for name, want := range map[string]int{
		"GPIO17": 17, " gpio2": 2, "sda1": 2, "gpiochip0:40": 40,
		"GPIO48": -1, "17": -1, "gpiochip0:54": -1, "gpiochip0:-1": -1, "gpiochip1:5": -1, " ": -1,
	} {
		if got := offsetOf(name, "gpiochip0", "pinctrl-bcm2835", lines); got != want {
			t.Errorf("%q is line %d, want %d", name, got, want)
		}
	}
	if got := offsetOf("GPIO2", "gpiochip1", "raspberrypi-exp-gpio", lines); got != -1 {
		t.Errorf("GPIO2 is line %d of a chip that is not the header's", got)
	}
}

func TestTheNetworkWatcherReportsAndStops(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	reports := make(chan bool)
	var done sync.WaitGroup
	done.Go(func() { watchNetwork(ctx, reports) })
	if got := <-reports; got != Online() {
		t.Errorf("reported online = %v", got)
	}
	stop()
	done.Wait()
}
