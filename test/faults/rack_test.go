//go:build faults

package faults

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"consoled/ai/model/modeltest"
	"consoled/internal/config"
	"consoled/internal/daemon"
	"consoled/ports/line"
	"consoled/test/rig"
)

const rackSize = 48

// A rack is a daemon with 48 streaming devices, each with a client, on hardware that fails on demand.
// Its port "spare" is quiet, and has no client.
type rack struct {
	*rig.Rig
	t       *testing.T
	random  *rand.Rand
	devices []*device
	model   *modeltest.Server
	address string
	notices *rig.Buffer // what the first device's client is told
	// thorough gives the faults their full size and length.
	thorough bool

	disk    atomic.Pointer[func(path string) error]
	opening atomic.Pointer[func(path string)]
	skew    atomic.Int64 // of the wall clock
}

// A setup is how a rack differs from the usual one.
type setup struct {
	// named puts the devices in the config file, where the consoled program can find them. Otherwise
	// they are USB adapters in a fake sysfs, and every second one has no serial number.
	named   bool
	backlog int64
}

func newRack(t *testing.T, s setup) *rack {
	r := &rack{t: t, random: rand.New(rand.NewPCG(*seed, 0)), model: modeltest.Start(t, modeltest.Hang)}
	r.setDisk(nil)
	r.opening.Store(new(func(string) {}))
	options := rig.Options{
		Wires:  []string{"spare"},
		Tables: map[string]string{"discovery": fmt.Sprint("enabled = ", !s.named)},
		Config: fmt.Sprintf("[agents]\nenabled = true\npolicy = 'balanced'\n[ai]\nprofile = 'test'\n"+
			"[ai.profiles.test]\nbase_url = %q\nmodel = 'test'\ntimeout = '3s'\ncontext = '1KB'", r.model.URL),
		Daemon: func(o *daemon.Options) {
			r.fit(o)
			o.Record.MaxBacklog = s.backlog
		},
	}
	for i := range rackSize {
		r.devices = append(r.devices, &device{name: fmt.Sprint("usb-", i)})
		if s.named {
			options.Wires = append(options.Wires, r.devices[i].name)
		}
	}
	r.Rig = rig.Start(t, options)
	r.address = r.Addr().String()
	for i, d := range r.devices {
		if d.Wire = r.Wire(d.name); !s.named {
			d.Wire = rig.NewWire(t, r.enumerate(i, i))
		}
	}
	r.awaitConnected()
	r.watch()

	var streams sync.WaitGroup
	for _, d := range r.devices {
		streams.Go(func() { d.stream(t.Context().Done()) })
	}
	t.Cleanup(func() {
		r.setDisk(nil)
		if t.Failed() {
			for _, d := range r.devices {
				d.Unplug() // nothing may be reading
			}
		}
		streams.Wait()
	})
	r.flows()
	return r
}

// fit puts the rack's hardware under the daemon. The log is on the same card as the rest.
func (r *rack) fit(o *daemon.Options) {
	open := o.Open
	o.Open = func(ctx context.Context, path string, settings config.Port) (line.Line, error) {
		(*r.opening.Load())(path)
		return open(ctx, path, settings)
	}
	o.Disk = func() error { return (*r.disk.Load())("consoled.db") }
	o.Record.Fault = func(_, path string) error { return (*r.disk.Load())(path) }
	o.Record.Now = func() time.Time { return time.Now().Add(time.Duration(r.skew.Load())) }
	o.Log = slog.New(slog.NewTextHandler(logFile{r}, nil))
}

type logFile struct{ *rack }

func (f logFile) Write(p []byte) (int, error) { return len(p), (*f.disk.Load())("log") }

// setDisk has fault stall or fail each write. With nil the disk works.
func (r *rack) setDisk(fault func(path string) error) {
	if fault == nil {
		fault = func(string) error { return nil }
	}
	r.disk.Store(&fault)
}

// enumerate shows the ith adapter in sysfs under a tty number, and returns where its node belongs.
func (r *rack) enumerate(i, number int) (node string) {
	tty := fmt.Sprint("ttyUSB", number)
	usb := filepath.Join(r.Root, "sys/devices/xhci/usb1", fmt.Sprint("1-", i))
	port, class := filepath.Join(usb, "1.0", tty), filepath.Join(r.Root, "sys/class/tty", tty)
	files := map[string]string{"idVendor": "0403", "idProduct": "6001", "devpath": fmt.Sprint(i), "1.0/bInterfaceNumber": "00"}
	if i%2 == 0 {
		files["serial"] = fmt.Sprint(i)
	}
	rig.Check(r.t, os.MkdirAll(port, 0o700))
	for name, content := range files {
		if _, err := os.Stat(filepath.Join(usb, name)); err != nil {
			rig.Check(r.t, os.WriteFile(filepath.Join(usb, name), []byte(content), 0o600))
		}
	}
	rig.Check(r.t, os.MkdirAll(class, 0o700))
	rig.Check(r.t, os.Symlink(port, filepath.Join(class, "device")))
	return filepath.Join(r.Root, "dev", tty)
}

func (r *rack) pick() *device { return r.devices[r.random.IntN(rackSize)] }

// login logs in over conn. Unlike the rig, it keeps nothing until the test ends, which would look like a leak.
func (r *rack) login(name string, conn net.Conn) *ssh.Client {
	r.t.Helper()
	user, _, _ := strings.Cut(name, ":")
	rig.Check(r.t, conn.SetDeadline(time.Now().Add(rig.Patience)))
	c, channels, requests, err := ssh.NewClientConn(conn, r.address, &ssh.ClientConfig{
		User: name, Auth: []ssh.AuthMethod{ssh.PublicKeys(rig.Key(user))}, HostKeyCallback: ssh.FixedHostKey(r.HostKey.Signer().PublicKey()),
	})
	rig.Check(r.t, err)
	rig.Check(r.t, conn.SetDeadline(time.Time{}))
	return ssh.NewClient(c, channels, requests)
}

