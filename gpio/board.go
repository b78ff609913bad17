package gpio

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"periph.io/x/conn/v3/driver/driverreg"
	periph "periph.io/x/conn/v3/gpio"
	"periph.io/x/host/v3/gpioioctl"
)

// lastHeaderPin is the highest GPIO on a Raspberry Pi's header. Higher ones run the board itself.
const lastHeaderPin = 27

// A board is the machine that the LEDs are on.
type board struct {
	leds    string // the kernel's directory of LEDs
	pin     func(name string) (pin, error)
	network networkWatcher
}

// A lamp is one LED, whatever it is wired to.
type lamp interface {
	id() any     // equal for two names of one LED
	take() error // leaves it dark
	set(lit bool) error
	release()
}

func (w Wire) used() bool { return w.Name != "" && !strings.EqualFold(w.Name, "none") }

// activityLED returns a Raspberry Pi's green LED, or no wire on another machine.
func (b board) activityLED() Wire {
	if b.kernelLED("ACT") == nil {
		return Wire{}
	}
	return Wire{Name: "ACT"}
}

func (b board) kernelLED(name string) *kernelLamp {
	entries, _ := os.ReadDir(b.leds) // a machine with no LEDs has no such directory
	for _, entry := range entries {
		if strings.EqualFold(entry.Name(), name) {
			return &kernelLamp{dir: filepath.Join(b.leds, entry.Name())}
		}
	}
	return nil
}

func (b board) find(wire Wire) (lamp, error) {
	if own := b.kernelLED(wire.Name); own != nil {
		return own, nil
	}
	pin, err := b.pin(wire.Name)
	return pinLamp{pin, wire.ActiveLow}, err
}

// A kernelLamp is one of the board's own LEDs. The kernel holds its pin and knows its polarity.
type kernelLamp struct {
	dir     string
	trigger string // what the kernel showed on it before
}

func (k *kernelLamp) id() any { return k.dir }

func (k *kernelLamp) take() error {
	triggers, err := os.ReadFile(filepath.Join(k.dir, "trigger"))
	if err != nil {
		return err
	}
	_, chosen, _ := strings.Cut(string(triggers), "[")
	k.trigger, _, _ = strings.Cut(chosen, "]")
	if err := k.write("trigger", "none"); err != nil {
		return err
	}
	return k.set(false)
}

func (k *kernelLamp) set(lit bool) error {
	if lit {
		return k.write("brightness", "255") // the kernel caps it at this LED's maximum
	}
	return k.write("brightness", "0")
}

func (k *kernelLamp) release() {
	// Nobody is left to tell of a failure.
	_ = k.set(false)
	_ = k.write("trigger", k.trigger)
}

func (k *kernelLamp) write(attribute, value string) error {
	err := os.WriteFile(filepath.Join(k.dir, attribute), []byte(value), 0)
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w: let this user write to its brightness and trigger, or set leds.status = \"none\"", err)
	}
	return err
}

// A pin is the part of a GPIO line that an LED needs.
type pin interface {
	Out(periph.Level) error
	Close()
}

type pinLamp struct {
	pin
	activeLow bool
}

func (p pinLamp) id() any            { return p.pin }
func (p pinLamp) set(lit bool) error { return p.Out(periph.Level(lit != p.activeLow)) }

func (p pinLamp) take() error {
	if err := p.set(false); err != nil {
		p.Close() // or periph would go on treating the line as an output of ours
		return fmt.Errorf("%w: choose a pin that no driver or other program uses", err)
	}
	return nil
}

func (p pinLamp) release() {
	_ = p.set(false) // nobody is left to tell of a failure
	p.Close()
}

// findPin looks a line up by the kernel's name for it, as GPIOn on a Pi's header, or as CHIP:OFFSET.
func findPin(name string) (pin, error) {
	if _, err := driverreg.Init(); err != nil {
		return nil, err
	}
	if len(gpioioctl.Chips) == 0 {
		return nil, errors.New("this machine has no /dev/gpiochip* that this user may open (the gpio group usually may)")
	}
	for _, chip := range gpioioctl.Chips {
		var names []string
		for _, line := range chip.Lines() {
			names = append(names, line.Name())
		}
		if i := offsetOf(name, chip.Name(), chip.Label(), names); i >= 0 {
			return chip.Lines()[i], nil
		}
	}
	return nil, fmt.Errorf("no such pin or LED: want GPIO0 to GPIO%d (not the header's pin number), or CHIP:OFFSET such as gpiochip0:5", lastHeaderPin)
}

// offsetOf returns the line that name means on a chip with the given lines, or -1.
func offsetOf(name, chip, label string, lines []string) int {
	name = strings.ToLower(strings.TrimSpace(name))
	number, numbered := strings.CutPrefix(name, chip+":")
	limit := len(lines) - 1
	// Debian's device trees name some header pins after their other use, such as SDA1 for GPIO2.
	if !numbered && (label == "pinctrl-bcm2835" || label == "pinctrl-bcm2711" || label == "pinctrl-rp1") {
		number, numbered = strings.CutPrefix(name, "gpio")
		limit = min(limit, lastHeaderPin)
	}
	if n, err := strconv.Atoi(number); numbered && err == nil && n >= 0 && n <= limit {
		return n
	}
	return slices.IndexFunc(lines, func(line string) bool { return line != "" && strings.EqualFold(line, name) })
}
