package rig

import (
	"io"
	"os"
	"sync"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// A Wire is a pseudo-terminal whose device end is the test's. Its Buffer holds what reached the device.
type Wire struct {
	*Buffer
	Path string // a link to the tty
	// Deaf, while locked, keeps the device from reading.
	Deaf sync.Mutex

	device, tty *os.File
}

// NewWire plugs a wire in at path.
func NewWire(t testing.TB, path string) *Wire {
	w := &Wire{Buffer: NewBuffer(t), Path: path}
	w.Plug()
	t.Cleanup(w.Unplug)
	return w
}

// Plug points the link at a new tty.
func (w *Wire) Plug() {
	blocking, tty, err := pty.Open()
	Check(w.t, err)
	defer blocking.Close()
	_, err = term.MakeRaw(int(tty.Fd()))
	Check(w.t, err)
	fd, err := unix.FcntlInt(blocking.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	Check(w.t, err)
	Check(w.t, unix.SetNonblock(fd, true)) // so that closing it ends a read
	device := os.NewFile(uintptr(fd), "wire")
	w.device, w.tty = device, tty
	go io.Copy(hearing{w}, device) //nolint:errcheck // ends with the unplug
	Check(w.t, os.Symlink(tty.Name(), w.Path))
}

type hearing struct{ *Wire }

func (h hearing) Write(p []byte) (int, error) {
	h.Deaf.Lock()
	defer h.Deaf.Unlock()
	return h.Buffer.Write(p)
}

// Unplug removes the link and hangs the tty up.
func (w *Wire) Unplug() {
	os.Remove(w.Path)
	w.device.Close()
	w.tty.Close()
}

// Print has the device send exact bytes.
func (w *Wire) Print(s string) {
	if _, err := w.device.WriteString(s); err != nil {
		w.t.Errorf("the device cannot print: %v", err)
	}
}

// Termios returns the tty's settings.
func (w *Wire) Termios() *unix.Termios {
	termios, err := unix.IoctlGetTermios(int(w.tty.Fd()), unix.TCGETS2)
	Check(w.t, err)
	return termios
}
