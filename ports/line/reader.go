package line

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// tick is how often a streaming port is read. Faster lines halve it until a tick's worth
	// is a quarter of the kernel's 4 KiB buffer.
	tick      = 40 * time.Millisecond
	tickBytes = 1024
	// replyWindow is how long after input a port is read at once. It spans an XMODEM block at 9600 baud.
	replyWindow = 2 * time.Second
)

// A reader reads a tty in as few wake-ups as its users allow. An adapter signals every 62 bytes,
// so the tty stays out of Go's poller and sits in an epoll set of its own. A quiet port arms the
// set. A streaming port disarms it and sleeps to the next multiple of the tick, so the whole rack
// wakes together.
type reader struct {
	mu  sync.RWMutex // held to read while fd or set is in use
	fd  int          // -1 once closed
	set int

	arming sync.Mutex
	armed  bool

	epoll  *os.File
	poller syscall.RawConn
	period atomic.Int64 // this line's tick
	eager  atomic.Int64 // until when a reply is expected, as the time since origin
	origin time.Time    // CLOCK_MONOTONIC's zero, which puts every reader's ticks in step

	// Only Read uses these.
	streaming bool
	listening bool          // the set has been armed since before the last read
	window    time.Duration // the tick in which the last output came
	volume    int           // bytes read in that tick
	flooding  bool          // the tick before it was too full to sleep through
}

// newReader takes ownership of fd.
func newReader(fd int, name string) (*reader, error) {
	set, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		unix.Close(fd)
		return nil, err
	}
	var now unix.Timespec
	err = errors.Join(
		unix.SetNonblock(fd, true),
		unix.SetNonblock(set, true),
		unix.EpollCtl(set, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{}),
		unix.ClockGettime(unix.CLOCK_MONOTONIC, &now))
	r := &reader{fd: fd, set: set, origin: time.Now().Add(-time.Duration(now.Nano())), epoll: os.NewFile(uintptr(set), name)}
	r.period.Store(int64(tick))
	if err == nil {
		r.poller, err = r.epoll.SyscallConn()
	}
	if err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// Control calls use with the tty's descriptor, which stays open until use returns.
func (r *reader) Control(use func(fd int) error) error {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if r.fd < 0 {
		return os.ErrClosed
	}
	return use(r.fd)
}

func (r *reader) setBaud(baud int) {
	period := tick
	for period.Seconds()*float64(baud)/10 > tickBytes {
		period /= 2
	}
	r.period.Store(int64(period))
}

func (r *reader) expectReply() {
	r.eager.Store(int64(time.Since(r.origin) + replyWindow))
	_ = r.arm(true) // a failure leaves it to the tick
}

func (r *reader) arm(on bool) error {
	r.arming.Lock()
	defer r.arming.Unlock()
	if r.armed == on {
		return nil
	}
	var interest unix.EpollEvent
	if r.armed = on; on {
		interest.Events = unix.EPOLLIN
	}
	return r.Control(func(fd int) error { return unix.EpollCtl(r.set, unix.EPOLL_CTL_MOD, fd, &interest) })
}

// Read implements Line.
func (r *reader) Read(p []byte) (n int, err error) {
	period := time.Duration(r.period.Load())
	if r.streaming && !r.awaitsReply() {
		r.nap(r.window + period)
	}
	if pollErr := r.poller.Read(func(uintptr) bool {
		if n, err = r.readNow(p); !errors.Is(err, unix.EAGAIN) {
			return true
		}
		if r.streaming = false; r.listening {
			return false
		}
		// Arming wakes nobody for output that came just before it, if the tty is still on the set's ready list.
		r.listening = true
		if err = r.arm(true); err == nil {
			n, err = r.readNow(p)
		}
		return !errors.Is(err, unix.EAGAIN)
	}); pollErr != nil {
		return 0, os.ErrClosed
	}
	if err != nil {
		return 0, err
	}

	window := time.Since(r.origin).Truncate(period)
	again := window-r.window <= period
	if window != r.window {
		r.flooding, r.volume = again && r.volume > 2*tickBytes, 0
	}
	r.window, r.volume = window, r.volume+n
	// A pseudo-terminal or a USB console can outrun its nominal baud rate.
	r.streaming = again && !r.flooding && r.volume <= 2*tickBytes
	return n, nil
}

func (r *reader) awaitsReply() bool { return time.Duration(r.eager.Load()) > r.window }

// nap sleeps until the given time since origin, or until output answers some input.
func (r *reader) nap(until time.Duration) {
	// The errors here are the deadline, or a Close that the next read reports.
	r.listening = false
	_ = r.arm(false)
	_ = r.epoll.SetReadDeadline(r.origin.Add(until))
	_ = r.poller.Read(func(uintptr) bool { return r.awaitsReply() })
	_ = r.epoll.SetReadDeadline(time.Time{})
}

func (r *reader) readNow(p []byte) (n int, err error) {
	err = r.Control(func(fd int) error {
		n, err = unix.Read(fd, p)
		return err
	})
	switch {
	case errors.Is(err, unix.EINTR):
		return 0, unix.EAGAIN
	case n == 0 && err == nil:
		return 0, io.EOF
	}
	return n, err
}

// awaitRoom waits a short while for the tty to take more input.
func (r *reader) awaitRoom(ctx context.Context) error {
	_ = r.Control(func(fd int) error { // the write that follows reports any fault
		_, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}, 100)
		return err
	})
	return context.Cause(ctx)
}

func (r *reader) Close() error {
	r.mu.Lock()
	fd := r.fd
	r.fd = -1
	r.mu.Unlock()
	r.epoll.Close()
	if fd < 0 {
		return os.ErrClosed
	}
	return unix.Close(fd)
}
