//go:build faults

package faults

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"consoled/gateway"
	"consoled/test/rig"
)

// A program is consoled as a process of its own, serving a rack.
type program struct {
	*rack
	cmd *exec.Cmd
	log *rig.Buffer
}

// newProgram hands a rack over to the program. Its user carol and its paused port are stored settings.
func newProgram(t *testing.T) *program {
	p := &program{rack: newRack(t, setup{named: true})}
	p.restrict()
	p.quietly(p.devices, func() {
		p.Close()
		p.launch()
		p.join()
	})
	t.Cleanup(func() { _ = p.cmd.Wait() }) // the test's end has killed it
	return p
}

func (p *program) launch() {
	p.cmd, p.log = rig.Consoled(p.t, "serve", "--config", p.ConfigPath, "--state", p.StateDir), rig.NewBuffer(p.t)
	p.cmd.Stderr = p.log
	rig.Check(p.t, p.cmd.Start())
}

func (p *program) join() {
	p.log.Expect("listening address=")
	p.address = p.log.Expect("\n")
	p.awaitConnected()
	p.watch()
}

func (p *program) kill() {
	rig.Check(p.t, p.cmd.Process.Kill())
	if err := p.cmd.Wait(); p.cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() != syscall.SIGKILL {
		p.t.Fatalf("consoled had ended by itself (%v):\n%s", err, p.log)
	}
}

// killWhen kills the program within moments of a change to its files.
func (p *program) killWhen(what string, holds func() bool) {
	for giveUp := time.Now().Add(rig.Patience); !holds(); time.Sleep(100 * time.Microsecond) {
		if time.Now().After(giveUp) {
			p.t.Fatalf("gave up waiting until %s:\n%s", what, p.log)
		}
	}
	time.Sleep(time.Duration(p.random.IntN(3000)) * time.Microsecond) // picks the moment
	p.kill()
}

// restrict makes the settings that must never lapse.
func (r *rack) restrict() {
	r.must("ann", fmt.Sprintf("user add carol role=viewer ports=usb-1 keys=%q", rig.PublicKey("carol")))
	r.must("ann", "pause spare")
}

func (r *rack) stillRestricted() {
	r.t.Helper()
	if listing := r.must("carol", "ports"); !strings.Contains(listing, "usb-1") || strings.Count(listing, "\n") != 2 {
		r.t.Errorf("carol has one port, and sees %q", listing)
	}
	person := r.terminal(r.dial("ann"), "spare")
	defer person.Conn.Close()
	r.Wire("spare").Print("secret")
	person.Expect("secret")
	if log := r.must("ann", "log spare"); strings.Contains(log, "secret") {
		r.t.Errorf("a paused port has recorded %q", log)
	}
}

// sizes returns the size of each file of the state directory that matches.
func (r *rack) sizes(pattern string) map[string]int64 {
	paths, err := filepath.Glob(filepath.Join(r.StateDir, pattern))
	rig.Check(r.t, err)
	sizes := map[string]int64{}
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			sizes[path] = info.Size()
		}
	}
	return sizes
}

const segments, journals = "recordings/*/*.segment", "recordings/*.journal"

func (r *rack) removeDatabase() {
	for path := range r.sizes("consoled.db*") {
		rig.Check(r.t, os.Remove(path))
	}
}

