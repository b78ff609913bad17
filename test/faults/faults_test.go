//go:build faults

package faults

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"consoled/ai/model/modeltest"
	"consoled/gateway"
	"consoled/gateway/session"
	"consoled/ports"
	"consoled/test/rig"
)

// faults are those that may cost no line at all. Each leaves the rack as it found it.
func faults() map[string]func(*rack) {
	return map[string]func(*rack){
		"full disk":        func(r *rack) { r.badDisk(syscall.ENOSPC.Error(), 0, func(string) error { return syscall.ENOSPC }) },
		"read-only disk":   func(r *rack) { r.badDisk(syscall.EROFS.Error(), 0, func(string) error { return syscall.EROFS }) },
		"stalled disk":     (*rack).stalledDisk,
		"lost database":    (*rack).lostDatabase,
		"unplugs":          (*rack).unplugs,
		"deaf device":      (*rack).deafDevice,
		"hanging open":     (*rack).hangingOpen,
		"stalled clients":  (*rack).stalledClients,
		"vanished clients": (*rack).vanishedClients,
		"flooding clients": (*rack).floodingClients,
		"clock steps":      (*rack).clockSteps,
		"hanging model":    (*rack).hangingModel,
		"panics":           (*rack).panics,
	}
}

// TestChurn brings on every fault, in shuffled order, until its time is up. Then the process,
// which is mostly the daemon, must hold no more than it did at first.
func TestChurn(t *testing.T) {
	r := newRack(t, setup{})
	r.intact()
	began, fresh := time.Now(), settledUsage()
	r.thorough = *full
	r.round()
	r.thorough = false
	// Some memory is taken on first use and kept, such as zstd's tables and the runtime's records of goroutines.
	used := r.awaitUsage(fresh, 8<<20)
	rounds := 1
	for ; time.Since(began) < either(*full, 0, 20*time.Minute); rounds++ {
		r.round()
	}
	r.intact()
	t.Logf("at first %+v; after a round %+v; after %d rounds %+v", fresh, used, rounds, r.awaitUsage(used, 2<<20))
}

func (r *rack) round() {
	all := faults()
	names := slices.Sorted(maps.Keys(all))
	r.random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	for _, name := range names {
		r.t.Log(name)
		all[name](r)
		r.works()
		r.awaitWatchersAlone()
	}
}

// awaitUsage first replaces the clients, since a connection keeps buffers for the largest packet that it has carried.
func (r *rack) awaitUsage(before usage, heapSlack int) usage {
	t := r.t
	t.Helper()
	r.quietly(r.devices, func() {
		for _, d := range r.devices {
			d.conn.Close()
		}
		r.awaitStatus("no clients", func(s status) bool { return s.Attached == 0 })
		r.watch()
	})
	r.flows()
	for giveUp := time.Now().Add(rig.Patience); ; {
		now := settledUsage()
		if now.goroutines <= before.goroutines && now.descriptors <= before.descriptors && now.heap <= before.heap+heapSlack {
			return now
		}
		if time.Now().After(giveUp) {
			_ = pprof.Lookup("goroutine").WriteTo(t.Output(), 1) // only a help
			t.Fatalf("the process had %+v, and now has %+v", before, now)
		}
	}
}

type usage struct{ goroutines, descriptors, heap int }

func usageNow() usage {
	time.Sleep(100 * time.Millisecond) // spaces the samples
	runtime.GC()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	open, _ := filepath.Glob("/proc/self/fd/*")
	others := slices.DeleteFunc(slices.Clone(open), func(fd string) bool {
		path, _ := os.Readlink(fd)
		return strings.Contains(path, "consoled.db")
	})
	// The database's pool keeps a second connection once two were needed, and that much is no leak.
	const pool = 6
	return usage{runtime.NumGoroutine(), max(len(others), len(open)-pool), int(memory.HeapAlloc)}
}

