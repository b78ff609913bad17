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
	"unsafe"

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
// so the tty stays out of Go's poller and sits in an epoll set of its own, armed one shot at a time.
// A quiet port arms it. A streaming port sleeps to the next multiple of the tick instead, so the
// whole rack wakes together.
type reader struct {
	mu sync.RWMutex // held to read while fd is in use
	fd int          // -1 once closed

	epoll   *os.File
	poller  syscall.RawConn
	period  atomic.Int64 // this line's tick
	eager   atomic.Int64 // until when a reply is expected, as the time since origin
	napping atomic.Bool  // Read sleeps with the set unarmed
	origin  time.Time    // CLOCK_MONOTONIC's zero, which puts every reader's ticks in step

	// Only Read uses these.
	streaming bool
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
		unix.EpollCtl(set, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLONESHOT}),
		unix.ClockGettime(unix.CLOCK_MONOTONIC, &now))
	r := &reader{fd: fd, origin: time.Now().Add(-time.Duration(now.Nano())), epoll: os.NewFile(uintptr(set), name)}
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
	if r.napping.Load() {
		_ = r.poller.Control(func(set uintptr) { _ = r.arm(set) }) // a failure leaves it to the tick
	}
}

func (r *reader) arm(set uintptr) error {
	return r.Control(func(fd int) error {
		return unix.EpollCtl(int(set), unix.EPOLL_CTL_MOD, fd, &unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLONESHOT})
	})
}

// Read implements Line.
func (r *reader) Read(p []byte) (n int, err error) {
	period := time.Duration(r.period.Load())
	if r.streaming {
		r.nap(r.window + period)
	}
	if pollErr := r.poller.Read(func(set uintptr) bool {
		if n, err = r.readNow(p); !errors.Is(err, unix.EAGAIN) {
			return true
		}
		r.streaming = false
		err = r.arm(set)
		return err != nil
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

// nap sleeps until the given time since origin, or until output answers some input.
func (r *reader) nap(until time.Duration) {
	r.napping.Store(true)
	defer r.napping.Store(false)
	// Its errors are the deadline, or a Close that the next read reports.
	_ = r.epoll.SetReadDeadline(r.origin.Add(until))
	_ = r.poller.Read(func(uintptr) bool { return time.Duration(r.eager.Load()) > r.window })
	_ = r.epoll.SetReadDeadline(time.Time{})
}

// readNow cannot block, so it skips the scheduler's bookkeeping, which would wake a second thread.
func (r *reader) readNow(p []byte) (n int, err error) {
	err = r.Control(func(fd int) error {
		count, _, errno := unix.RawSyscall(unix.SYS_READ, uintptr(fd), uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)))
		switch {
		case errno == unix.EINTR:
			return unix.EAGAIN
		case errno != 0:
			return errno
		case count == 0:
			return io.EOF
		}
		n = int(count)
		return nil
	})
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
	r.epoll.Close()
	r.mu.Lock()
	fd := r.fd
	r.fd = -1
	r.mu.Unlock()
	if fd < 0 {
		return os.ErrClosed
	}
	return unix.Close(fd)
}
