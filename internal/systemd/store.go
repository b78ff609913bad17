package systemd

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const (
	ttyPrefix = "tty-"
	// ttyBuffer is how much the kernel holds for a tty that nobody reads before it throttles the
	// adapter: 4 KiB less the 128 bytes of TTY_THRESHOLD_THROTTLE. Beyond it, output may be lost.
	ttyBuffer = 4096 - 128
	// maxEarlyOutput bounds what is read from one stored tty before its port takes it.
	maxEarlyOutput = 1 << 20
)

// An Inherited is a tty that stayed open while the daemon was away.
type Inherited struct {
	FD     int    // the caller's to close
	Output []byte // what the device has printed since; anything later is still to be read from FD
	Gap    bool   // some output may be missing
}

// An inheritance reads a stored tty until its port is ready to.
type inheritance struct {
	file   *os.File
	full   bool // the kernel's buffer was, when this run began
	output bytes.Buffer
	done   chan struct{}
}

func inherit(file *os.File) *inheritance {
	in := &inheritance{file: file, done: make(chan struct{})}
	in.control(func(fd int) {
		unread, _ := unix.IoctlGetInt(fd, unix.TIOCINQ) // a tty that has hung up has none
		in.full = unread >= ttyBuffer
	})
	interruptible := file.SetReadDeadline(time.Time{}) == nil
	go func() {
		defer close(in.done)
		if interruptible {
			_, _ = in.output.ReadFrom(io.LimitReader(file, maxEarlyOutput)) // ends at Take, or at an unplug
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

// storeName names a tty by its device number, which the kernel gives no other while it is held open.
func storeName(stat *unix.Stat_t) string {
	return fmt.Sprintf("%s%d-%d", ttyPrefix, unix.Major(stat.Rdev), unix.Minor(stat.Rdev))
}

// Take returns the tty at path if the last run left it in the store, where it also stays.
func (s *Service) Take(path string) (Inherited, bool) {
	var stat unix.Stat_t
	if unix.Stat(path, &stat) != nil {
		return Inherited{}, false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	name := storeName(&stat)
	in, ok := s.waiting[name]
	if !ok {
		return Inherited{}, false
	}
	delete(s.waiting, name)
	defer in.file.Close()
	_ = in.file.SetReadDeadline(time.Now()) // fails only where nothing is reading
	<-in.done

	tty := Inherited{FD: -1, Output: in.output.Bytes(), Gap: in.full || in.output.Len() == maxEarlyOutput}
	in.control(func(fd int) {
		if _, hungUp := unix.IoctlGetTermios(fd, unix.TCGETS); hungUp == nil {
			tty.FD, _ = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0) // -1 on failure
		}
	})
	if tty.FD < 0 {
		s.removeLocked(name)
		return Inherited{}, false
	}
	return tty, true
}

// Keep has systemd hold a tty open, so that a restart drops no DTR and loses no output.
// Call release when the port gives the tty up for good, and not when the daemon stops.
func (s *Service) Keep(fd int) (release func()) {
	var stat unix.Stat_t
	if !s.Supervised() || unix.Fstat(fd, &stat) != nil {
		return func() {}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	name := storeName(&stat)
	if !s.stored[name] {
		s.stored[name] = true
		s.notify("FDSTORE=1\nFDNAME="+name, fd)
	}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.removeLocked(name)
	}
}

// ReleaseUntaken closes the stored ttys that are no port's any more, so that other programs can lock them.
func (s *Service) ReleaseUntaken() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, in := range s.waiting {
		in.file.Close()
		s.removeLocked(name)
	}
	clear(s.waiting)
}

func (s *Service) removeLocked(name string) {
	delete(s.stored, name)
	s.notify("FDSTOREREMOVE=1\nFDNAME=" + name)
}
