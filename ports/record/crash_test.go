package record_test

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"consoled/ports/record"
)

const childDirVar = "RECORD_TEST_CHILD"

// child prints numbered lines on three ports until it is killed. Whenever the journal is about
// to be written, the write before it is done, and it tells how many lines that one covered.
func child(dir string) {
	var (
		mu                     sync.Mutex
		printed, taken, before int
	)
	opts := small()
	opts.Fault = func(op, path string) error {
		if op == "write" && filepath.Ext(path) == ".journal" {
			if _, err := os.Stat(path); err == nil { // not its creation
				mu.Lock()
				defer mu.Unlock()
				fmt.Println(before)
				before, taken = taken, printed
			}
		}
		return nil
	}
	s, err := record.Open(dir, opts)
	if err != nil {
		panic(err)
	}
	ports := []*port{newPort(s, "a"), newPort(s, "b"), newPort(s, "c")}
	for n := 0; ; n += 5 {
		for _, p := range ports {
			p.print(numbered(n, n+5))
		}
		mu.Lock()
		printed = n + 5
		mu.Unlock()
		time.Sleep(time.Millisecond)
	}
}

func TestKill9(t *testing.T) {
	t.Parallel()
	dir, random := t.TempDir(), seeded(1)
	var safe []int
	for range 8 {
		cmd := exec.Command(os.Args[0])
		cmd.Env = append(os.Environ(), childDirVar+"="+dir)
		out, err := cmd.StdoutPipe()
		must(t, err)
		must(t, cmd.Start())
		lines, in := 0, bufio.NewReader(out)
		for range 4 + random.IntN(4) {
			_, err := fmt.Fscanln(in, &lines)
			must(t, err)
		}
		time.Sleep(time.Duration(random.IntN(5000)) * time.Microsecond) // picks the moment
		must(t, cmd.Process.Kill())
		_ = cmd.Wait()
		safe = append(safe, lines)
	}
	s := open(t, dir, small())
	for _, name := range []string{"a", "b", "c"} {
		runs := strings.Split(newPort(s, name).all(t), "<gap>")
		same(t, "runs", len(runs), len(safe)+1)
		for i, lines := range safe {
			n := strings.Count(runs[i], "\n")
			same(t, "a run", runs[i], numbered(0, max(n, lines)))
		}
	}
}

// TestCrashAtEveryStep copies the store before each change to the disk, as a kill would leave it.
func TestCrashAtEveryStep(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		type crash struct {
			files map[string][]byte
			safe  int
		}
		var (
			mu      sync.Mutex
			crashes []crash
			safe    int
		)
		dir, opts := t.TempDir(), small()
		opts.Fault = func(op, _ string) error {
			mu.Lock()
			defer mu.Unlock()
			if op != "sync" {
				crashes = append(crashes, crash{files(t, dir), safe})
			}
			return nil
		}
		s := open(t, dir, opts)
		a, b := newPort(s, "a"), newPort(s, "b")
		for i := range 12 {
			b.print(numbered(i*60, i*60+60))
			a.print(numbered(i*60, i*60+60))
			settle()
			mu.Lock()
			safe = i*60 + 60
			mu.Unlock()
			switch i {
			case 4:
				must(t, b.Purge(t.Context()))
			case 8:
				s.SetRetention(record.Retention{MaxSize: 6 << 10})
			}
		}
		must(t, s.Close())

		for _, c := range crashes {
			dir := restore(t, c.files)
			for range 2 { // as it was found, and once it is folded
				s := open(t, dir, small())
				for _, name := range []string{"a", "b"} {
					got := strings.TrimSuffix(newPort(s, name).all(t), "<gap>")
					from, n := c.safe, strings.Count(got, "\n")
					_, _ = fmt.Sscanf(got, "line %d", &from) // nothing is left just after a purge
					same(t, "a run of lines, once and in order", got, numbered(from, max(from+n, c.safe)))
					if name == "a" && c.safe <= 8*60 {
						same(t, "the first line", from, 0)
					}
				}
				must(t, s.Close())
			}
		}
	})
}

