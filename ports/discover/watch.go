package discover

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"

	"golang.org/x/sys/unix"
)

// A Watcher says when device nodes or links come, go or change owner. It asks inotify for those
// events alone: fsnotify would also wake for every write to a tty.
type Watcher struct {
	fd   int
	file *os.File
}

// NewWatcher returns a Watcher of nothing.
func NewWatcher() (*Watcher, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, fmt.Errorf("cannot watch for adapters: %w; raise fs.inotify.max_user_instances", err)
	}
	return &Watcher{fd, os.NewFile(uintptr(fd), "inotify")}, nil
}

// Add watches dir or, until that exists, its nearest ancestor.
func (w *Watcher) Add(dir string) {
	const events = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE | unix.IN_ATTRIB | unix.IN_DELETE_SELF
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := unix.InotifyAddWatch(w.fd, dir, events); err == nil {
			return
		}
	}
}

// Wait returns after a change, or with an error after Close.
func (w *Watcher) Wait() error {
	var events [4096]byte
	_, err := w.file.Read(events[:])
	return err
}

// Close ends Wait.
func (w *Watcher) Close() error { return w.file.Close() }

// Stalls calls stalled with each tty that the kernel says it has stopped reading, which only a
// reopen cures. It does nothing where the kernel's log may not be read.
func (s System) Stalls(ctx context.Context, stalled func(node string)) {
	log, err := os.OpenFile(filepath.Join(s.Dev, "kmsg"), os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return
	}
	defer log.Close()
	defer context.AfterFunc(ctx, func() { log.Close() })()
	_, _ = log.Seek(0, io.SeekEnd) // old stalls are over
	pattern := regexp.MustCompile(`(ttyUSB\d+): \w*read_bulk_callback - urb stopped: -32`)
	// Each read takes one whole record, and fails if that does not fit.
	for lines := bufio.NewReaderSize(log, 8192); ; {
		line, err := lines.ReadString('\n')
		if err != nil && !errors.Is(err, unix.EPIPE) { // EPIPE: some records were overwritten
			return
		}
		if m := pattern.FindStringSubmatch(line); m != nil {
			stalled(filepath.Join(s.Dev, m[1]))
		}
	}
}
