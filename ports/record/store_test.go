package record_test

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"consoled/ports/record"
)

const day = 24 * time.Hour

// settle lets the store of a synctest bubble finish all that it has to do.
func settle() {
	time.Sleep(2 * time.Second)
	synctest.Wait()
}

func TestExactBytesFromEveryPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := filepath.Join(t.TempDir(), "recordings")
		s := open(t, dir, record.Options{})
		p := newPort(s, "../a port/\x00")
		noise := make([]byte, 300<<10)
		_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
		p.Describe("core1 on usb-FTDI")
		p.print(string(noise))
		p.Mark(record.MarkBreak, "ann sent BREAK")
		p.print("rommon 1 >")
		want, heard := string(noise)+"<break>rommon 1 >", time.Now()

		same(t, "from memory", p.all(t), want)
		settle()
		same(t, "from the journal", p.all(t), want)
		must(t, s.Close())
		same(t, "journals left", len(glob(t, dir, "*.journal")), 0)

		s = open(t, dir, record.Options{})
		p = newPort(s, p.name)
		same(t, "from segments", p.all(t), want)
		same(t, "last output", p.LastOutput().Equal(heard), true)
		same(t, "label", onDisk(t, dir, "core1 on usb-FTDI"), true)
		info, err := os.Stat(glob(t, dir, "*/*.segment")[0])
		must(t, err)
		same(t, "size", s.Size(), info.Size())
		must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, _ error) error {
			same(t, path, info.Mode().Perm(), map[bool]fs.FileMode{true: 0o700, false: 0o600}[info.IsDir()])
			return nil
		}))
	})
}

func TestOneWriteATickOneSyncASecondAndNothingWhenIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var d disk
		s := open(t, t.TempDir(), record.Options{Fault: d.check, Retention: record.Retention{Keep: 30 * day}})
		var ports []*port
		for i := range 48 {
			ports = append(ports, newPort(s, fmt.Sprint(i)))
		}
		ports[0].print("make the journal")
		settle()
		d.took()
		for range 25 {
			for _, p := range ports {
				p.print(numbered(0, 20))
			}
			time.Sleep(20 * time.Millisecond)
			synctest.Wait()
			same(t, "a tick", d.took(), "write .journal")
			time.Sleep(20 * time.Millisecond)
		}
		time.Sleep(29 * day)
		same(t, "the next month", d.took(), "sync .journal")
	})
}

func TestNewerFormatIsRefusedUntouched(t *testing.T) {
	before := map[string][]byte{"/format": []byte("2\n"), "/0000000000000001.journal": []byte("from the future")}
	dir := restore(t, before)
	_, err := record.Open(dir, record.Options{})
	same(t, "refused", errors.Is(err, record.ErrNewerFormat), true)
	same(t, "untouched", reflect.DeepEqual(files(t, dir), before), true)
}

func TestPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		s := open(t, dir, record.Options{})
		p := newPort(s, "a")
		p.print("before ")
		must(t, p.Pause(true))
		p.Mark(record.MarkPause, "ann")
		p.print("secret")
		settle()
		same(t, "secret on disk", onDisk(t, dir, "secret"), false)

		dir = restore(t, files(t, dir))
		s = open(t, dir, record.Options{})
		p = newPort(s, "a")
		same(t, "paused after a crash", p.Paused(), true)
		p.print("secret")
		must(t, p.Pause(false))
		p.print("after")
		must(t, s.Close())
		same(t, "segments", len(glob(t, dir, "*/*.segment")), 2)

		p = newPort(open(t, dir, record.Options{}), "a")
		same(t, "paused after resuming", p.Paused(), false)
		same(t, "history", p.all(t), "before <pause><gap>after")
	})
}

func TestPurge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		s := open(t, dir, small())
		a, b := newPort(s, "a"), newPort(s, "b")
		a.print(numbered(0, 1000))
		settle()
		a.print("secret in the journal")
		b.print("kept")
		settle()
		a.print("secret in memory")
		same(t, "on disk before", onDisk(t, dir, "secret"), true)

		must(t, a.Purge(t.Context()))
		settle()
		same(t, "on disk after", onDisk(t, dir, "secret"), false)
		same(t, "segments", len(glob(t, dir, "*/*.segment")), 1)
		same(t, "purged", a.all(t), "")
		a.print("new")
		must(t, s.Close())

		s = open(t, dir, small())
		same(t, "purged port", newPort(s, "a").all(t), "new")
		same(t, "other port", newPort(s, "b").all(t), "kept")
	})
}

