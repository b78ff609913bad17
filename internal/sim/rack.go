// Package sim owns the simulated rack of the demo and the tests: devices on pseudo-terminals
// that are awkward in the ways that real gear is. Each device is one file in devices/.
package sim

import (
	"context"
	"path/filepath"
	"slices"
	"sync"
	"time"
)

const (
	defaultBootWindow = 4 * time.Second
	firstFlap         = 8 * time.Second
	laterFlaps        = 3 * time.Minute
)

// Options shape a rack. The zero value suits tests: every device, no delays, and no output unasked.
type Options struct {
	// Devices picks from core1, edge1, agg1, fw1 and srv1. None means all.
	Devices []string
	// Speed is how fast the devices' time runs: 1 is real gear at its baud rate, 0 takes no time at all.
	Speed float64
	// BootWindow is how long a boot waits to be interrupted, whatever the Speed. Zero follows the Speed.
	BootWindow time.Duration
	// Lively has every device greet at once, and a link on the first one flap now and again.
	Lively bool
}

// scale turns the devices' time into real time.
func (o Options) scale(d time.Duration) time.Duration {
	if o.Speed == 0 {
		return 0
	}
	return time.Duration(float64(d) / o.Speed)
}

// A Rack is a set of running devices.
type Rack struct {
	Devices []*Device

	stop    context.CancelFunc
	running sync.WaitGroup
}

// Start powers a rack on, with a link dir/NAME to each device's console.
func Start(dir string, opts Options) (*Rack, error) {
	if len(opts.Devices) == 0 {
		opts.Devices = []string{"core1", "edge1", "agg1", "fw1", "srv1"}
	}
	ctx, stop := context.WithCancel(context.Background())
	r := &Rack{stop: stop}
	for _, name := range opts.Devices {
		d, err := newDevice(name, filepath.Join(dir, name), opts, ctx.Done())
		if err != nil {
			r.Close()
			return nil, err
		}
		r.Devices = append(r.Devices, d)
		r.running.Go(d.cli.run)
		if opts.Lively {
			r.running.Go(d.Greet)
		}
	}
	if opts.Lively {
		first := r.Devices[0]
		r.running.Go(func() {
			for wait := firstFlap; sleep(ctx.Done(), wait); wait = laterFlaps {
				first.Flap()
			}
		})
	}
	return r, nil
}

// Device returns the device of that name, or nil.
func (r *Rack) Device(name string) *Device {
	if i := slices.IndexFunc(r.Devices, func(d *Device) bool { return d.Name == name }); i >= 0 {
		return r.Devices[i]
	}
	return nil
}

// Close powers the rack off and removes its links.
func (r *Rack) Close() {
	r.stop()
	for _, d := range r.Devices {
		d.Unplug()
	}
	r.running.Wait()
}

// sleep reports whether d passed before off was closed.
func sleep(off <-chan struct{}, d time.Duration) bool {
	if d <= 0 {
		return true
	}
	select {
	case <-time.After(d):
		return true
	case <-off:
		return false
	}
}
