package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/crypto/ssh"

	"consoled/internal/event"
	"consoled/internal/store"
	"consoled/ports/record"
)

const (
	archiveDays = 25
	tickOfText  = 460 // what a port at 115200 baud says between two reads
	rareLine    = "%SYS-2-MALLOCFAIL: Memory allocation of 65536 bytes failed\r\n"
)

// An archive is the state directory of a rack with a past, and the same text in a gzip file.
type archive struct {
	name, state, gzipped string
	size                 int
}

// archives are a large archive and a small one, made once for all rounds.
type archives []archive

// each runs measure on a consoled that has each archive behind it.
func (all *archives) each(b *bench, measure func(archive, *server, rack) error) (err error) {
	if *all == nil {
		for _, size := range []int{b.history, 1} {
			a := archive{name: fmt.Sprint(size, " MB"), state: filepath.Join(b.dir, fmt.Sprint("past", size)), size: size * 1e6}
			a.gzipped = a.state + ".gz"
			if err := errors.Join(os.Mkdir(a.state, 0o700), a.serve(b, a.fill)); err != nil {
				return err
			}
			*all = append(*all, a)
		}
	}
	for _, a := range *all {
		err = errors.Join(err, a.serve(b, func(s *server, devices rack) error { return measure(a, s, devices) }))
	}
	return err
}

func (a archive) serve(b *bench, use func(*server, rack) error) error {
	c := prepared(consoled(), func(s *server) error {
		state := filepath.Dir(s.recordings)
		return errors.Join(os.RemoveAll(state), os.Symlink(a.state, state))
	})
	return b.onRack(busyPorts, busyBaud, []contender{c}, func(s *server, devices rack) error {
		if err := s.ready(); err != nil {
			return err
		}
		return use(s, devices)
	})
}

// fill stops a new server, and gives its ports a past.
func (a archive) fill(s *server, _ rack) error {
	s.close()
	db, err := store.Open(store.Options{Dir: a.state, Log: slog.Default()})
	if err != nil {
		return err
	}
	defer db.Close()
	ids := slices.Sorted(maps.Keys(store.TableOf[any](db, "ports").All()))
	file, err := os.Create(a.gzipped)
	if err != nil {
		return err
	}
	plain := gzip.NewWriter(file)
	err = os.RemoveAll(s.recordings) // or the past would come after the present
	for day := range archiveDays {
		err = errors.Join(err, a.recordDay(s.recordings, day, ids, plain))
	}
	return errors.Join(err, plain.Close(), file.Close(), a.storeEvents(db, ids))
}

// recordDay records one run of the past, in which one port says the rare line.
func (a archive) recordDay(dir string, day int, ids []string, plain io.Writer) error {
	recorder, err := record.Open(dir, record.Options{
		MaxBacklog: 1 << 30, StallAfter: patience, Now: func() time.Time { return time.Now().AddDate(0, 0, day-archiveDays) },
	})
	if err != nil {
		return err
	}
	for port, id := range ids {
		text := routerText(uint64(day*len(ids)+port), a.size/archiveDays/len(ids))
		if text = text[:bytes.LastIndexByte(text, '\n')+1]; port == day {
			text = append(text, rareLine...)
		}
		for log, at := recorder.Log(id), 0; at < len(text); at += tickOfText {
			log.Append(int64(at), text[at:min(len(text), at+tickOfText)])
		}
		if _, err := plain.Write(text); err != nil {
			return errors.Join(err, recorder.Close())
		}
	}
	return recorder.Close()
}

// storeEvents stores an event for every 10 kB of text. The first of them is the only crash.
func (a archive) storeEvents(db *store.Store, ids []string) (err error) {
	n, kind := a.size/10_000, event.Crash
	for i := range n {
		at := time.Now().Add(-time.Hour - archiveDays*24*time.Hour/time.Duration(n)*time.Duration(n-i))
		subject := fmt.Sprint("GigabitEthernet0/", i%23)
		db.Queue("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, 1)", at.UnixMicro(), ids[i%len(ids)], at.UnixMilli(), kind, subject,
			"%LINK-3-UPDOWN: Interface "+subject+", changed state to down", subject+" went down")
		if kind = event.LinkDown; i%(store.MaxQueued/2) == 0 {
			err = errors.Join(err, db.Flush(context.Background()))
		}
	}
	return errors.Join(err, db.Flush(context.Background()))
}