// settledUsage leaves out what comes and goes with the rack's ordinary work.
func settledUsage() usage {
	least := usageNow()
	for range 10 {
		u := usageNow()
		least = usage{min(least.goroutines, u.goroutines), min(least.descriptors, u.descriptors), min(least.heap, u.heap)}
	}
	return least
}

// badDisk keeps a fault up for at least a while. People must be told, and an agent must get no line through.
func (r *rack) badDisk(reason string, while time.Duration, fault func(string) error) {
	spare := r.Wire("spare")
	spare.Print("\r\nCisco IOS Software, Version 15.2\r\nsw1#")
	r.AwaitState("spare", "exec")
	over := time.After(while)
	r.setDisk(fault)

	r.notices.Expect("nothing is being recorded")
	r.awaitStatus("the fault", func(s status) bool { return strings.Contains(strings.Join(s.Faults, ""), reason) })
	heard := spare.String()
	if result := r.run("bot", "exec spare 'show version'"); result.Status != 1 || !strings.Contains(result.Stderr, "audit trail") || spare.String() != heard {
		r.t.Errorf("an agent's command gave %+v, and the device heard %q", result, spare.String()[len(heard):])
	}
	person := r.terminal(r.dial("ann"), "--watch spare")
	if person.Conn.Close(); !strings.Contains(person.String(), "NOT RECORDING") {
		r.t.Errorf("the banner is %q", person)
	}
	r.works()
	<-over

	r.setDisk(nil)
	r.notices.Expect("recording works again")
	r.awaitStatus("no fault", func(s status) bool { return len(s.Faults) == 0 })
	if trail := r.must("ann", "audit --port spare --user ann --limit 1"); !strings.Contains(trail, "watching") {
		r.t.Errorf("the attachment during the fault is not in the audit trail, which ends with %q", trail)
	}
}

func (r *rack) stalledDisk() {
	r.badDisk("does not answer", either(r.thorough, 0, 30*time.Second), r.stall)
}

// stall is a disk that answers only once it has been replaced.
func (r *rack) stall(string) error {
	for stalled := r.disk.Load(); r.disk.Load() == stalled; {
		time.Sleep(10 * time.Millisecond)
	}
	return nil
}

func (r *rack) lostDatabase() {
	for _, part := range []string{"", "-wal", "-shm"} {
		rig.Check(r.t, os.Remove(filepath.Join(r.StateDir, "consoled.db"+part)))
	}
	if trail := r.must("ann", "audit"); !strings.Contains(trail, "login") {
		r.t.Errorf("a new audit trail holds %q", trail)
	}
}

// unplugs pulls adapters in handfuls, and puts them back under one another's tty numbers.
func (r *rack) unplugs() {
	for left := either(r.thorough, 200, 1000); left > 0; {
		chosen := r.random.Perm(rackSize)[:min(left, 1+r.random.IntN(24))]
		var devices []*device
		for _, i := range chosen {
			devices = append(devices, r.devices[i])
		}
		r.quietly(devices, func() {
			var numbers []int
			for _, d := range devices {
				d.Unplug()
				rig.Check(r.t, os.RemoveAll(filepath.Join(r.Root, "sys/class/tty", filepath.Base(d.Path))))
				var number int
				_, err := fmt.Sscanf(filepath.Base(d.Path), "ttyUSB%d", &number)
				rig.Check(r.t, err)
				numbers = append(numbers, number)
			}
			if r.random.IntN(2) == 0 { // or else they are back before the daemon has looked
				r.awaitStatus("the adapters gone", func(s status) bool { return s.Connected == s.Ports-len(devices) })
			}
			for i, j := range r.random.Perm(len(devices)) {
				devices[j].Path = r.enumerate(chosen[j], numbers[i])
				devices[j].Plug()
			}
		})
		r.flows(devices...)
		left -= len(devices)
	}
}

