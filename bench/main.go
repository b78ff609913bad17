// Command bench measures consoled beside its peers, on the same pseudo-terminals and in one run.
// Each figure is the median of several rounds, and a round that loses output does not count.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"consoled/gateway/command"
)

// A bench is one run's settings.
type bench struct {
	binary  string
	dir     string // scratch space
	rounds  int
	window  time.Duration // of each steady measurement
	peers   *regexp.Regexp
	history int // MB in the large archive
}

// A section measures some figures once.
type section struct {
	name string
	run  func(*bench, *results) error
}

func sections() []section {
	return append([]section{{"busy", busyRack}, {"unwatched", unwatchedRack}, {"quiet", quietRack}, {"flood", flood}}, waitSections()...)
}

func main() {
	var b bench
	flag.StringVar(&b.binary, "consoled", "build/consoled", "the program to measure")
	flag.IntVar(&b.rounds, "rounds", 3, "rounds of each measurement")
	flag.DurationVar(&b.window, "window", 10*time.Second, "how long a steady load is measured")
	flag.IntVar(&b.history, "history", 1000, "MB of history to search and browse, with 100 events for each")
	only := flag.String("only", "", "regular expression for the sections to run")
	peers := flag.String("servers", "", "regular expression for the servers to run")
	flag.Parse()
	log.SetFlags(0)
	runtime.GOMAXPROCS(8) // else our own devices, in their system calls, hold up our clients for 10 ms
	b.peers = regexp.MustCompile(*peers)
	if err := b.run(regexp.MustCompile(*only)); err != nil {
		log.Fatal("bench: ", err)
	}
}

func (b *bench) run(only *regexp.Regexp) (err error) {
	if b.binary, err = filepath.Abs(b.binary); err != nil {
		return err
	}
	if b.dir, err = os.MkdirTemp("", "consoled-bench-"); err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	for _, s := range sections() {
		if !only.MatchString(s.name) {
			continue
		}
		var r results
		var failed error
		for round := 0; round < b.rounds && failed == nil; round++ {
			failed = s.run(b, &r)
		}
		if fmt.Printf("== %s\n%s\n", s.name, r); failed != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", s.name, failed))
		}
	}
	return err
}

// A figure is every round's value of one measure for one contender.
type figure struct {
	measure, who string
	values       []float64
}

// results are figures in the order of their first round. The first of a measure is ours.
type results []figure

func (r *results) add(measure, who string, value float64) {
	i := slices.IndexFunc(*r, func(f figure) bool { return f.measure == measure && f.who == who })
	if i < 0 {
		i, *r = len(*r), append(*r, figure{measure: measure, who: who})
	}
	(*r)[i].values = append((*r)[i].values, value)
}

func (r results) String() string {
	var rows [][]string
	for i, ours := range r {
		if slices.ContainsFunc(r[:i], func(f figure) bool { return f.measure == ours.measure }) {
			continue
		}
		rows = append(rows, []string{ours.measure, ours.who, number(quantile(ours.values, 0.5))})
		for _, f := range r[i+1:] {
			if median := quantile(f.values, 0.5); f.measure == ours.measure {
				rows = append(rows, []string{"", f.who, number(median), "ours / this = " + number(quantile(ours.values, 0.5)/median)})
			}
		}
	}
	return command.Columns(rows...)
}

func number(v float64) string {
	if v >= 100 {
		return fmt.Sprintf("%.0f", v)
	}
	return strings.ReplaceAll(fmt.Sprintf("%.3g", v), "NaN", "-")
}

func quantile(values []float64, q float64) float64 {
	return slices.Sorted(slices.Values(values))[int(q*float64(len(values)))]
}

// patience bounds every wait.
const patience = time.Minute

// await polls until try succeeds, and else returns its last error.
func await(try func() error) error {
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		if err := try(); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}
