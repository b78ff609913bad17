package main

import (
	"bytes"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// screens is what one person's screen costs in a busy rack, beside a plain attachment to a busy port.
func screens(b *bench, r *results) (err error) {
	texts := texts(busyPorts, busyBaud, b.window/2)
	for _, screen := range []struct{ name, keys, shows string }{
		{"the workspace", "o", "switches"}, {"the menu", "", ""}, {"a plain attachment", "\r", "[consoled:"},
	} {
		err = errors.Join(err, b.onRack(busyPorts+1, busyBaud, []contender{consoled()}, func(s *server, devices rack) error {
			if err := s.ready(); err != nil {
				return err
			}
			w, _, err := s.menu(doors()[0])
			if err != nil {
				return err
			}
			if err := w.press(screen.keys, screen.shows); err != nil {
				return err
			}
			cpu, sent := perSecond(s.cpuSeconds), perSecond(func() float64 { return float64(w.received()) })
			if err := devices[:busyPorts].stream(texts, busyBaud, packet); err != nil {
				return err
			}
			r.add("CPU, % of a core", screen.name, 100*cpu())
			r.add("memory, MiB", screen.name, s.memoryMiB())
			r.add("sent, kbit/s", screen.name, sent()*8/1000)
			return nil
		}))
	}
	return err
}

// textTools times the commands that need no daemon, beside a one-rule sed and the program's bare start.
func textTools(b *bench, r *results) error {
	for _, size := range []int{10_000, 20_000_000} {
		text := routerText(1, size)
		took := map[string]float64{}
		for name, cmd := range map[string]*exec.Cmd{
			"redact": exec.Command(b.binary, "redact"), "annotate": exec.Command(b.binary, "annotate"),
			"sed": exec.Command("sed", "-E", `s/(password|secret|community) [^ ]+/\1 X/`),
		} {
			cmd.Stdin = bytes.NewReader(text)
			run, err := timed(cmd)
			if err != nil {
				return err
			}
			took[name] = run.last
		}
		for _, name := range []string{"redact", "annotate"} {
			r.compare(fmt.Sprintf("%s %d kB, ms", name, size/1000), took[name], "sed with one rule", took["sed"])
		}
	}
	bare, err := typical(func() *exec.Cmd { return exec.Command(b.binary, "version") })
	for _, line := range []string{"wr er", strings.Repeat("ls -l /tmp | grep x; ", 150)} {
		took, rateErr := typical(func() *exec.Cmd { return exec.Command(b.binary, "risk", "--", line) })
		err = errors.Join(err, rateErr)
		r.compare(fmt.Sprintf("risk of %d bytes, ms", len(line)), took, "consoled version", bare)
	}
	return err
}

// card is what reaches the disk in an hour: the pages that a server dirties, and its syncs.
// The file system's own journal comes on top.
func card(b *bench, r *results) error {
	const lines, lull = 2, 2500 * time.Millisecond    // longer than any write waits, so each line costs what a lone one does
	texts := texts(busyPorts, busyBaud, b.window*3/2) // about two journals
	return b.onRack(busyPorts+1, busyBaud, []contender{consoled()}, func(s *server, devices rack) error {
		if err := s.ready(); err != nil {
			return err
		}
		var tracer processes
		defer tracer.stop()
		if err := tracer.start(s.dir, "strace", "-f", "-e", "trace=fsync,fdatasync", "-o", "syncs", "-p", fmt.Sprint(s.tree()[0])); err != nil {
			return err
		}
		syncs := func() float64 { return float64(strings.Count(readAll(filepath.Join(s.dir, "syncs")), "sync(")) }
		say := func(format string, lines int) (err error) {
			for port := range lines {
				_, err = fmt.Fprintf(devices[port], format+"\r\n", port)
				time.Sleep(lull)
			}
			return err
		}
		if err := say("%d opens the journal", 1); err != nil || syncs() == 0 {
			return errors.Join(err, errors.New("strace saw no sync"))
		}
		for _, quiet := range [][2]string{
			{"a log line a minute", "%%SEC-6-IPACCESSLOGP: list 10%d permitted tcp 10.0.0.1(1024) -> 10.0.0.2(443), 1 packet"},
			{"an event a minute", "%%LINK-3-UPDOWN: Interface GigabitEthernet0/%d, changed state to down"},
		} {
			written, synced := s.diskWrites(), syncs()
			if err := say(quiet[1], lines); err != nil {
				return err
			}
			r.add(quiet[0]+", MiB an hour", s.name, (s.diskWrites()-written)*60/lines/(1<<20))
			r.add(quiet[0]+", syncs an hour", s.name, (syncs()-synced)*60/lines)
		}
		if err := devices[:busyPorts].stream(texts, 8*busyBaud, 8*packet); err != nil { // every port has a segment now
			return err
		}
		time.Sleep(lull)
		written, synced := perSecond(s.diskWrites), perSecond(syncs)
		if err := devices[:busyPorts].stream(texts, busyBaud, packet); err != nil {
			return err
		}
		r.compare("the busy rack, MiB an hour", written()*3600/(1<<20), "its output", busyPorts*busyBaud/10*3600/float64(1<<20))
		r.add("the busy rack, syncs an hour", s.name, synced()*3600)
		return nil
	})
}

// scale is ten racks beside one, at 9600 baud.
func scale(b *bench, r *results) (err error) {
	const baud = 9600
	for _, n := range []int{10 * busyPorts, busyPorts} {
		who, texts := fmt.Sprint(n, " ports"), texts(n, baud, b.window/2)
		err = errors.Join(err, b.onRack(n+1, baud, []contender{consoled()}, func(s *server, devices rack) error {
			took, err := s.restart()
			if err != nil {
				return err
			}
			r.add("start-up, ms", who, took)
			if _, err := s.join(devices[n-1], n-1, false, 0); err != nil {
				return err
			}
			r.add("memory when quiet, MiB", who, s.memoryMiB())
			cpu := perSecond(s.cpuSeconds)
			if err := devices[:n].stream(texts, baud, packet); err != nil {
				return err
			}
			r.add("CPU when all print, % of a core", who, 100*cpu())
			r.add("memory then, MiB", who, s.memoryMiB())
			for _, d := range doors() {
				for _, line := range []string{"ports", "log * --lines 100", "search LINEPROTO"} {
					if took, err = typical(func() *exec.Cmd { return d.command(s, strings.Fields(line)...) }); err != nil {
						return err
					}
					r.add(fmt.Sprintf("%s, %s, ms", line, d.name), who, took)
				}
				if _, took, err = s.menu(d); err != nil {
					return err
				}
				r.add("the menu, "+d.name+", ms", who, took)
				s.hangUp()
			}
			return nil
		}))
	}
	return err
}