// damageable returns a crashed store in which ports a and b each have the blocks "1" to "3" in a
// segment and "4" to "6" in the journal.
func damageable(t *testing.T) (all map[string][]byte, journal, segment string) {
	dir := t.TempDir()
	for _, run := range []string{"1", "2", "3", "456"} {
		s := open(t, dir, record.Options{})
		a, b := newPort(s, "a"), newPort(s, "b")
		for _, digit := range run {
			a.print(string(digit))
			b.print(string(digit))
			settle()
		}
		all = files(t, dir)
		must(t, s.Close())
	}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		switch filepath.Ext(name) {
		case ".journal":
			journal = name
		case ".segment":
			segment = name
		}
	}
	return all, journal, segment
}

// readDamaged returns what a and b hold with one file replaced, leaving out the mark of the crash.
// The disk refuses changes unless fold is set, which keeps the many cases quick.
func readDamaged(t *testing.T, dir, name string, data []byte, fold bool) (got [2]string) {
	must(t, os.WriteFile(dir+name, data, 0o600))
	opts := record.Options{Fault: func(string, string) error { return syscall.EROFS }}
	if fold {
		dir = restore(t, files(t, dir))
		must(t, open(t, dir, record.Options{}).Close())
	}
	s, err := record.Open(dir, opts)
	must(t, err)
	defer s.Close()
	for i, name := range []string{"a", "b"} {
		var marked bool
		got[i], marked = strings.CutSuffix(newPort(s, name).all(t), "<gap>")
		same(t, "the crash is marked", marked, true)
	}
	return got
}

func TestEveryTruncation(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		all, journal, segment := damageable(t)
		for name, want := range map[string][]string{
			journal: {"123 123", "123 1234", "1234 1234", "1234 12345", "12345 12345", "12345 123456", "123456 123456"},
			segment: {"123456 <gap>456", "123456 1<gap>456", "123456 12<gap>456", "123456 123456"},
		} {
			dir := restore(t, all)
			var seen []string
			for size := range len(all[name]) + 1 {
				got := readDamaged(t, dir, name, all[name][:size], size%50 == 0)
				slices.Sort(got[:])
				seen = append(seen, got[0]+" "+got[1])
			}
			same(t, name, strings.Join(slices.Compact(seen), ","), strings.Join(want, ","))
		}
	})
}

func TestEveryFlippedByte(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		all, journal, segment := damageable(t)
		for name, losable := range map[string]string{journal: "456", segment: "123", "/clock": "", "/format": ""} {
			dir := restore(t, all)
			for i := range all[name] {
				data := bytes.Clone(all[name])
				data[i] ^= 0x40
				got := readDamaged(t, dir, name, data, i%50 == 0)
				slices.SortFunc(got[:], func(a, b string) int { return len(a) - len(b) })
				allowed := []string{"123456 123456"}
				if losable != "" {
					allowed = []string{"12345 123456"} // the last frame looks torn, which the crash's mark covers
				}
				for _, digit := range losable {
					allowed = append(allowed, "123456 "+strings.Replace("123456", string(digit), "<gap>", 1))
				}
				if !slices.Contains(allowed, got[0]+" "+got[1]) {
					t.Fatalf("with byte %d of %s flipped: %q", i, name, got)
				}
			}
		}
	})
}

func TestDamagedEndOfACleanStore(t *testing.T) {
	dir := t.TempDir()
	for _, run := range []string{"1", "2"} {
		s := open(t, dir, record.Options{})
		newPort(s, "a").print(run)
		must(t, s.Close())
	}
	segment := glob(t, dir, "*/*.segment")[0]
	info, err := os.Stat(segment)
	must(t, err)
	must(t, os.Truncate(segment, info.Size()-1))
	for _, want := range []string{"1<gap>3", "1<gap>33"} {
		s := open(t, dir, record.Options{})
		p := newPort(s, "a")
		p.print("3")
		same(t, "history", p.all(t), want)
		must(t, s.Close())
	}
}

