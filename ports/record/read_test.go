package record_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"consoled/ports/record"
	"consoled/ports/text"
)

func TestLinesAreOneTimeline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := open(t, t.TempDir(), record.Options{})
		a, b := newPort(s, "a"), newPort(s, "b")
		start := time.Now()
		for _, step := range []func(){
			func() { a.print("\x1b[1mone\x1b[m\r\n%LINK-3-UPDOWN") }, // ended only by the next line
			func() { b.print("two\r\nedge1> ") },
			func() { a.Mark(record.MarkAttach, "ann\x1b[2J") },
			func() { a.print("\r\ncore1#") },
			func() { a.Mark(record.MarkBreak, "ann") },
			func() { a.print("rel\b\b\bshow\r\ncut") },
			func() { a.Mark(record.MarkUnplug, "") },
			func() { a.print("core1#") },
		} {
			step()
			time.Sleep(time.Minute)
		}
		read := func(r record.Range) string {
			var out []string
			for _, l := range collect(t, record.Lines(t.Context(), sources(a, b), r)) {
				out = append(out, fmt.Sprint(l.Time.Sub(start).Minutes(), " ", l.Port, " ", l.Mark, ":", l.Text))
			}
			return strings.Join(out, "|")
		}
		same(t, "all", read(record.Range{}),
			"0 a :one|0 a :%LINK-3-UPDOWN|1 b :two|1 b :edge1> |2 a attach:ann\ufffd[2J|4 a break:ann|5 a :core1#show|5 a :cut|6 a unplug:|7 a :core1#")
		same(t, "a line that began before the range", read(record.Range{Since: start.Add(5 * time.Minute), Until: start.Add(5 * time.Minute)}),
			"5 a :core1#show|5 a :cut")
		same(t, "the future", read(record.Range{Since: start.Add(day)}), "")
		same(t, "the past", read(record.Range{Until: start.Add(-day)}), "")
	})
}

func TestFromAndTail(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		s := open(t, dir, small())
		newPort(s, "a").print("an earlier run")
		must(t, s.Close())
		p := newPort(open(t, dir, small()), "a")
		for i := range 30 {
			p.print(numbered(i*50, i*50+50))
			p.Mark(record.MarkAttach, "ann")
			settle()
		}
		p.print("in memory")
		want := numbered(0, 1500) + "in memory"
		for _, n := range []int{0, 1, 9, 10, 5000, len(want) - 1, len(want)} {
			var got []byte
			for _, r := range collect(t, p.From(t.Context(), int64(n))) {
				same(t, "offset", r.Offset, int64(n+len(got)))
				got = append(got, r.Data...)
			}
			same(t, "from", string(got), want[n:])
			got, err := p.Tail(t.Context(), n)
			must(t, err)
			same(t, "tail", string(got), want[len(want)-n:])
		}
		got, err := p.Tail(t.Context(), 1<<20)
		must(t, err)
		same(t, "a tail longer than the log", string(got), "an earlier run"+want)
	})
}

func TestFollowersJoinHistoryToLiveOutput(t *testing.T) {
	const total = 6000
	s := open(t, t.TempDir(), record.Options{JournalSize: 8 << 10, SegmentSize: 8 << 10})
	a, b := newPort(s, "a"), newPort(s, "b")
	var followers sync.WaitGroup
	follow := func() {
		var raw []byte
		for r, err := range a.Records(t.Context(), record.Range{Follow: true}) {
			raw = append(raw, r.Data...)
			if err != nil || r.Mark != "" {
				t.Errorf("%v, mark %q", err, r.Mark)
			}
		}
		if string(raw) != numbered(0, total) {
			t.Errorf("a follower got %d bytes of %d", len(raw), len(numbered(0, total)))
		}
	}
	followLines := func() {
		n := 0
		for l, err := range record.Lines(t.Context(), sources(a, b), record.Range{Follow: true}) {
			if err != nil || l.Port != "ab"[n%2:][:1] || l.Text+"\r\n" != numbered(n/2, n/2+1) {
				t.Errorf("line %d is %+v, %v", n, l, err)
				return
			}
			n++
		}
		if n != 2*total {
			t.Errorf("a follower got %d lines", n)
		}
	}
	for i := range total {
		if i%2000 == 0 {
			followers.Go(follow)
			followers.Go(followLines)
		}
		line := numbered(i, i+1)
		a.print(line[:7])
		a.print(line[7:])
		b.print(line)
		if i%50 == 0 {
			time.Sleep(time.Millisecond) // spreads the output over many journals
		}
	}
	must(t, s.Close())
	followers.Wait()
}

func TestFollowEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPort(open(t, t.TempDir(), record.Options{}), "a")
		time.AfterFunc(time.Minute, func() { p.print("in time") })
		same(t, "at Until", p.raw(t, record.Range{Until: time.Now().Add(time.Hour), Follow: true}), "in time")

		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		var last error
		for _, last = range p.Records(ctx, record.Range{Follow: true}) {
		}
		same(t, "with its context", errors.Is(last, context.DeadlineExceeded), true)
	})
}

func TestSlowReaderHoldsNothingUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		s := open(t, dir, record.Options{})
		p := newPort(s, "a")
		p.print(numbered(0, 20000))
		settle()
		var got []byte
		for r, err := range p.Records(t.Context(), record.Range{}) {
			must(t, err)
			must(t, s.Close()) // folds the journal under the reader
			got = append(got, r.Data...)
		}
		same(t, "across a fold", string(got), numbered(0, 20000))

		p = newPort(open(t, dir, record.Options{}), "a")
		var last record.Record
		for r, err := range p.Records(t.Context(), record.Range{}) {
			must(t, err)
			must(t, p.Purge(t.Context()))
			last = r
		}
		same(t, "across a purge", last.Mark, record.MarkGap)
	})
}

// TestEveryReaderAgrees holds Lines to the cleaner, and Backward and Search to Lines.
func TestEveryReaderAgrees(t *testing.T) {
	t.Parallel()
	must(t, flag.Set("rapid.seed", "1"))
	must(t, flag.Set("rapid.checks", "5"))
	pieces := []string{
		"link", " down", "LINK", "Gi0/1", "10.0.0.1", " ", "\t", "\r\n", "\r\n", "\n", "\n\r", "\r", "li\x1b[31mnk", "lx\bink", "lin\u212a",
		"é", "\xff", "l\x00ink", "\x1b[K", strings.Repeat("filler text\r\n", 20), strings.Repeat("x", 300),
	}
	patterns := []string{
		`link`, `(?i)link down`, `^link$`, `\blink\b.*down`, `\d+\.\d+\.\d+`, `Gi0/\d|é`, `^$`, `k\t`, `[^a-z ]{4}x`, `\x{fffd}l`, `(?s)n.{9}1`,
	}
	dir := t.TempDir()
	rapid.Check(t, func(rt *rapid.T) {
		rapid.SyncTest(rt, func(rt *rapid.T) {
			s, err := record.Open(dir, record.Options{JournalSize: rapid.Int64Range(1<<10, 64<<10).Draw(rt, "journal")})
			must(t, err)
			defer s.Close()
			ports := []*port{newPort(s, "a"), newPort(s, "b")}
			for _, p := range ports {
				must(t, p.Purge(rt.Context()))
			}
			random := seeded(rapid.Uint64().Draw(rt, "seed"))
			var printed [2]strings.Builder
			var times []time.Time
			for range rapid.SampledFrom([]int{3, 40, 400}).Draw(rt, "bursts") {
				i := random.IntN(2)
				var burst []byte
				for range random.IntN(20) {
					burst = append(burst, pieces[random.IntN(len(pieces))]...)
				}
				for part := range slices.Chunk(burst, 1+random.IntN(200)) {
					ports[i].print(string(part))
					printed[i].Write(part)
				}
				if random.IntN(10) == 0 {
					ports[i].Mark(record.MarkAttach, "link down")
				}
				time.Sleep(time.Duration(random.IntN(30)) * time.Millisecond)
				times = append(times, time.Now())
			}

			for i, p := range ports {
				var want []record.Line
				var c text.Cleaner
				c.Feed([]byte(printed[i].String()), func(l []byte) { want = append(want, record.Line{Text: string(l)}) })
				if len(c.Partial()) > 0 {
					want = append(want, record.Line{Text: string(c.Partial())})
				}
				got := collect(t, record.Lines(rt.Context(), sources(p), record.Range{}))
				same(t, "lines", show(slices.DeleteFunc(got, func(l record.Line) bool { return l.Mark != "" })), show(want))
			}
			for _, r := range []record.Range{{}, {Since: times[len(times)/3], Until: times[len(times)*2/3]}} {
				lines := collect(t, record.Lines(rt.Context(), sources(ports...), r))
				batches := collect(t, record.Backward(rt.Context(), ports[0].source(), r))
				slices.Reverse(batches)
				want := slices.DeleteFunc(slices.Clone(lines), func(l record.Line) bool { return l.Port != "a" })
				same(t, "backward", show(slices.Concat(batches...)), show(want))
				for _, pattern := range patterns {
					q := record.Query{Regexp: regexp.MustCompile(pattern), Range: r, Context: random.IntN(8) / 7}
					want := slices.DeleteFunc(slices.Clone(lines), func(l record.Line) bool { return l.Mark != "" || !q.Regexp.MatchString(l.Text) })
					var got []record.Line
					for _, m := range slices.Backward(collect(t, record.Search(rt.Context(), sources(ports...), q))) {
						got = append(got, m.Line)
					}
					same(t, pattern, show(got), show(want))
					same(t, pattern+" times", slices.Equal(got, want), true)
				}
			}
		})
	})
}

