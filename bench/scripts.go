package main

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"sort"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"consoled/internal/sim"
	"consoled/internal/xmodem"
)

const (
	// switchSpeed runs the simulated switch, a 9600-baud one, as fast as a line at 115200.
	switchSpeed = 12
	directly    = "a direct pseudo-terminal"
)

// withSwitch calls use with a new simulated switch.
func (b *bench) withSwitch(speed float64, use func(*sim.Device) error) error {
	rack, err := sim.Start(b.dir, sim.Options{Devices: []string{"core1"}, Speed: speed})
	if err != nil {
		return err
	}
	defer rack.Close()
	return use(rack.Devices[0])
}

// serveSwitch calls use with a new simulated switch as a server's port p0. Ours has seen its prompt by then.
func (b *bench) serveSwitch(c contender, speed float64, use func(*server, *sim.Device) error) error {
	return b.withSwitch(speed, func(device *sim.Device) error {
		plugged := prepared(c, func(s *server) error {
			s.ttys = []string{device.Path}
			return nil
		})
		return b.serve(plugged, nil, device.Baud, func(s *server) error {
			if c.name == consoled().name {
				if err := await(func() error { return s.local("exec", "p0", "--wake", "show clock").Run() }); err != nil {
					return err
				}
			}
			return use(s, device)
		})
	})
}

// onTTY calls use with a tty, and no server between.
func onTTY(path string, use func(*watcher) error) error {
	tty, err := os.OpenFile(path, os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		return err
	}
	defer tty.Close()
	return use(watch(tty, 0))
}

// A script is lines for the switch: one that enters its configuration mode, and then the configuration.
type script []string

// newScript has a VLAN, which keeps the switch busy for 300 ms, for every eight interfaces, which take 100.
// Other lines take 10.
func newScript(lines int) script {
	s := script{"configure terminal"}
	for i := 0; len(s) < lines; i++ {
		if i%8 == 0 {
			s = append(s, fmt.Sprint("vlan ", 100+i/8), fmt.Sprint("name floor", i/8))
		}
		s = append(s, fmt.Sprintf("interface GigabitEthernet%d/%d", i/48, i%48), fmt.Sprint("description desk ", i),
			"switchport mode access", fmt.Sprint("switchport access vlan ", 100+i/8), "no shutdown")
	}
	return s[:lines]
}

func (s script) file() io.Reader { return strings.NewReader(strings.Join(s, "\n") + "\n") }

func (s script) reached(device *sim.Device) error {
	if !slices.Equal(device.Config(), s[1:]) {
		return errors.New("the switch did not get every line")
	}
	return nil
}

// converse types each line, checks its echo, enters it and waits for the prompt. It returns the ms that took.
func (s script) converse(w *watcher, device *sim.Device) (float64, error) {
	if err := w.press("\r", "#"); err != nil {
		return 0, err
	}
	began := time.Now()
	for _, line := range s {
		if err := errors.Join(w.press(line, line), w.press("\r", "#")); err != nil {
			return 0, err
		}
	}
	return millisSince(began), s.reached(device)
}

// send returns the ms that consoled's own checked paste takes.
func (s script) send(b *bench, d door, speed float64) (took float64, err error) {
	err = b.serveSwitch(consoled(), speed, func(server *server, device *sim.Device) error {
		cmd := d.command(server, "send", "p0")
		cmd.Stdin = s.file()
		r, err := timed(cmd)
		took = r.last
		return errors.Join(err, s.reached(device))
	})
	return took, err
}

// scripts compares a prompt-driven script through a pipe, and a checked paste, with that script on the tty itself.
func scripts(b *bench, r *results) error {
	for _, c := range []struct {
		name   string
		speed  float64
		script script
	}{{"100 lines at 115200 baud", switchSpeed, newScript(100)}, {"2,000 lines with no delay", 0, newScript(2000)}} {
		var direct, piped float64
		err := b.withSwitch(c.speed, func(device *sim.Device) error {
			return onTTY(device.Path, func(w *watcher) (err error) {
				direct, err = c.script.converse(w, device)
				return err
			})
		})
		for _, d := range doors() {
			err = errors.Join(err, b.serveSwitch(consoled(), c.speed, func(s *server, device *sim.Device) error {
				w, err := s.open(d.command(s, "attach", "p0"), false)
				if err == nil {
					piped, err = c.script.converse(w, device)
				}
				return err
			}))
			sent, sendErr := c.script.send(b, d, c.speed)
			if err := errors.Join(err, sendErr); err != nil {
				return err
			}
			r.compare(fmt.Sprintf("a script of %s, %s, ms", c.name, d.name), piped, directly, direct)
			r.compare(fmt.Sprintf("a checked paste of %s, %s, ms", c.name, d.name), sent, directly, direct)
		}
	}
	return nil
}

func (r *results) compare(measure string, ours float64, peer string, theirs float64) {
	r.add(measure, consoled().name, ours)
	r.add(measure, peer, theirs)
}

// A tioPaste is the smallest delay after each line with which tio loses none, and the ms that it then takes.
type tioPaste struct {
	delay int
	took  float64
}