// search looks through every port's past, and must find as many lines as zgrep does.
func (all *archives) search(b *bench, r *results) error {
	return all.each(b, func(a archive, s *server, _ rack) error {
		for _, query := range [][2]string{
			{"a rare word", "MALLOCFAIL"},
			{"a regex", `(Gigabit|Fast)Ethernet1/2[0-3], changed|[0-9]{7} packets input, [0-9]{7} bytes`},
		} {
			zgrep := exec.Command("zgrep", "-E", query[1], a.gzipped)
			zgrep.Env = append(zgrep.Environ(), "LC_ALL=C") // its fastest
			theirs, err := timed(zgrep)
			if err != nil {
				return err
			}
			for _, d := range doors() {
				ours, err := timed(d.command(s, "search", query[1]))
				if err != nil || ours.lines != theirs.lines {
					return errors.Join(err, fmt.Errorf("%d lines match %s, but zgrep finds %d", ours.lines, query[0], theirs.lines))
				}
				what := fmt.Sprintf("%s in %s, %s", query[0], a.name, d.name)
				r.add(what+", ms", s.name, ours.last)
				r.add(what+", ms", "zgrep", theirs.last)
				r.add(what+", ms to the first", s.name, ours.first)
				r.add(what+", ms to the first", "zgrep", theirs.first)
			}
		}
		return a.searchRedacted(s, r)
	})
}

// searchRedacted searches two ports as a viewer, for whom every line is redacted first.
func (a archive) searchRedacted(s *server, r *results) error {
	_ = s.local("user", "remove", "vic").Run() // an earlier round's, with another key
	if _, err := timed(s.local("user", "add", "vic", "role=viewer", "ports=*", "keys="+string(ssh.MarshalAuthorizedKey(s.key.PublicKey())))); err != nil {
		return err
	}
	for _, user := range [][2]string{{"vic", "a viewer"}, {"ann", "an admin"}} {
		cmd := s.remote("search", "--port", "p1,p2", "MALLOCFAIL")
		cmd.Args = slices.Insert(cmd.Args, 1, "-l", user[0]) // ssh keeps the first name that it is given
		run, err := timed(cmd)
		if err != nil {
			return err
		}
		r.add("a rare word in two ports of "+a.name+", SSH, ms", user[1], run.last)
	}
	return nil
}

// browse times what should not depend on how much lies behind it.
func (all *archives) browse(b *bench, r *results) error {
	return all.each(b, func(a archive, s *server, devices rack) error {
		took, err := s.restart()
		if err != nil {
			return err
		}
		r.add("start-up, ms", a.name, took)
		r.add("its CPU, ms", a.name, 1000*s.cpuSeconds())
		r.add("memory then, MiB", a.name, s.memoryMiB())
		w, err := s.join(devices[0], 0, false, 0)
		if err != nil {
			return err
		}
		recent := slices.Concat(routerText(1, 50_000), []byte("\r\n"+rareLine+"the end"))
		go devices[0].Write(recent) //nolint:errcheck // a failure shows as lost output
		if err := w.expect(recent, patience); err != nil {
			return err
		}
		for _, d := range doors() {
			for _, line := range []string{
				"log p0 --since 5m", "log p0 --lines 100", "log * --lines 100", "log p0 --since 5m --cast",
				"events --limit 50", "events --since 5m", "events --port p1 --limit 2", "events --kind crash",
			} {
				if took, err = typical(func() *exec.Cmd { return d.command(s, strings.Fields(line)...) }); err != nil {
					return err
				}
				r.add(fmt.Sprintf("%s, %s, ms", line, d.name), a.name, took)
			}
			s.hangUp()
			if w, took, err = s.menu(d); err != nil {
				return err
			}
			r.add("the menu, "+d.name+", ms", a.name, took)
			began := time.Now()
			if err := w.press("\r", "the end"); err != nil {
				return err
			}
			r.add("from there to a port's replay, "+d.name+", ms", a.name, millisSince(began))
		}
		return nil
	})
}
