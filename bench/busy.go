package main

import (
	"errors"
	"fmt"
	"io"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	busyPorts = 48
	busyBaud  = 115200
)

// onRack runs measure on each contender in turn, on the same n devices.
func (b *bench) onRack(n, baud int, contenders []contender, measure func(*server, rack) error) error {
	devices, err := newRack(n)
	if err != nil {
		return err
	}
	defer devices.close()
	for _, c := range contenders {
		err = errors.Join(err, b.serve(c, devices, baud, func(s *server) error { return measure(s, devices) }))
	}
	return err
}

func (s *server) joinAll(devices rack, terminal bool, expected int) (watchers []*watcher, err error) {
	for port, d := range devices {
		w, err := s.join(d, port, terminal, expected)
		if err != nil {
			return nil, fmt.Errorf("port %d: %w", port, err)
		}
		watchers = append(watchers, w)
	}
	return watchers, nil
}

func expectAll(watchers []*watcher, texts [][]byte) (err error) {
	for i, text := range texts {
		if err := watchers[i].expect(text, 5*time.Second); err != nil {
			return fmt.Errorf("port %d: %w", i, err)
		}
	}
	return nil
}

// busyRack is 48 ports that stream, each with a watcher, while someone types on another.
func busyRack(b *bench, r *results) error {
	texts := texts(busyPorts, busyBaud, b.window)
	everyone := []contender{consoled(), conserver(), ser2net(), sshdConserver(), sshdTio()}
	return b.onRack(busyPorts+1, busyBaud, everyone, func(s *server, devices rack) error {
		watchers, err := s.joinAll(devices, true, len(texts[0]))
		if err != nil {
			return err
		}
		var load errgroup.Group
		cpu, writes := perSecond(s.cpuSeconds), perSecond(s.diskWrites)
		load.Go(func() error { return devices[:busyPorts].stream(texts, busyBaud, packet) })
		echoes, err := watchers[busyPorts].typeFor(b.window)
		if err := errors.Join(err, load.Wait()); err != nil {
			return err
		}
		used, written := cpu(), writes()
		if err := expectAll(watchers, texts); err != nil {
			return err
		}
		r.add("CPU, % of a core", s.name, 100*used)
		r.add("memory, MiB", s.name, s.memoryMiB())
		r.add("of that, not backed by files", s.name, s.sum("smaps_rollup", "Pss_Anon")/1024)
		r.add("echo median, µs", s.name, quantile(echoes, 0.5))
		r.add("echo p99, µs", s.name, quantile(echoes, 0.99))
		r.add("written to disk, MiB an hour", s.name, written*3600/(1<<20))
		s.close()
		r.add("disk per byte of output", s.name, sizeOf(s.recordings)/float64(busyPorts*len(texts[0])))
		return nil
	})
}

// unwatchedRack is the same with nobody attached. Only these two record then.
func unwatchedRack(b *bench, r *results) error {
	texts := texts(busyPorts, busyBaud, b.window)
	return b.onRack(busyPorts+1, busyBaud, []contender{consoled(), conserver()}, func(s *server, devices rack) error {
		if _, err := s.joinAll(devices, true, 0); err != nil { // every port is open now
			return err
		}
		s.hangUp()
		cpu := perSecond(s.cpuSeconds)
		if err := devices[:busyPorts].stream(texts, busyBaud, packet); err != nil {
			return err
		}
		r.add("CPU, % of a core", s.name, 100*cpu())
		r.add("memory, MiB", s.name, s.memoryMiB())
		return s.expectRecorded(texts)
	})
}

// quietRack is 49 ports with nothing to say.
func quietRack(b *bench, r *results) error {
	return b.onRack(busyPorts+1, busyBaud, []contender{consoled(), sshdTio(), sshdConserver(), conserver()}, func(s *server, devices rack) error {
		typist, err := s.join(devices[busyPorts], busyPorts, true, 0)
		if err != nil {
			return err
		}
		echoes, err := typist.typeFor(b.window / 2)
		if err != nil {
			return err
		}
		r.add("echo median, µs", s.name, quantile(echoes, 0.5))
		var connects []float64
		for range 9 {
			s.hangUp()
			time.Sleep(200 * time.Millisecond) // for the port to be let go of
			took, err := s.firstEcho(busyPorts)
			if err != nil {
				return err
			}
			connects = append(connects, took.Seconds()*1000)
		}
		r.add("connect to first echo, ms", s.name, quantile(connects, 0.5))

		s.hangUp()
		time.Sleep(b.window / 2) // for the last writes to be synced
		wakeUps, writes := perSecond(s.wakeUps), perSecond(s.diskWrites)
		time.Sleep(b.window / 2)
		r.add("idle wake-ups a second", s.name, wakeUps())
		r.add("idle bytes written a second", s.name, writes())
		return nil
	})
}

// firstEcho connects and presses a key until one comes back, since some servers drop early ones.
func (s *server) firstEcho(port int) (time.Duration, error) {
	began := time.Now()
	client, err := s.attach(port, true)
	if err != nil {
		return 0, err
	}
	for w := watch(client, 0); time.Since(began) < patience; {
		if _, err := io.WriteString(w, "@"); err != nil {
			return 0, err
		}
		if w.expect([]byte("@"), time.Millisecond) == nil {
			return time.Since(began), nil
		}
	}
	return 0, errLost
}

// flood is one port as fast as the server takes it, alone and beside a client that has stopped
// reading; and then eight ports at 3 Mbaud.
func flood(b *bench, r *results) error {
	text := routerText(1, 64<<20)
	err := b.onRack(2, busyBaud, []contender{consoled(), sshdConserver(), conserver(), ser2net()}, func(s *server, devices rack) error {
		w, err := s.join(devices[0], 0, false, len(text))
		if err != nil {
			return err
		}
		pour := func() error {
			go devices[0].Write(text) //nolint:errcheck // a failure shows as lost output
			return w.expect(text, 3*time.Second)
		}
		began := time.Now()
		if err := pour(); err != nil {
			return err
		}
		r.add("one port flat out, MB/s", s.name, float64(len(text))/1e6/time.Since(began).Seconds())

		if _, err := s.attach(0, false); err != nil {
			return err
		}
		share := 1.0
		if pour() != nil {
			share = float64(w.received()) / float64(len(text))
		}
		r.add("a watcher's share beside a stalled client, %", s.name, 100*share)
		r.add("memory then, MiB", s.name, s.memoryMiB())
		s.hangUp()
		return nil
	})

	const fastPorts, fastBaud = 8, 3_000_000
	texts := texts(fastPorts, fastBaud, b.window/2)
	return errors.Join(err, b.onRack(fastPorts+1, fastBaud, []contender{consoled()}, func(s *server, devices rack) error {
		watchers, err := s.joinAll(devices[:fastPorts], false, len(texts[0]))
		if err != nil {
			return err
		}
		cpu := perSecond(s.cpuSeconds)
		if err := devices[:fastPorts].stream(texts, fastBaud, 510); err != nil { // a high-speed adapter's packet
			return err
		}
		r.add("8 ports at 3 Mbaud with nothing lost, CPU %", s.name, 100*cpu())
		return errors.Join(expectAll(watchers, texts), s.expectRecorded(texts))
	}))
}