// deafDevice has a person and a program send far more than a device that reads nothing can take.
func (r *rack) deafDevice() {
	d, flood := r.pick(), strings.Repeat("x", 2*session.MaxQueuedInput)
	d.Deaf.Lock()
	defer d.Deaf.Unlock()
	person := r.terminal(r.dial("bob"), d.name)
	person.Send(flood)
	person.Expect("the device is not keeping up")
	person.Send("\x14q")
	if result := person.Wait(); result.Status != 0 {
		r.t.Errorf("leaving gave the status %d", result.Status)
	}

	program := rig.Open(r.t, r.dial("bob"), "", "attach "+d.name)
	defer program.Conn.Close()
	program.Expect(d.name)
	program.Send(flood[:session.MaxQueuedInput]) // it waits in the channel's window
	r.works()
}

func (r *rack) hangingOpen() {
	d, hung := r.pick(), make(chan struct{})
	release := sync.OnceFunc(func() { close(hung) })
	defer release()
	r.opening.Store(new(func(string) { <-hung }))
	r.quietly([]*device{d}, func() {
		d.Unplug()
		d.Plug()
		r.awaitStatus("the open", func(s status) bool {
			return strings.Contains(strings.Join(s.Faults, ""), d.name+": opening takes too long")
		})
		rig.Check(r.t, r.Reload())
		r.works(slices.DeleteFunc(slices.Clone(r.devices), func(other *device) bool { return other == d })...)
	})
	release()
}

// stalledClients has a pipe and a terminal stop reading through more output than every buffer holds.
func (r *rack) stalledClients() {
	d, conn := r.pick(), r.dial("bob")
	defer conn.Close()
	open := func(terminal bool) io.Reader {
		s, err := conn.NewSession()
		rig.Check(r.t, err)
		out, err := s.StdoutPipe()
		rig.Check(r.t, err)
		_, err = s.StdinPipe()
		rig.Check(r.t, err)
		if terminal {
			rig.Check(r.t, s.RequestPty("xterm", 24, 80, nil))
		}
		rig.Check(r.t, s.Start("attach --watch "+d.name))
		return out
	}
	pipe, terminal := open(false), open(true)
	r.awaitStatus("both clients", func(s status) bool { return s.Attached == rackSize+2 })
	d.print(150_000)
	r.works()

	piped, shown := &tally{t: r.t, device: d.name, joined: true}, &tally{t: r.t, device: d.name, joined: true}
	go io.Copy(piped, pipe)     //nolint:errcheck // ends with the connection
	go io.Copy(shown, terminal) //nolint:errcheck // likewise
	if holes := piped.await(d.count()); len(holes) > 0 {
		r.t.Errorf("the pipe missed %+v", holes)
	}
	if holes := shown.await(d.count() + 1); len(holes) != 1 || !holes[0].marked {
		r.t.Errorf("the terminal should be told of one gap, and has %+v", holes)
	}
}

// A cable is a connection that can be pulled, after which it carries nothing and tells nobody.
type cable struct {
	net.Conn
	pulled chan struct{}
}

func (c cable) Write(p []byte) (int, error) {
	select {
	case <-c.pulled:
		return len(p), nil
	default:
		return c.Conn.Write(p)
	}
}

func (r *rack) vanishedClients() {
	for _, command := range []string{"", "attach %s", "log --follow -n 5 %s", "events --follow --port %s", "search --port %s counter", "wait %s never"} {
		for _, terminal := range []string{"", "xterm"} {
			conn := r.connect()
			rig.Open(r.t, r.login("bob", conn), terminal, strings.ReplaceAll(command, "%s", r.pick().name))
			time.Sleep(time.Duration(r.random.IntN(50)) * time.Millisecond) // picks the moment
			rig.Check(r.t, conn.SetLinger(0))
			conn.Close()
		}
	}
	r.awaitWatchersAlone()

	line := cable{r.connect(), make(chan struct{})}
	defer line.Close()
	gone := r.terminal(r.login("ann", line), "spare")
	close(line.pulled)
	r.works() // by taking the keyboard
	if r.thorough {
		gone.Expect("took the keyboard")
		time.Sleep(15 * time.Second) // keepalives take a minute, which is all of the rig's patience
		r.awaitWatchersAlone()
	}
}

