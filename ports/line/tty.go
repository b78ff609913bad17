package line

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"go.bug.st/serial"
	"golang.org/x/sys/unix"

	"consoled/internal/config"
)

const breakLength = 250 * time.Millisecond

// A TTY is a local serial line. Data, flow control and the lock use a non-blocking descriptor of
// our own; go.bug.st/serial, whose Read and Write cannot be interrupted, does mode, BREAK and modem lines.
type TTY struct {
	*reader
	latency string // sysfs file of an FTDI's latency timer

	// mu keeps Close from freeing the library's descriptor during a call on it, and
	// Send from writing during a BREAK, which would swallow the bytes.
	mu      sync.Mutex
	library serial.Port
}

// Open takes the tty at path for this process alone.
func Open(path string, settings config.Line) (*TTY, error) {
	fd, err := unix.Open(path, unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, explain(path, err)
	}
	return Adopt(fd, path, settings)
}

// Adopt is Open for a descriptor that is open already. It takes ownership of fd.
func Adopt(fd int, path string, settings config.Line) (*TTY, error) {
	if err := claim(fd); err != nil {
		unix.Close(fd)
		return nil, explain(path, err)
	}
	reader, err := newReader(fd, path)
	if err != nil {
		return nil, err
	}
	node, _ := filepath.EvalSymlinks(path)
	t := &TTY{reader: reader, latency: filepath.Join("/sys/class/tty", filepath.Base(node), "device/latency_timer")}
	if t.library, err = openLibrary(fd, settings); err != nil {
		reader.Close()
		return nil, explain(path, err)
	}
	if err := t.Configure(settings); err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

// claim locks the tty and stops its echo at once, which would send the device's output back to it.
func claim(fd int) error {
	if err := unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return err
	}
	if err := unix.IoctlSetInt(fd, unix.TIOCNXCL, 0); err != nil { // left by a kill inside openLibrary
		return err
	}
	return changeTermios(fd, func(t *unix.Termios) {
		t.Iflag, t.Oflag, t.Lflag = t.Iflag&(unix.IXON|unix.IXOFF), 0, 0
		t.Cc[unix.VMIN], t.Cc[unix.VTIME] = 1, 0
		t.Cflag &^= unix.HUPCL // closing must not drop DTR
	})
}

func changeTermios(fd int, change func(*unix.Termios)) error {
	termios, err := unix.IoctlGetTermios(fd, unix.TCGETS2)
	if err != nil {
		return err
	}
	change(termios)
	return unix.IoctlSetTermios(fd, unix.TCSETS2, termios)
}

func openLibrary(fd int, settings config.Line) (serial.Port, error) {
	// The library opens without close-on-exec, and a child must never inherit a way to a device.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	port, err := serial.Open(fmt.Sprintf("/proc/self/fd/%d", fd), modeOf(settings))
	if err != nil {
		return nil, err
	}
	unix.CloseOnExec(int(reflect.ValueOf(port).Elem().FieldByName("handle").Int()))
	// Its TIOCEXCL would outlive us in systemd's descriptor store and lock out our own restart.
	if err := unix.IoctlSetInt(fd, unix.TIOCNXCL, 0); err != nil {
		port.Close()
		return nil, err
	}
	return port, nil
}

func modeOf(settings config.Line) *serial.Mode {
	parities := []serial.Parity{serial.NoParity, serial.OddParity, serial.EvenParity, serial.MarkParity, serial.SpaceParity}
	mode := &serial.Mode{
		BaudRate: settings.Baud,
		DataBits: settings.Framing.DataBits,
		Parity:   parities[strings.IndexByte("NOEMS", settings.Framing.Parity)],
	}
	if settings.Framing.StopBits == 2 {
		mode.StopBits = serial.TwoStopBits
	}
	return mode
}

// Configure changes speed, framing and flow control.
func (t *TTY) Configure(settings config.Line) error {
	err := t.call(func(port serial.Port) error { return port.SetMode(modeOf(settings)) })
	if err == nil {
		err = t.Control(func(fd int) error {
			return changeTermios(fd, func(t *unix.Termios) {
				t.Cflag &^= unix.CRTSCTS
				t.Iflag &^= unix.IXON | unix.IXOFF | unix.IXANY
				t.Iflag |= unix.IGNBRK // a BREAK from the device is not a NUL that it sent
				switch settings.Flow {
				case "rtscts":
					t.Cflag |= unix.CRTSCTS
				case "xonxoff":
					t.Iflag |= unix.IXON | unix.IXOFF
				}
			})
		})
	}
	if err != nil {
		return fmt.Errorf("the adapter refuses %s: %w", settings, err)
	}
	t.setBaud(settings.Baud)
	return nil
}

func (t *TTY) call(use func(serial.Port) error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.library == nil {
		return os.ErrClosed
	}
	return use(t.library)
}

// Send implements Line.
func (t *TTY) Send(ctx context.Context, p []byte) (sent int, err error) {
	t.expectReply()
	for sent < len(p) && err == nil {
		t.mu.Lock()
		err = t.Control(func(fd int) error {
			n, err := unix.Write(fd, p[sent:])
			sent += max(n, 0)
			return err
		})
		t.mu.Unlock()
		if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR) {
			err = t.awaitRoom(ctx)
		}
	}
	return sent, err
}

// Break implements Line.
func (t *TTY) Break() error {
	return t.call(func(port serial.Port) error { return port.Break(breakLength) })
}

// SetDTR implements Serial.
func (t *TTY) SetDTR(on bool) error {
	return t.call(func(port serial.Port) error { return port.SetDTR(on) })
}

// SetRTS implements Serial.
func (t *TTY) SetRTS(on bool) error {
	return t.call(func(port serial.Port) error { return port.SetRTS(on) })
}

// Discard implements Serial.
func (t *TTY) Discard() error { return t.call(serial.Port.ResetOutputBuffer) }

// Hurry sets an FTDI's latency timer, which at 1 ms costs 1,000 USB completions a second.
func (t *TTY) Hurry(on bool) {
	file, err := os.OpenFile(t.latency, os.O_WRONLY, 0)
	if err != nil {
		return // not an FTDI
	}
	defer file.Close()
	milliseconds := "16"
	if on {
		milliseconds = "1"
	}
	_, _ = file.WriteString(milliseconds) // at worst, echo is 16 ms late
}

// Health implements Serial.
func (t *TTY) Health() (health Health) {
	// Pseudo-terminals and some adapters refuse these requests, which leaves their part nil.
	_ = t.call(func(port serial.Port) error {
		bits, err := port.GetModemStatusBits()
		if err == nil {
			health.Modem = &Modem{CTS: bits.CTS, DSR: bits.DSR, DCD: bits.DCD, RI: bits.RI}
		}
		return err
	})
	_ = t.Control(func(fd int) error {
		health.Unsent, _ = unix.IoctlGetInt(fd, unix.TIOCOUTQ)
		var counts struct { // struct serial_icounter_struct
			_                                 [6]int32
			frame, overrun, parity, _, buffer int32
			_                                 [9]int32
		}
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.TIOCGICOUNT, uintptr(unsafe.Pointer(&counts))); errno == 0 {
			health.Errors = &Errors{Framing: int(counts.frame), Parity: int(counts.parity), Overrun: int(counts.overrun + counts.buffer)}
		}
		return nil
	})
	return health
}

// Close implements Line.
func (t *TTY) Close() error {
	return errors.Join(t.reader.Close(), t.call(func(port serial.Port) error {
		t.library = nil
		return port.Close()
	}))
}
