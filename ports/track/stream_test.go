package track_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"consoled/internal/event"
	"consoled/ports/dialect"
	"consoled/ports/track"
)

// checkChunks fails unless a stream gives the same result whole and in chunks, with Status asked after each.
func checkChunks(t rapid.TB, set *dialect.Set, stream []byte, size int) {
	whole, cut := track.New(set, track.Options{}), track.New(set, track.Options{})
	want := whole.Feed(stream, noon())
	var got []event.Event
	for chunk := range slices.Chunk(stream, size) {
		got = append(got, cut.Feed(chunk, noon())...)
		cut.Status()
	}
	if !reflect.DeepEqual(got, want) || cut.Status() != whole.Status() {
		t.Fatalf("whole: %v %v\nin chunks: %v %v", whole.Status(), want, cut.Status(), got)
	}
}

func TestChunksDoNotMatter(t *testing.T) {
	set := dialects(t)
	piece := rapid.SampledFrom([]string{
		"\r\n", "\r\n", "\r\n", "\r", "\b", "\x1b[K", "\x1b[", "\xff\x80\xfe\x1e\x98\xe6\xf8\x80", "é", " ",
		"R1#", "R2(config)#", "<a1>", "[a1-aaa]", "ann@pi:~$ ", "# ", "=> ", "pi login: ", "Password: ", " --More-- ",
		"show logging", "reload", "Press RETURN to get started.", "U-Boot 2025.01", "Hit any key to stop autoboot: 3",
		"% Invalid input detected", iosBanner, linkDown, protoDown, linkUp, wrapped,
	})
	rapid.Check(t, func(t *rapid.T) {
		stream := strings.Join(rapid.SliceOfN(piece, 0, 60).Draw(t, "pieces"), "")
		checkChunks(t, set, []byte(stream), rapid.IntRange(1, 40).Draw(t, "size"))
	})
}

func FuzzTracker(f *testing.F) {
	set := dialects(f)
	f.Add([]byte("R1#sh log\r\n"+linkDown+"\xffann@pi:~$ ls\r\n[a-aaa]\r\nlogin: a\r\nPassword: "), uint8(2))
	f.Fuzz(func(t *testing.T, stream []byte, size uint8) {
		checkChunks(t, set, stream, int(size)+1)
		if _, err := track.Annotate(set, bytes.NewReader(stream), ""); err != nil {
			t.Error(err)
		}
	})
}

func TestEndlessInputCostsBoundedMemory(t *testing.T) {
	const megabyte = 1 << 20
	set := dialects(t)
	random := make([]byte, megabyte)
	_, _ = io.ReadFull(rand.NewChaCha8([32]byte{}), random)
	var subjects []byte
	for i := range 10_000 {
		subjects = fmt.Appendf(subjects, "%%LINK-3-UPDOWN: Interface %080d, changed state to up\n", i)
	}
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	set.Rules()
	for name, stream := range map[string][][]byte{
		"a line of 100 MB": slices.Repeat([][]byte{bytes.Repeat([]byte("x"), megabyte)}, 100),
		"random bytes":     {random},
		"many subjects":    {subjects},
	} {
		tracker, before := track.New(set, track.Options{}), heap()
		for _, chunk := range stream {
			tracker.Feed(chunk, noon())
		}
		tracker.Feed([]byte("\n"), noon()) // the last call's events are the caller's
		if grown := heap() - before; grown > megabyte {
			t.Errorf("%s: the heap grew by %d bytes", name, grown)
		}
		runtime.KeepAlive([]any{tracker, stream})
	}
}

const routerText = "GigabitEthernet0/1 is up, line protocol is up (connected)\r\n" +
	"  Hardware is Gigabit Ethernet, address is 0011.2233.4455 (bia 0011.2233.4455)\r\n" +
	"  MTU 1500 bytes, BW 1000000 Kbit/sec, DLY 10 usec,\r\n" +
	"  5 minute input rate 2000 bits/sec, 3 packets/sec\r\n" +
	"     0 input errors, 0 CRC, 0 frame, 0 overrun, 0 ignored\r\n" +
	"O        10.1.4.0/24 [110/20] via 10.0.0.2, 3d04h, GigabitEthernet0/2\r\n" +
	" *>  192.0.2.0/24     203.0.113.1              0             0 65001 i\r\n" +
	"interface Vlan10\r\n ip address 10.1.0.1 255.255.255.0\r\n!\r\n" + syslogText

const syslogText = "*Mar  1 00:10:01.123: %SEC-6-IPACCESSLOGP: list 101 denied tcp 10.0.0.9(4410) -> 10.0.0.1(22), 1 packet\r\n"

const kernelText = "[    2.345678] usb 1-1: new high-speed USB device number 2 using xhci_hcd\r\n"

func TestOrdinaryLinesAllocateNothing(t *testing.T) {
	tracker, output := track.New(dialects(t), track.Options{}), []byte(routerText)
	if n := testing.AllocsPerRun(100, func() { tracker.Feed(output, noon()) }); n > 0 {
		t.Errorf("%v allocations", n)
	}
}

func benchmarkFeed(b *testing.B, stream []byte, size int) {
	tracker, now := track.New(dialects(b), track.Options{}), noon()
	feed(tracker, "R1#\nR1#\n", now)
	b.SetBytes(int64(len(stream)))
	b.ReportAllocs()
	for b.Loop() {
		for chunk := range slices.Chunk(stream, size) {
			tracker.Feed(chunk, now)
		}
	}
}

func BenchmarkFeed(b *testing.B) {
	ordinary := strings.Repeat(routerText, 2)
	b.Run("ordinary", func(b *testing.B) { benchmarkFeed(b, []byte(strings.Repeat(ordinary, 50)), 4096) })
	b.Run("packets", func(b *testing.B) { benchmarkFeed(b, []byte(strings.Repeat(ordinary, 50)), 62) })
	b.Run("some events", func(b *testing.B) { benchmarkFeed(b, []byte(strings.Repeat(ordinary+linkDown, 50)), 4096) })
	b.Run("kernel", func(b *testing.B) { benchmarkFeed(b, []byte(strings.Repeat(kernelText, 500)), 4096) })
	b.Run("syslog", func(b *testing.B) { benchmarkFeed(b, []byte(strings.Repeat(syslogText, 500)), 4096) })
	b.Run("storm", func(b *testing.B) { benchmarkFeed(b, []byte(strings.Repeat(linkDown+linkUp, 50)), 4096) })
	b.Run("key", func(b *testing.B) { benchmarkFeed(b, []byte("a\b"), 1) })
}

func BenchmarkStart(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		feed(track.New(dialects(b), track.Options{}), "R1#show clock\n"+linkDown, noon())
	}
}
