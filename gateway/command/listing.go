package command

import (
	"bufio"
	"fmt"
	"io"
	"iter"
	"strings"
	"sync"
	"text/tabwriter"
	"time"

	"consoled/ports/text"
)

// Columns lines rows up, with each cell made safe.
func Columns(rows ...[]string) string {
	var aligned, out strings.Builder
	w := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for _, cell := range row {
			fmt.Fprint(w, text.Safe(cell), "\t")
		}
		fmt.Fprintln(w)
	}
	_ = w.Flush() // a Builder takes everything
	for line := range strings.Lines(aligned.String()) {
		out.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return out.String()
}

// PrintTable prints items as a JSON array, or as columns under the words of header.
func PrintTable[T any](c *Call, items []T, header string, cells func(T) []string) error {
	rows := [][]string{strings.Fields(header)}
	for _, item := range items {
		rows = append(rows, cells(item))
	}
	return c.Print(append([]T{}, items...), Columns(rows...))
}

// PrintEach prints items as they come: as a JSON array, an object a line where they follow live
// output, or the text that plain gives.
func PrintEach[T any](c *Call, items iter.Seq2[T, error], follow bool, plain func(T) string) (err error) {
	out := &batcher{w: bufio.NewWriterSize(c.Stdout, 32<<10)}
	array, separator := c.JSON && !follow, ""
	if array {
		_, _ = io.WriteString(out, "[") // the first failure sticks, until Flush
	}
	for item, failed := range items {
		if err = failed; err == nil && c.JSON {
			_, _ = io.WriteString(out, separator)
			err = encode(out, item)
		} else if err == nil {
			_, err = io.WriteString(out, plain(item))
		}
		if err != nil {
			break
		}
		if array {
			separator = ","
		}
	}
	if array {
		_, _ = io.WriteString(out, "]\n")
	}
	if flushed := out.Flush(); err == nil {
		return flushed
	}
	return err
}

// A batcher makes large writes of small ones, and holds none back for longer than a person notices.
type batcher struct {
	mu  sync.Mutex
	w   *bufio.Writer
	due bool
}

func (b *batcher) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.due {
		b.due = true
		time.AfterFunc(5*time.Millisecond, func() { _ = b.Flush() }) // the next write reports a failure
	}
	return b.w.Write(p)
}

func (b *batcher) Flush() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.due = false
	return b.w.Flush()
}