func (t *tioPaste) try(b *bench, s script, delay int) error {
	return b.withSwitch(switchSpeed, func(device *sim.Device) error {
		cmd := exec.Command("tio", "-b", fmt.Sprint(device.Baud), "--output-line-delay", fmt.Sprint(delay), device.Path)
		cmd.Stdin = s.file()
		r, err := timed(cmd)
		time.Sleep(200 * time.Millisecond) // for the switch to finish
		t.delay, t.took = delay, r.last
		return errors.Join(err, s.reached(device))
	})
}

// sends runs in the first round only, since it is long and the device's delays decide it.
func (t *tioPaste) sends(b *bench, r *results) error {
	const longestDelay = 64
	if t.took > 0 {
		return nil
	}
	s := newScript(2000)
	delay := sort.Search(longestDelay, func(delay int) bool { return t.try(b, s[:100], delay) == nil })
	for err := t.try(b, s, delay); err != nil; err = t.try(b, s, delay) {
		if delay += 1 + delay/10; delay > longestDelay {
			return err
		}
	}
	for _, d := range doors() {
		took, err := s.send(b, d, switchSpeed)
		if err != nil {
			return err
		}
		r.compare("2,000 lines, "+d.name+", s", took/1000, fmt.Sprintf("tio, %d ms a line", t.delay), t.took/1000)
	}
	return nil
}

//go:embed netmiko_times.py
var netmikoTimes string

// execs compares exec, which logs in each time, with netmiko through ser2net.
func execs(b *bench, r *results) error {
	for _, line := range []string{"show clock", "show running-config"} {
		var connect, command float64
		err := b.serveSwitch(ser2net(), switchSpeed, func(s *server, _ *sim.Device) error {
			python := exec.Command(os.Getenv("CONSOLED_PYTHON"), "-c", netmikoTimes, s.port("p0"), line)
			python.Stderr = os.Stderr
			times, err := python.Output()
			if err != nil {
				return fmt.Errorf("netmiko in $CONSOLED_PYTHON: %w", err)
			}
			_, err = fmt.Sscan(string(times), &connect, &command)
			return err
		})
		err = errors.Join(err, b.serveSwitch(consoled(), switchSpeed, func(s *server, _ *sim.Device) error {
			for _, d := range doors() {
				took, err := typical(func() *exec.Cmd { return d.command(s, "exec", "p0", line) })
				if err != nil {
					return err
				}
				measure := fmt.Sprintf("%s, %s, ms", line, d.name)
				r.compare(measure, took, "netmiko, connected already", command)
				r.add(measure, "netmiko, with its login", connect+command)
			}
			return nil
		}))
		if err != nil {
			return err
		}
	}
	return nil
}

// Next and Send make a watcher an xmodem.Line.
func (w *watcher) Next(ctx context.Context) ([]byte, error) {
	select {
	case <-w.arrived:
		return w.take(), nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (w *watcher) Send(_ context.Context, p []byte) error {
	_, err := w.Write(p)
	return err
}

// transfers uploads in XMODEM's short blocks. The line has no delay, so all of the time is overhead.
func transfers(b *bench, r *results) error {
	const block = 128
	file := routerText(1, 4096*block)
	devices, err := newRack(2)
	if err != nil {
		return err
	}
	defer devices.close()
	device := watch(devices[0], 0)
	options := func(progress func(done, total int64)) xmodem.Options {
		return xmodem.Options{Protocol: xmodem.XModem, Size: int64(len(file)), Progress: progress, Ready: func() error { return nil }, Rest: func([]byte) {}}
	}
	// perBlock returns the µs that a block takes once the transfer runs.
	perBlock := func(send func() error) (float64, error) {
		var got bytes.Buffer
		var first, last time.Time
		group, ctx := errgroup.WithContext(context.Background())
		group.Go(send)
		group.Go(func() error {
			time.Sleep(200 * time.Millisecond) // a request that comes before the sender is repeated only after 3 s
			return xmodem.Receive(ctx, device, &got, options(func(done, _ int64) {
				if last = time.Now(); done <= block {
					first = last
				}
			}))
		})
		if err := group.Wait(); err != nil || !bytes.Equal(got.Bytes(), file) {
			return 0, errors.Join(err, errLost)
		}
		return float64(last.Sub(first).Microseconds()) / float64(len(file)/block-1), nil
	}
	direct, err := perBlock(func() error {
		return onTTY(devices[0].tty.Name(), func(w *watcher) error {
			return xmodem.Send(context.Background(), w, bytes.NewReader(file), options(func(_, _ int64) {}))
		})
	})
	return errors.Join(err, b.serve(consoled(), devices, busyBaud, func(s *server) error {
		for _, d := range doors() {
			cmd := d.command(s, "upload", "p0", "--protocol", "xmodem")
			cmd.Stdin = bytes.NewReader(file)
			took, err := perBlock(func() error { return errors.Join(s.ready(), cmd.Run()) })
			if err != nil {
				return err
			}
			r.compare("a block, "+d.name+", µs", took, directly, direct)
			r.add("a block, "+d.name+", µs", "its bytes at 115200 baud", (block+6)*10*1e6/float64(busyBaud))
		}
		return nil
	}))
}