func TestRetentionByAgeOnAQuietBox(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, opts := t.TempDir(), record.Options{Retention: record.Retention{Keep: 30 * day}}
		s := open(t, dir, opts)
		newPort(s, "a").print("folded ")
		time.Sleep(10 * day)
		must(t, s.Close())

		s = open(t, dir, opts)
		p := newPort(s, "a")
		p.print("journaled ")
		time.Sleep(10 * day)
		p.print("last")
		for _, step := range []struct {
			wait time.Duration
			want string
		}{{9 * day, "folded journaled last"}, {2 * day, "journaled last"}, {10 * day, "last"}, {10 * day, ""}} {
			time.Sleep(step.wait)
			same(t, "history", p.all(t), step.want)
		}
		same(t, "size", s.Size(), 0)
		same(t, "on disk", onDisk(t, dir, "last"), false)
	})
}

func TestRetentionBySizeAndFreeSpace(t *testing.T) {
	const limit = 40 << 10
	for name, r := range map[string]record.Retention{"size": {MaxSize: limit}, "floor": {MinFree: 1<<20 - limit}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				opts := small()
				opts.Free = func(dir string) (int64, error) {
					free := int64(1 << 20)
					for _, data := range files(t, dir) {
						free -= int64(len(data))
					}
					return free, nil
				}
				s := open(t, t.TempDir(), opts)
				old, young := newPort(s, "old"), newPort(s, "young")
				for _, p := range []*port{old, young} {
					for i := range 20 {
						p.print(numbered(i*400, i*400+400))
						settle()
					}
				}
				s.SetRetention(r)
				settle()
				if size := s.Size(); size > limit || size < limit*3/4 {
					t.Errorf("%d bytes are kept under a limit of %d", size, limit)
				}
				same(t, "the older port", old.all(t), "")
				got := young.all(t)
				same(t, "the newest is kept", got != "" && strings.HasSuffix(numbered(0, 8000), got), true)
			})
		})
	}
}

func TestClockSteps(t *testing.T) {
	for _, step := range []time.Duration{365 * day, -365 * day} {
		synctest.Test(t, func(t *testing.T) {
			var w wall
			dir, opts := t.TempDir(), small()
			opts.Now, opts.Retention.Keep = w.now, 30*day
			s := open(t, dir, opts)
			p := newPort(s, "a")
			p.print(numbered(0, 500))
			first := w.now()
			time.Sleep(time.Hour)

			w.step(step)
			p.print(numbered(500, 1000))
			settle()
			same(t, "after a step", p.all(t), numbered(0, 1000))
			same(t, "the last minutes", p.raw(t, record.Range{Since: w.now().Add(-5 * time.Minute)}), numbered(500, 1000))

			crashed := restore(t, files(t, dir))
			w.step(step)
			p = newPort(open(t, crashed, opts), "a")
			p.print("next run")
			settle()
			same(t, "after a step between runs", p.all(t), numbered(0, 1000)+"<gap>next run")
			want := "<gap>next run"
			if step < 0 { // how long the box was down cannot be known
				want = numbered(500, 1000) + want
			}
			same(t, "the last minutes of the next run", p.raw(t, record.Range{Since: w.now().Add(-5 * time.Minute)}), want)
			records := collect(t, p.Records(t.Context(), record.Range{}))
			same(t, "the corrected time", records[0].Time.Equal(first.Add(step)), true)
			same(t, "doubt in the first run", records[0].Doubtful, false)
			same(t, "doubt in the second", records[len(records)-1].Doubtful, step < 0)

			w.step(-step)
			records = collect(t, p.Records(t.Context(), record.Range{}))
			same(t, "doubt once the clock is set", records[len(records)-1].Doubtful, false)
		})
	}
}