func (r *rack) connect() *net.TCPConn {
	r.t.Helper()
	conn, err := net.Dial("tcp", r.address)
	rig.Check(r.t, err)
	return conn.(*net.TCPConn)
}

func (r *rack) dial(name string) *ssh.Client {
	r.t.Helper()
	return r.login(name, r.connect())
}

func (r *rack) run(user, command string) rig.Result {
	r.t.Helper()
	return rig.Open(r.t, r.dial(user), "", command).Wait()
}

func (r *rack) must(user, command string) string {
	r.t.Helper()
	result := r.run(user, command)
	if result.Status != 0 {
		r.t.Fatalf("%s as %s: %+v", command, user, result)
	}
	return result.Stdout
}

// start runs a command whose output goes to stdout, and may be more than a test should keep.
func (r *rack) start(conn *ssh.Client, command string, stdout, stderr io.Writer) *ssh.Session {
	r.t.Helper()
	session, err := conn.NewSession()
	rig.Check(r.t, err)
	session.Stdout, session.Stderr = stdout, stderr
	rig.Check(r.t, session.Start(command))
	return session
}

// terminal attaches a person, and returns after the banner.
func (r *rack) terminal(conn *ssh.Client, arguments string) *rig.Client {
	r.t.Helper()
	c := rig.Open(r.t, conn, "xterm", "attach "+arguments)
	c.Expect("helps]\r\n")
	return c
}

type status struct {
	Ports, Connected, Attached int
	Faults                     []string
}

func (r *rack) awaitStatus(what string, holds func(status) bool) {
	r.t.Helper()
	conn := r.dial("ann")
	defer conn.Close()
	rig.Eventually(r.t, "status shows "+what, func() bool {
		var s status
		var out strings.Builder
		rig.Check(r.t, r.start(conn, "status --json", &out, nil).Wait())
		rig.Check(r.t, json.Unmarshal([]byte(out.String()), &s))
		return holds(s)
	})
}

func (r *rack) awaitConnected() {
	r.t.Helper()
	r.awaitStatus("every port connected", func(s status) bool { return s.Ports == rackSize+1 && s.Connected == s.Ports })
}

// watch gives each device a new client, whose connection the daemon's end closes.
func (r *rack) watch() {
	r.t.Helper()
	r.notices = rig.NewBuffer(r.t)
	told := io.Writer(r.notices)
	for _, d := range r.devices {
		d.watcher = &tally{t: r.t, device: d.name, joined: d.watcher != nil}
		d.conn = r.dial("bob")
		r.start(d.conn, "attach --watch "+d.name, d.watcher, told)
		told = nil
	}
	r.awaitWatchersAlone()
}

func (r *rack) awaitWatchersAlone() {
	r.t.Helper()
	r.awaitStatus("one client on each device", func(s status) bool { return s.Attached == rackSize })
}

// flows waits for new lines from the devices, which are all by default. No client may have missed any.
func (r *rack) flows(devices ...*device) {
	r.t.Helper()
	if devices == nil {
		devices = r.devices
	}
	counts := make([]int, len(devices))
	for i, d := range devices {
		counts[i] = d.count() + 1
	}
	for i, d := range devices {
		if holes := d.watcher.await(counts[i]); len(holes) > 0 {
			r.t.Fatalf("the client of %s missed %+v", d.name, holes)
		}
	}
}

// works checks that a person can log in and type at a device, and that the others flow.
func (r *rack) works(devices ...*device) {
	r.t.Helper()
	r.flows(devices...)
	c, keys := r.terminal(r.dial("bob"), "--force spare"), fmt.Sprintf("%x", r.random.Uint32())
	c.Send(keys)
	r.Wire("spare").Expect(keys)
	c.Send("\x14q")
	c.Wait()
}

// quietly keeps devices quiet during do, once their clients have all that they printed.
func (r *rack) quietly(devices []*device, do func()) {
	r.t.Helper()
	for _, d := range devices {
		d.mu.Lock()
		defer d.mu.Unlock()
	}
	for _, d := range devices {
		d.watcher.await(d.printed)
	}
	do()
}

// restart stops the daemon in a quiet moment, and starts it again after between.
func (r *rack) restart(between func()) {
	r.t.Helper()
	r.quietly(r.devices, func() {
		r.Restart(between)
		r.address = r.Addr().String()
		r.awaitConnected()
		r.watch()
	})
	r.flows()
}

// recorded reads every device's whole recording, and returns the holes in it, which must be marked.
func (r *rack) recorded() map[string][]hole {
	r.t.Helper()
	conn, all := r.dial("ann"), map[string][]hole{}
	defer conn.Close()
	for _, d := range r.devices {
		count, read := d.count(), &tally{t: r.t, device: d.name}
		d.watcher.await(count)
		rig.Check(r.t, r.start(conn, "log "+d.name, read, nil).Wait())
		if read.next < count {
			read.holes = append(read.holes, hole{read.next, count, read.marked})
		}
		for _, h := range read.holes {
			if all[d.name] = append(all[d.name], h); !h.marked && h.from > 0 {
				r.t.Errorf("the recording of %s lacks lines %d to %d, and has no mark there", d.name, h.from, h.to-1)
			}
		}
	}
	return all
}

// intact checks that every line is in the recording and has reached its client.
func (r *rack) intact() {
	r.t.Helper()
	r.works()
	if holes := r.recorded(); len(holes) > 0 {
		r.t.Errorf("the recordings lack %+v", holes)
	}
}
