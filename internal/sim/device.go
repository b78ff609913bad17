package sim

import (
	"slices"
	"time"
)

const linkDownTime = 5 * time.Second

// A Device is one box in the rack. Its methods are safe for concurrent use.
type Device struct {
	Name     string
	Platform string // as a dialect names it
	Baud     int    // at any other rate it prints garbage and understands nothing
	Path     string // the link to its pseudo-terminal

	uart *uart
	cli  *cli
}

func newDevice(name, path string, opts Options, off <-chan struct{}) (*Device, error) {
	m, err := loadModel(name)
	if err != nil {
		return nil, err
	}
	u := newUART(m.Baud, opts, off)
	d := &Device{Name: name, Platform: m.Platform, Baud: m.Baud, Path: path, uart: u, cli: newCLI(m, u)}
	return d, d.Replug()
}

// Greet prints a few lines and the prompt. core1, agg1 and srv1 start logged in;
// edge1 and fw1 ask for the login demo, with the password demo.
func (d *Device) Greet() { d.cli.signal("greet") }

// Flap takes a link down and brings it back, with the log lines that go with that.
func (d *Device) Flap() {
	d.cli.signal("link-down")
	sleep(d.uart.off, d.uart.opts.scale(linkDownTime))
	d.cli.signal("link-up")
}

// Reload restarts the device, and returns once the boot can be interrupted.
func (d *Device) Reload() { d.cli.signal("reload") }

// Break stands in for the BREAK that a pseudo-terminal cannot carry.
func (d *Device) Break() {
	select {
	case d.cli.breaks <- struct{}{}:
	default: // one is waiting already
	}
}

// Print sends exactly these bytes.
func (d *Device) Print(s string) { d.uart.send(s) }

// Log prints a line as syslog does: on a line of its own, whatever is being typed or printed.
func (d *Device) Log(line string) { d.uart.interject(line) }

// Unplug hangs the pseudo-terminal up and removes the link. The device keeps running.
func (d *Device) Unplug() { d.uart.unplug() }

// Replug points the link at a new pseudo-terminal.
func (d *Device) Replug() error { return d.uart.plug(d.Path) }

// Received returns every byte that has reached the device, even those that its buffer then lost.
func (d *Device) Received() string {
	d.uart.mu.Lock()
	defer d.uart.mu.Unlock()
	return string(d.uart.received)
}

// Config returns the lines that the device has accepted in its configuration modes, without their indent.
func (d *Device) Config() []string {
	d.cli.mu.Lock()
	defer d.cli.mu.Unlock()
	return slices.Clone(d.cli.config)
}