// TestKill9 kills the program while it streams, folds the journal, makes its database, and starts.
func TestKill9(t *testing.T) {
	t.Parallel()
	p := newProgram(t)
	var streaming []int // how many lines the first device had printed at each kill of a steady run
	for range either(*full, 4, 20) {
		p.flows()
		time.Sleep(time.Duration(p.random.IntN(1500)) * time.Millisecond) // picks the moment
		streaming = append(streaming, p.devices[0].count())
		p.kill()

		folded := p.sizes(segments)
		p.launch()
		p.killWhen("a segment grows", func() bool { return !maps.Equal(p.sizes(segments), folded) })

		p.removeDatabase()
		p.launch()
		p.killWhen("there is a database", func() bool { return len(p.sizes("consoled.db-wal")) > 0 })

		p.launch()
		time.Sleep(time.Duration(p.random.IntN(300)) * time.Millisecond) // picks the moment
		p.kill()

		p.launch()
		p.join()
	}
	p.works()
	p.stillRestricted()

	var worst time.Duration
	for _, h := range p.recorded()[p.devices[0].name] {
		if h.from == 0 {
			t.Errorf("the recording has lost its start: %+v", h)
		}
		for _, printed := range streaming {
			if h.from < printed && printed <= h.to {
				worst = max(worst, time.Duration(printed-h.from)*tick/linesPerTick)
			}
		}
	}
	// The promise is 100 ms, which a busy machine may stretch. This bound catches a loss of what was on disk.
	if t.Logf("the worst kill cost %v of output", worst); worst > 2*time.Second {
		t.Fail()
	}
}

// TestKill9InRetention kills the program as it removes segments. What is left must be the newest, and whole.
func TestKill9InRetention(t *testing.T) {
	t.Parallel()
	p := newProgram(t)
	config, err := os.ReadFile(p.ConfigPath)
	rig.Check(t, err)
	rig.Check(t, os.WriteFile(p.ConfigPath, append(config, "[recording]\nmax_size = '200KB'\n"...), 0o600))
	rig.Check(t, p.cmd.Process.Signal(syscall.SIGHUP))
	for range either(*full, 3, 20) {
		rig.Eventually(t, "there are segments", func() bool { return len(p.sizes(segments)) > 0 })
		old := slices.Collect(maps.Keys(p.sizes(segments)))
		p.killWhen("a segment goes", func() bool {
			return slices.ContainsFunc(old, func(path string) bool { return unix.Access(path, unix.F_OK) != nil })
		})
		p.launch()
		p.join()
	}
	rig.Check(t, os.WriteFile(p.ConfigPath, config, 0o600))
	rig.Check(t, p.cmd.Process.Signal(syscall.SIGHUP))
	p.works()
	if lost(p.recorded()) == 0 {
		t.Error("retention has removed nothing")
	}
}

// TestKernelRefusesWrites has the real system calls fail, under SQLite too, and in the middle of a write.
func TestKernelRefusesWrites(t *testing.T) {
	t.Parallel()
	p := newProgram(t)
	limitFiles := func(size uint64) {
		rig.Check(t, unix.Prlimit(p.cmd.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: unix.RLIM_INFINITY}, nil))
	}
	p.flows()
	limitFiles(uint64(slices.Max(append(slices.Collect(maps.Values(p.sizes(journals))), 0))) + 50_000)
	p.notices.Expect("nothing is being recorded")
	limitFiles(0)
	p.awaitStatus("both faults", func(s status) bool { return len(s.Faults) == 2 })
	p.works()
	if result := p.run("ann", "user set carol ports=usb-1,usb-2"); result.Status != 1 || !strings.Contains(result.Stderr, "a restart would undo it") {
		t.Errorf("a change that cannot be stored gave %+v", result)
	}

	limitFiles(unix.RLIM_INFINITY)
	p.awaitStatus("no fault", func(s status) bool { return len(s.Faults) == 0 })
	p.intact()
	p.kill()
	p.launch()
	p.join()
	if listing := p.must("carol", "ports"); !strings.Contains(listing, "usb-2") {
		t.Errorf("the change was not stored once the disk worked: %q", listing)
	}
}

// TestDiskStaysFull outlasts the backlog. The clients still get every line, and the recording marks its gap.
func TestDiskStaysFull(t *testing.T) {
	t.Parallel()
	r := newRack(t, setup{backlog: 1 << 20})
	r.setDisk(func(string) error { return syscall.ENOSPC })
	r.notices.Expect("nothing is being recorded")
	r.pick().print(50_000)
	r.works()
	r.setDisk(nil)
	r.notices.Expect("recording works again")
	r.works()
	holes := r.recorded()
	for _, d := range r.devices {
		if h := holes[d.name]; len(h) != 1 || !h[0].marked {
			t.Errorf("%s should have one marked gap, and has %+v", d.name, h)
		}
	}
}

