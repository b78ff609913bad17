package drive_test

import (
	"context"
	"io"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"consoled/internal/sim"
	"consoled/ports/dialect"
	"consoled/ports/drive"
	"consoled/ports/track"
)

var dialects = sync.OnceValues(func() (*dialect.Set, error) { return dialect.Load("") }) //nolint:gochecknoglobals // loaded once for all tests

// A console is a drive.Console over a pseudo-terminal, or over a function that plays the device.
type console struct {
	output  chan []byte
	keys    func(p []byte) error
	onBreak func()
	sent    strings.Builder
}

func (c *console) Next(ctx context.Context) ([]byte, error) {
	var p []byte
	var open bool
	select {
	case p, open = <-c.output:
	default:
		select {
		case p, open = <-c.output:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	if !open {
		return nil, io.EOF
	}
	return p, nil
}

func (c *console) Send(_ context.Context, p []byte) error {
	c.sent.Write(p)
	return c.keys(p)
}

func (c *console) Break(context.Context) error {
	c.onBreak()
	return nil
}

func (c *console) driver(t testing.TB, opts track.Options) *drive.Driver {
	set, err := dialects()
	if err != nil {
		t.Fatal(err)
	}
	return drive.New(c, track.New(set, opts), set)
}

func over(t testing.TB, tty *os.File) *console {
	t.Cleanup(func() { tty.Close() })
	c := &console{output: make(chan []byte, 1<<16), keys: func(p []byte) error {
		_, err := tty.Write(p)
		return err
	}}
	go func() {
		defer close(c.output)
		for buf := make([]byte, 4096); ; {
			n, err := tty.Read(buf)
			if err != nil {
				return
			}
			c.output <- append([]byte(nil), buf[:n]...)
		}
	}()
	return c
}

// A bench is a Driver at a simulated device.
type bench struct {
	*drive.Driver
	*console
	device *sim.Device
	tty    *os.File
}

func plug(t testing.TB, name string, opts sim.Options) *bench {
	opts.Devices = []string{name}
	rack, err := sim.Start(t.TempDir(), opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(rack.Close)
	b := &bench{device: rack.Device(name)}
	if b.tty, err = os.OpenFile(b.device.Path, os.O_RDWR|unix.O_NOCTTY, 0); err != nil {
		t.Fatal(err)
	}
	b.console = over(t, b.tty)
	b.onBreak = b.device.Break
	b.Driver = b.driver(t, track.Options{})
	return b
}

// loggedIn returns a bench whose device waits at its first command prompt.
func loggedIn(t testing.TB, name string, opts sim.Options) *bench {
	b := plug(t, name, opts)
	b.device.Greet()
	if name == "edge1" || name == "fw1" {
		_, _ = b.tty.WriteString("demo\rdemo\r")
	}
	awaitState(t, b.Driver, dialect.Exec)
	return b
}

func awaitState(t testing.TB, d *drive.Driver, want dialect.State) {
	t.Helper()
	for giveUp := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
		status, _ := d.Ready()
		if status.State == want && status.Typed == "" {
			return
		}
		if time.Now().After(giveUp) {
			t.Fatalf("the device is at %+v, want %s", status, want)
		}
	}
}

// scripted returns a Driver at a device that has printed prompt, and that answers each
// thing sent with the next of answers, cut into reads at each "|".
func scripted(t *testing.T, prompt string, answers ...string) (*drive.Driver, *console) {
	c := &console{output: make(chan []byte, 1<<10)}
	c.output <- []byte(prompt)
	c.keys = func([]byte) error {
		if len(answers) > 0 {
			for chunk := range strings.SplitSeq(answers[0], "|") {
				c.output <- []byte(chunk)
			}
			answers = answers[1:]
		}
		return nil
	}
	d := c.driver(t, track.Options{})
	d.Patience = time.Second // every answer is waiting before it is read
	return d, c
}

func run(t testing.TB, d *drive.Driver, line string) string {
	t.Helper()
	var out strings.Builder
	if err := d.Exec(t.Context(), line, &out); err != nil {
		t.Fatalf("%s: %v, after %q", line, err, out.String())
	}
	return out.String()
}
