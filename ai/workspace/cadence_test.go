package workspace

import (
	"testing"
	"time"
)

func TestWhenOutputIsDue(t *testing.T) {
	const s = time.Second
	for name, c := range map[string]struct {
		asked  time.Duration
		output []time.Duration
		due    time.Duration
	}{
		"after quiet":           {-time.Hour, []time.Duration{0, s}, 3 * s},
		"during endless output": {-time.Hour, []time.Duration{0, s, 2 * s, 3 * s, 4 * s}, 5 * s},
		"soon after a request":  {0, []time.Duration{s}, 10 * s},
	} {
		var cadence cadence
		start := time.Now()
		cadence.asked(nil, start.Add(c.asked))
		for i, at := range c.output {
			cadence.saw(uint64(i+1), start.Add(at))
			cadence.saw(uint64(i+1), start.Add(at+s/2)) // a look that finds nothing new
		}
		if due := cadence.wait(start); due != c.due {
			t.Errorf("%s: due after %s, want %s", name, due, c.due)
		}
	}
}