// spread prints text in small pieces, so that its lines span frames, blocks and segments.
func spread(p *port, text string) {
	for part := range slices.Chunk([]byte(text), 997) {
		p.print(string(part))
		time.Sleep(40 * time.Millisecond)
	}
}

func TestSearchContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const total = 8000
		p := newPort(open(t, t.TempDir(), record.Options{JournalSize: 16 << 10}), "a")
		spread(p, numbered(0, total))
		matches := collect(t, record.Search(t.Context(), sources(p), record.Query{Regexp: regexp.MustCompile(`^line`), Context: 2}))
		same(t, "matches", len(matches), total)
		for i, m := range matches {
			n := total - 1 - i
			got := show(slices.Concat(m.Before, []record.Line{m.Line}, m.After)) + "|"
			same(t, "context", got, strings.ReplaceAll(numbered(max(n-2, 0), min(n+3, total)), "\r\n", "|"))
		}
		for _, err := range record.Search(t.Context(), sources(p), record.Query{Regexp: regexp.MustCompile(`line`)}) {
			must(t, err)
			break // and leave no goroutine behind
		}
	})
}

func TestSearchSeesOnlyFilteredText(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const keys, keyLines = 80, 100
		p := newPort(open(t, t.TempDir(), record.Options{JournalSize: 16 << 10}), "a")
		for i := range keys {
			spread(p, "BEGIN\r\n"+numbered(i*keyLines, (i+1)*keyLines)+"END\r\n")
		}
		filter := func() func(string) string {
			inKey := false
			return func(line string) string {
				if line == "BEGIN" || line == "END" {
					inKey = line == "BEGIN"
				} else if inKey {
					return "hidden"
				}
				return line
			}
		}
		count := func(pattern string) int {
			q := record.Query{Regexp: regexp.MustCompile(pattern), Context: 3, Filter: filter}
			matches := collect(t, record.Search(t.Context(), sources(p), q))
			for _, m := range matches {
				same(t, "a secret in the context", strings.Contains(show(m.Before)+show(m.After), "line"), false)
			}
			return len(matches)
		}
		same(t, "matches of the secret", count("line"), 0)
		same(t, "matches of its placeholder", count("hidden"), keys*keyLines)
	})
}