func TestBadDisk(t *testing.T) {
	t.Parallel()
	only := func(wantOp, ext string, err error) func(op, path string) error {
		return func(op, path string) error {
			if op == wantOp && filepath.Ext(path) == ext {
				return err
			}
			return nil
		}
	}
	for name, c := range map[string]struct {
		fault func(op, path string) error
		want  error
		loses bool
	}{
		"read-only":    {func(string, string) error { return syscall.EROFS }, syscall.EROFS, true},
		"full":         {only("write", ".journal", syscall.ENOSPC), syscall.ENOSPC, true},
		"stalled":      {func(string, string) error { time.Sleep(30 * time.Second); return nil }, record.ErrStalled, true},
		"cannot fold":  {only("write", ".segment", syscall.ENOSPC), syscall.ENOSPC, false},
		"cannot sync":  {only("sync", ".segment", syscall.EIO), syscall.EIO, false},
		"cannot erase": {only("remove", ".journal", syscall.EIO), syscall.EIO, false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var d disk
				changes := make(chan bool, 100)
				dir, opts := t.TempDir(), small()
				opts.Fault, opts.MaxBacklog, opts.OnChange = d.check, 16<<10, func() { changes <- true }
				s := open(t, dir, opts)
				p := newPort(s, "a")
				d.set(c.fault)
				for i := range 20 {
					p.print(numbered(i*100, i*100+100))
					time.Sleep(time.Second)
				}
				same(t, "the reason", errors.Is(s.Err(), c.want), true)
				same(t, "told", len(changes) > 0, true)
				told := len(changes)
				d.set(nil)
				time.Sleep(time.Minute)
				must(t, s.Err())
				same(t, "told of the recovery, and of little else", len(changes) > told && len(changes) <= 6, true)
				p.print("after")
				must(t, s.Close())

				want := numbered(0, 2000)
				if c.loses {
					want = numbered(0, 700) + "<gap>" // what the backlog holds
				}
				same(t, "history", newPort(open(t, dir, opts), "a").all(t), want+"after")
			})
		})
	}
}

func TestPauseAndCloseOnAStalledDisk(t *testing.T) {
	t.Parallel()
	var d disk
	dir := t.TempDir()
	s := open(t, dir, record.Options{Fault: d.check, StallAfter: 50 * time.Millisecond})
	eventually(t, "the store has begun", func() bool { return len(glob(t, dir, "clock")) > 0 && s.Err() == nil })
	release := make(chan struct{})
	d.set(func(string, string) error { <-release; return nil })
	p := newPort(s, "a")
	p.print("before")
	same(t, "pausing", p.Pause(true), record.ErrStalled)
	p.print("secret")
	same(t, "history", p.all(t), "before")
	same(t, "closing", s.Close(), record.ErrStalled)
	close(release)
	eventually(t, "closing went on", func() bool {
		return len(glob(t, dir, "*/paused")) == 1 && bytes.Contains(files(t, dir)["/clock"], []byte(`"clean":true`))
	})
}

func TestStartOnAnUnreadableDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := filepath.Join(t.TempDir(), "recordings")
		s := open(t, dir, record.Options{})
		newPort(s, "a").print("old ")
		must(t, newPort(s, "b").Pause(true))
		time.Sleep(time.Hour)
		must(t, s.Close())
		must(t, os.Rename(dir, dir+".away"))
		must(t, os.WriteFile(dir, nil, 0o600))

		s = open(t, dir, record.Options{})
		same(t, "the reason", errors.Is(s.Err(), syscall.ENOTDIR), true)
		a, b := newPort(s, "a"), newPort(s, "b")
		a.print("new")
		b.print("secret")
		must(t, os.Remove(dir))
		must(t, os.Rename(dir+".away", dir))
		settle()
		must(t, s.Err())
		same(t, "history", a.all(t), "old new")
		same(t, "a paused port", b.all(t), "")
	})
}