func (r *rack) floodingClients() {
	for range 2 * gateway.MaxHandshakes {
		conn := r.connect()
		defer conn.Close()
		if r.random.IntN(4) == 0 {
			_, _ = conn.Write(bytes.Repeat([]byte("not SSH\r\n"), 1000)) // the daemon may have hung up
		}
	}
	r.works()

	conn := r.dial("bob")
	defer conn.Close()
	for range gateway.MaxChannels {
		r.start(conn, "log --follow -n 1 "+r.pick().name, nil, nil)
	}
	if _, err := conn.NewSession(); err == nil || !strings.Contains(err.Error(), "limit") {
		r.t.Errorf("one channel too many: %v", err)
	}
	r.works()
}

// clockSteps moves the recorder's wall clock, and has retention look each time.
func (r *rack) clockSteps() {
	const year = 365 * 24 * time.Hour
	for _, skew := range []time.Duration{year, -year, 0} {
		r.skew.Store(int64(skew))
		r.flows()
		rig.Check(r.t, r.Reload())
		last := r.must("ann", "log --timestamps -n 1 "+r.pick().name)
		at, err := time.ParseInLocation(time.DateTime, last[:len(time.DateTime)], time.Local)
		if err != nil || (time.Until(at)-skew).Abs() > time.Hour {
			r.t.Errorf("with the clock %v off, the last line is %q", skew, last)
		}
	}
}

func (r *rack) hangingModel() {
	r.model.Script(modeltest.Hang)
	asked, question := len(r.model.Requests()), "ask --accept-notice usb-1 what is wrong"
	patient, impatient := rig.Open(r.t, r.dial("ann"), "", question), rig.Open(r.t, r.dial("bob"), "", question)
	rig.Eventually(r.t, "the model has both questions", func() bool { return len(r.model.Requests()) == asked+2 })
	impatient.Conn.Close()
	r.works()
	if result := patient.Wait(); result.Status != 1 || !strings.Contains(result.Stderr, "no whole reply") {
		r.t.Errorf("a question that is never answered gave %+v", result)
	}
	r.model.Script(modeltest.Say("nothing is wrong"))
	if answer := r.must("ann", question); !strings.Contains(answer, "nothing is wrong") {
		r.t.Errorf("the model's answer is %q", answer)
	}
}

type buggyTransport struct{}

func (buggyTransport) RoundTrip(*http.Request) (*http.Response, error) { panic("a bug in an engine") }

// panics plants a bug in a screen, in an engine and in the reading of prompts.
func (r *rack) panics() {
	bystander := r.terminal(r.dial("ann"), "--watch spare")
	defer bystander.Conn.Close()

	workspace := r.Workspace
	r.Workspace = func(context.Context, *session.Console, *session.Terminal) (session.Exit, error) {
		panic("a bug in a screen")
	}
	person := r.terminal(r.dial("bob"), "spare")
	person.Send("\x14o")
	person.Expect("an internal error ended this session")
	person.Wait()
	r.Workspace = workspace

	transport := http.DefaultTransport
	http.DefaultTransport = buggyTransport{}
	if result := r.run("ann", "ask --accept-notice spare why"); result.Status != 1 || !strings.Contains(result.Stderr, "the engine crashed") {
		r.t.Errorf("a question for a broken engine gave %+v", result)
	}
	http.DefaultTransport = transport

	r.must("ann", "port set spare prompt=never")
	*ports.Find(r.Manager.Ports(), "spare").Settings().Prompt.Regexp = regexp.Regexp{} // using this panics
	r.Wire("spare").Print("\r\nthe port lives on\r\nsw1#")
	bystander.Expect("the port lives on")
	if result := r.run("bob", "exec spare show"); result.Status != 1 || !strings.Contains(result.Stderr, "an internal error") {
		r.t.Errorf("a script at a broken prompt gave %+v", result)
	}
	r.works()
	r.must("ann", "port set spare prompt=")
}
