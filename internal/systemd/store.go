package systemd

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"consoled/internal/config"
	"consoled/ports"
	"consoled/ports/line"
)

const (
	ttyPrefix = "tty-"
	// ttyBuffer is how much the kernel holds for a tty that nobody reads before it throttles the
	// adapter: 4 KiB less the 128 bytes of TTY_THRESHOLD_THROTTLE. Beyond it, output may be lost.
	ttyBuffer = 4096 - 128
	// maxEarlyOutput bounds what is read from one stored tty before its port takes it.
	maxEarlyOutput = 1 << 20
	// claimTime is how long a stored tty waits for a port. Other programs cannot lock it until then.
	claimTime = time.Minute
)

// A backlog is what a device printed between two runs.
type backlog struct {
	output bytes.Buffer
	gap    bool
}

// An inheritance reads a stored tty until its port is ready to.
type inheritance struct {
	backlog
	file *os.File
	done chan struct{}
}

func inherit(file *os.File) *inheritance {
	in := &inheritance{file: file, done: make(chan struct{})}
	in.control(func(fd int) { in.gap = unread(fd) >= ttyBuffer })
	interruptible := file.SetReadDeadline(time.Time{}) == nil
	go func() {
		defer close(in.done)
		if interruptible {
			n, _ := in.output.ReadFrom(io.LimitReader(file, maxEarlyOutput)) // ends at take, or at an unplug
			in.gap = in.gap || n == maxEarlyOutput
		}
	}()
	return in
}

// control lends out the descriptor without making it blocking, as Fd may.
func (in *inheritance) control(use func(fd int)) {
	if raw, err := in.file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { use(int(fd)) }) // fails only after Close
	}
}

// take ends the reading, and makes a line of the tty.
func (in *inheritance) take(path string, settings config.Line) (*line.TTY, error) {
	defer in.file.Close()
	_ = in.file.SetReadDeadline(time.Now()) // fails only where nothing is reading
	<-in.done
	fd, err := -1, os.ErrClosed
	in.control(func(held int) { fd, err = unix.FcntlInt(uintptr(held), unix.F_DUPFD_CLOEXEC, 0) })
	if err != nil {
		return nil, err
	}
	return line.Adopt(fd, path, settings)
}

// Open is ports.OpenLine with systemd holding each tty open too, so that a restart drops no DTR
// and loses no output.
func (s *Service) Open(ctx context.Context, path string, settings config.Port) (line.Line, error) {
	var stat unix.Stat_t
	if !s.supervised() || unix.Stat(path, &stat) != nil {
		return ports.OpenLine(ctx, path, settings)
	}
	// The kernel gives a device's number to no other while it is held open.
	name := fmt.Sprintf("%s%d-%d", ttyPrefix, unix.Major(stat.Rdev), unix.Minor(stat.Rdev))
	s.mu.Lock()
	in := s.waiting[name]
	delete(s.waiting, name)
	s.mu.Unlock()

	t := new(storedTTY)
	t.release = func() {
		s.open.Delete(t)
		if !errors.Is(context.Cause(ctx), ports.ErrStopping) {
			s.release(name)
		}
	}
	var err error
	if in != nil {
		if t.TTY, err = in.take(path, settings.Line); err != nil {
			t.release() // or its lock would refuse the next attempt
			return nil, err
		}
		t.backlog = in.backlog
	} else {
		if t.TTY, err = line.Open(path, settings.Line); err != nil {
			return nil, err
		}
		_ = t.Control(func(fd int) error { // fails only after Close
			s.notify("FDSTORE=1\nFDNAME="+name, fd)
			return nil
		})
	}
	s.open.Store(t, path)
	return t, nil
}

// neglected names each tty whose output was waiting at the last call too, with no read since.
func (s *Service) neglected() (err error) {
	for key, path := range s.open.Range {
		t := key.(*storedTTY)
		_ = t.Control(func(fd int) error { // one that has closed needs no reading
			if unread(fd) > 0 && t.overdue.Swap(true) {
				err = errors.Join(err, fmt.Errorf("nothing reads %s", path))
			}
			return nil
		})
	}
	return err
}

func unread(fd int) int {
	n, _ := unix.IoctlGetInt(fd, unix.TIOCINQ) // a tty that has hung up has none
	return n
}

func (s *Service) release(name string) { s.notify("FDSTOREREMOVE=1\nFDNAME=" + name) }

// releaseUnclaimed closes the stored ttys that are no port's any more.
func (s *Service) releaseUnclaimed() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, in := range s.waiting {
		in.file.Close()
		s.release(name)
	}
	clear(s.waiting)
}

// A storedTTY gives its backlog first, and leaves the store on Close unless the daemon is stopping.
type storedTTY struct {
	*line.TTY
	backlog
	release func()
	overdue atomic.Bool
}

func (t *storedTTY) Read(p []byte) (int, error) {
	defer t.overdue.Store(false)
	if t.output.Len() > 0 {
		return t.output.Read(p)
	}
	gap := t.gap
	if t.backlog = (backlog{}); gap {
		return 0, fmt.Errorf("%w or just before: the restart outlasted the kernel's buffer", line.ErrGap)
	}
	return t.TTY.Read(p)
}

func (t *storedTTY) Close() error {
	defer t.release()
	return t.TTY.Close()
}
