package test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"consoled/test/rig"
)

func routerText(random *rand.Rand, size int) string {
	var text strings.Builder
	for text.Len() < size {
		fmt.Fprintf(&text, "B    10.%d.%d.0/24 [20/%d] via 192.0.2.%d, %dw%dd, Vlan%d\r\n",
			random.IntN(256), random.IntN(256), random.IntN(900), random.IntN(256), random.IntN(50), random.IntN(7), random.IntN(4000))
	}
	return text.String()
}

// BenchmarkMenuBusyRack has 48 ports print at 115200 baud. Its CPU and heap are the whole process's,
// devices and client included, so a screen costs what it adds to "none".
func BenchmarkMenuBusyRack(b *testing.B) {
	const span, tick, baud = 10 * time.Second, 20 * time.Millisecond, 115200
	for _, c := range []struct{ name, keys string }{{"none", "q"}, {"menu", ""}, {"log", "l"}, {"workspace", "o\x14o"}} {
		b.Run(c.name, func(b *testing.B) {
			var names []string
			for i := range 48 {
				names = append(names, fmt.Sprint("sw", i))
			}
			r, random := rig.Start(b, rig.Options{Wires: names}), rand.New(rand.NewPCG(1, 2))
			text, step := routerText(random, 2*baud*int(span.Seconds())/10), baud/10/int(time.Second/tick)
			s := openMenu(b, r, "ann")
			s.Send(c.keys)
			cpu := func() time.Duration {
				var usage syscall.Rusage
				rig.Check(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
				return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
			}
			sent, used, began := s.settle(), cpu(), time.Now()
			for ticks := time.Tick(tick); time.Since(began) < span; <-ticks {
				for _, name := range names {
					r.Wire(name).Print(text[:step])
				}
				text = text[step:]
			}
			b.ReportMetric(100*(cpu()-used).Seconds()/time.Since(began).Seconds(), "%cpu")
			b.ReportMetric(float64(len(s.String())-sent)/time.Since(began).Seconds(), "B/s")
			var memory runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&memory)
			b.ReportMetric(float64(memory.HeapAlloc)/(1<<20), "heap-MiB")
		})
	}
}

// BenchmarkMenuLog times the log viewer from a key to its picture.
func BenchmarkMenuLog(b *testing.B) {
	for _, megabytes := range []int{1, 1024} {
		b.Run(fmt.Sprint(megabytes, "MiB"), func(b *testing.B) {
			r, random := rig.Start(b, rig.Options{Wires: []string{"a"}, Config: "[recording]\nmax_size = '2G'"}), rand.New(rand.NewPCG(1, 2))
			printed(r, "a", "the first line"+menuLinkDown)
			for range megabytes {
				printed(r, "a", routerText(random, 1<<20))
			}
			printed(r, "a", "the last line\r\n")
			s := openMenu(b, r, "ann")
			for _, step := range [][3]string{
				{"open", "l", "the last line"}, {"start", "g", "the first line"}, {"end", "G", "the last line"},
				{"event", "[", "UPDOWN"}, {"end", "G", "the last line"}, {"search", "/first line\r", "the first line"},
			} {
				began := time.Now()
				s.press(step[1], step[2])
				b.ReportMetric(float64(time.Since(began).Milliseconds()), step[0]+"-ms")
			}
		})
	}
}