// TestStartWithoutTheLocalSocket stands for a start on a read-only disk, which takes privileges to make.
func TestStartWithoutTheLocalSocket(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{})
	socket := filepath.Join(r.StateDir, gateway.SocketName)
	r.Restart(func() {
		rig.Check(t, os.Remove(socket))
		rig.Check(t, os.MkdirAll(filepath.Join(socket, "in the way"), 0o700))
	})
	r.Logged.Expect("local commands will not work")
	r.Must("ann", "status")
	rig.Check(t, os.Remove(filepath.Join(socket, "in the way")))
	rig.Eventually(t, "local commands work", func() bool { return r.Local("status").Status == 0 })
}

// spoil flips a byte of a file, or cuts it short, at a random place.
func (r *rack) spoil(pattern string, cut bool) {
	paths := slices.Sorted(maps.Keys(r.sizes(pattern)))
	path := paths[r.random.IntN(len(paths))]
	data, err := os.ReadFile(path)
	rig.Check(r.t, err)
	at := r.random.IntN(len(data))
	if data[at] ^= 1 << r.random.IntN(8); cut {
		data = data[:at]
	}
	rig.Check(r.t, os.WriteFile(path, data, 0o600))
}

func lost(holes map[string][]hole) (lines int) {
	for _, h := range slices.Concat(slices.Collect(maps.Values(holes))...) {
		lines += h.to - h.from
	}
	return lines
}

// TestDamagedRecording spoils what a power cut has left. The recorder's own tests try every byte of a small store.
func TestDamagedRecording(t *testing.T) {
	t.Parallel()
	r := newRack(t, setup{})
	before := r.recorded()
	for i := range either(*full, 4, 40) {
		pattern, cut := []string{journals, segments}[i%2], i%4 >= 2
		r.setDisk(func(path string) error {
			if filepath.Ext(path) != ".journal" && strings.Contains(path, "recordings") {
				return syscall.EIO // so the journal stays, and the run has no clean end
			}
			return nil
		})
		r.restart(func() {
			r.setDisk(nil)
			r.spoil(pattern, cut)
		})
		after, hurt := r.recorded(), 0
		for _, d := range r.devices {
			if !slices.Equal(after[d.name], before[d.name]) {
				hurt++
			}
		}
		// One block is a tick's lines in the journal, and at most 128 KiB in a segment.
		cost := lost(after) - lost(before)
		if hurt > 1 && (pattern == segments || !cut) || !cut && cost > 128<<10/len(numbered("usb-0", 0)) {
			t.Errorf("damage to one of %s (cut: %v) cost %d lines on %d ports", pattern, cut, cost, hurt)
		}
		before = after
		rig.Eventually(t, "the old journal is folded", func() bool { return len(r.sizes(journals)) == 1 })
	}
	if lost(before) == 0 {
		t.Error("the damage cost nothing, so it tried nothing")
	}
}

func TestDamagedDatabase(t *testing.T) {
	t.Parallel()
	r := newRack(t, setup{})
	r.restrict()
	database := filepath.Join(r.StateDir, "consoled.db")
	for _, damage := range []func(){
		r.removeDatabase,
		func() { rig.Check(t, os.WriteFile(database, []byte(strings.Repeat("not a database", 1000)), 0o600)) },
		func() { r.spoil("consoled.db", true) },
		func() { r.spoil("consoled.db", false) },
		func() { r.spoil("settings.json", true) },
	} {
		r.restart(damage)
		r.stillRestricted()
		r.awaitStatus("no fault", func(s status) bool { return len(s.Faults) == 0 })
		r.awaitWatchersAlone()
	}
	r.intact()
}
