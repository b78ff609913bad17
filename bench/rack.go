package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"sync"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// A device is the far end of a pseudo-terminal.
type device struct {
	*os.File
	tty *os.File
}

type rack []device

// newRack makes n devices. The last echoes what it is sent.
func newRack(n int) (r rack, err error) {
	for range n {
		var d device
		if d.File, d.tty, err = pty.Open(); err == nil {
			r = append(r, d)
			_, err = term.MakeRaw(int(d.tty.Fd()))
		}
		if err != nil {
			r.close()
			return nil, err
		}
	}
	go io.Copy(struct{ io.Writer }{r[n-1]}, struct{ io.Reader }{r[n-1]}) //nolint:errcheck // ends with the rack
	return r, nil
}

func (r rack) close() {
	for _, d := range r {
		d.tty.Close()
		d.Close()
	}
}

// flush drops what the last server left unread.
func (d device) flush() { _ = unix.IoctlSetInt(int(d.tty.Fd()), unix.TCFLSH, unix.TCIFLUSH) } // a pty always takes it

// packet is how many bytes an FTDI adapter passes on at a time.
const packet = 62

// stream prints each device's text at a baud rate, in packets, with the devices out of step.
// It fails where a server is so late that an adapter would have lost bytes.
func (r rack) stream(texts [][]byte, baud, size int) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	step := time.Second * time.Duration(10*size) / time.Duration(baud*len(r))
	began := monotonic()
	for i := 0; i/len(r)*size < len(texts[0]); i++ {
		due := unix.NsecToTimespec(began + int64(i)*int64(step))
		for unix.ClockNanosleep(unix.CLOCK_MONOTONIC, unix.TIMER_ABSTIME, &due, nil) != nil { // a signal cut it short
		}
		text := texts[i%len(r)][i/len(r)*size:]
		if _, err := r[i%len(r)].Write(text[:min(size, len(text))]); err != nil {
			return err
		}
	}
	late := time.Duration(monotonic()-began) - time.Second*time.Duration(10*len(texts[0]))/time.Duration(baud)
	if late > time.Second {
		return fmt.Errorf("the devices were held up for %s", late)
	}
	return nil
}

func monotonic() int64 {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // this clock always exists
	return now.Nano()
}

// texts returns what n devices print in a while at a baud rate.
func texts(n, baud int, d time.Duration) (all [][]byte) {
	for i := range n {
		all = append(all, routerText(uint64(i), int(d.Seconds()*float64(baud)/10)))
	}
	return all
}

// A watcher collects what a client receives.
type watcher struct {
	io.Writer
	mu      sync.Mutex
	got     []byte
	arrived chan struct{}
}

func watch(client io.ReadWriter, expected int) *watcher {
	w := &watcher{Writer: client, got: make([]byte, 0, expected+4096), arrived: make(chan struct{}, 1)}
	go func() {
		for buf := make([]byte, 64<<10); ; {
			n, err := client.Read(buf)
			w.mu.Lock()
			w.got = append(w.got, buf[:n]...)
			w.mu.Unlock()
			select {
			case w.arrived <- struct{}{}:
			default:
			}
			if err != nil {
				return
			}
		}
	}()
	return w
}

var errLost = errors.New("output was lost")

// expect waits for what has arrived to end with want, and then forgets it. It gives up after a silence.
func (w *watcher) expect(want []byte, silence time.Duration) error {
	for {
		w.mu.Lock()
		found := bytes.HasSuffix(w.got, want)
		if found {
			w.got = w.got[:0]
		}
		w.mu.Unlock()
		if found {
			return nil
		}
		select {
		case <-w.arrived:
		case <-time.After(silence):
			return errLost
		}
	}
}

func (w *watcher) received() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.got)
}

// join returns a watcher of a port, once the device's output reaches it.
func (s *server) join(d device, port int, terminal bool, expected int) (*watcher, error) {
	client, err := s.attach(port, terminal)
	if err != nil {
		return nil, err
	}
	w, hello := watch(client, expected), 0
	return w, await(func() error {
		hello++
		greeting := fmt.Appendf(nil, "hello %d\r\n", hello)
		if _, err := d.Write(greeting); err != nil {
			return err
		}
		return w.expect(greeting, 50*time.Millisecond)
	})
}

// keyGap is a fast typist's, and out of step with any round tick.
const keyGap = 67 * time.Millisecond

// typeFor presses a key now and again on the port that echoes, and returns how many µs each echo took.
func (w *watcher) typeFor(d time.Duration) (took []float64, err error) {
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(keyGap) {
		key, began := []byte{'a' + byte(len(took)%26)}, time.Now()
		if _, err := w.Write(key); err != nil {
			return nil, err
		}
		if err := w.expect(key, patience); err != nil {
			return nil, err
		}
		took = append(took, float64(time.Since(began).Nanoseconds())/1000)
	}
	return took, nil
}
