package sim

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/creack/pty"
	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

const (
	bitsPerByte = 10 // 8N1
	packetSize  = 32
	// timerSlack is how much of a late wake-up the next delay makes good, so that short delays add up to the true rate.
	timerSlack = time.Millisecond
	// noise is what text tends to become at the wrong rate.
	noise = "\x80\xf8\x00\xfe\x98\xe6\x1e\x86\xe0\x9e\xff\x06\x78\xc3"
)

// A key is one byte on its way to the device, and when the line will have delivered it.
type key struct {
	b  byte
	at time.Time
}

// A cable is one pseudo-terminal. Holding its far end open spares the near end a hang-up whenever a user closes it.
type cable struct {
	near, far *os.File
	farFD     int
	link      string
	pulled    chan struct{}
	reading   sync.WaitGroup
}

// A uart gives a pseudo-terminal what it lacks: a speed, and noise when the two ends disagree about it.
type uart struct {
	baud     int
	byteTime time.Duration
	opts     Options
	off      <-chan struct{}
	keys     chan key

	sending sync.Mutex // guards busyTo and midLine, and keeps each send whole
	busyTo  time.Time
	midLine bool

	mu       sync.Mutex // guards cable and received
	cable    *cable
	received []byte
}

func newUART(baud int, opts Options, off <-chan struct{}) *uart {
	byteTime := opts.scale(bitsPerByte * time.Second / time.Duration(baud))
	return &uart{baud: baud, byteTime: byteTime, opts: opts, off: off, keys: make(chan key, 4096)}
}

func (u *uart) plug(link string) error {
	u.unplug()
	near, far, err := pty.Open()
	if err != nil {
		return fmt.Errorf("making a pseudo-terminal: %w", err)
	}
	c := &cable{near: near, far: far, farFD: int(far.Fd()), link: link, pulled: make(chan struct{})}
	if err := c.prepare(u.baud); err != nil {
		return errors.Join(err, near.Close(), far.Close())
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.cable = c
	c.reading.Go(func() { u.receive(c) })
	return nil
}

// prepare stops the pseudo-terminal from echoing or translating, and only then publishes it.
func (c *cable) prepare(baud int) error {
	// The pty package leaves its files blocking, and Close would not end a Read.
	if err := unix.SetNonblock(int(c.near.Fd()), true); err != nil {
		return err
	}
	if _, err := term.MakeRaw(c.farFD); err != nil {
		return err
	}
	t, err := unix.IoctlGetTermios(c.farFD, unix.TCGETS2)
	if err != nil {
		return err
	}
	t.Cflag = t.Cflag&^unix.CBAUD | unix.BOTHER
	t.Ispeed, t.Ospeed = uint32(baud), uint32(baud)
	if err := unix.IoctlSetTermios(c.farFD, unix.TCSETS2, t); err != nil {
		return err
	}
	return renameio.Symlink(c.far.Name(), c.link)
}

func (u *uart) unplug() {
	u.mu.Lock()
	c := u.cable
	u.cable = nil
	u.mu.Unlock()
	if c == nil {
		return
	}
	os.Remove(c.link)
	close(c.pulled)
	c.near.Close()
	c.far.Close()
	c.reading.Wait()
}

// line returns the cable, if one is plugged in, and whether its far end is set to the device's rate.
func (u *uart) line() (c *cable, inTune bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.cable == nil {
		return nil, false
	}
	t, err := unix.IoctlGetTermios(u.cable.farFD, unix.TCGETS2)
	return u.cable, err == nil && int(t.Ospeed) == u.baud
}

func (u *uart) receive(c *cable) {
	var at time.Time
	buf := make([]byte, 1024)
	for {
		n, err := c.near.Read(buf)
		if err != nil {
			return
		}
		_, inTune := u.line()
		u.mu.Lock()
		u.received = append(u.received, buf[:n]...)
		u.mu.Unlock()
		if !inTune {
			u.send(string(buf[:n])) // the echo of whatever the device took it for
			continue
		}
		at = later(at, time.Now())
		for _, b := range buf[:n] {
			at = at.Add(u.byteTime)
			select {
			case u.keys <- key{b, at}:
			case <-c.pulled:
				return
			}
		}
	}
}

func (u *uart) send(s string) {
	u.sending.Lock()
	defer u.sending.Unlock()
	u.sendLocked(s)
}

// interject sends a line of its own in the midst of whatever else is going on.
func (u *uart) interject(line string) {
	u.sending.Lock()
	defer u.sending.Unlock()
	if u.midLine {
		line = "\r\n" + line
	}
	u.sendLocked(line + "\r\n")
}

func (u *uart) sendLocked(s string) {
	for packet := range slices.Chunk([]byte(s), packetSize) {
		u.busyTo = later(u.busyTo, time.Now().Add(-timerSlack)).Add(time.Duration(len(packet)) * u.byteTime)
		sleep(u.off, time.Until(u.busyTo))
		c, inTune := u.line()
		if c == nil {
			continue
		}
		if !inTune {
			for i, b := range packet {
				packet[i] = noise[int(b)%len(noise)]
			}
		}
		_, _ = c.near.Write(packet) // fails only when unplugged, and then output is lost
	}
	if s != "" {
		u.midLine = !strings.HasSuffix(s, "\n")
	}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
