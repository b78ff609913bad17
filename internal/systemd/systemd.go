// Package systemd owns the daemon's side of the service manager's protocols: readiness, status,
// the watchdog, socket activation, the descriptor store and the journal. Outside systemd all of
// it does nothing.
package systemd

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-systemd/v22/activation"
	"github.com/coreos/go-systemd/v22/daemon"
	"golang.org/x/sys/unix"

	"consoled/ports/text"
)

// A Service is this process as systemd sees it. The zero value is a process outside systemd.
type Service struct {
	socket   string
	watchdog time.Duration
	open     sync.Map // the path of each *storedTTY

	mu      sync.Mutex
	sockets []*os.File
	waiting map[string]*inheritance // stored ttys that no port has taken yet
	status  string
}

// Connect takes what systemd passed to this process, and hides it from child processes. Call it
// before any other work: from here on, the ttys of the last run are being read.
func Connect() *Service {
	s := newService(os.Getenv("NOTIFY_SOCKET"), activation.Files(true))
	os.Unsetenv("NOTIFY_SOCKET")
	s.watchdog, _ = daemon.SdWatchdogEnabled(true) // a value that is not systemd's asks for no feeding
	return s
}

func newService(socket string, files []*os.File) *Service {
	s := &Service{socket: socket, waiting: map[string]*inheritance{}}
	for _, file := range files {
		if strings.HasPrefix(file.Name(), ttyPrefix) {
			s.waiting[file.Name()] = inherit(file)
		} else {
			s.sockets = append(s.sockets, file)
		}
	}
	if len(s.waiting) > 0 {
		time.AfterFunc(claimTime, s.releaseUnclaimed)
	}
	return s
}

// Listeners returns the sockets that a socket unit opened for the daemon, once.
func (s *Service) Listeners() ([]net.Listener, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var listeners []net.Listener
	for _, file := range s.sockets {
		listener, err := net.FileListener(file)
		file.Close()
		if err != nil {
			return nil, fmt.Errorf("systemd passed %s, which is no ListenStream socket: %w", file.Name(), err)
		}
		listeners = append(listeners, listener)
	}
	s.sockets = nil
	return listeners, nil
}

func (s *Service) supervised() bool { return s.socket != "" }

// Ready says that starting, or a reload, is over.
func (s *Service) Ready() { s.notify(daemon.SdNotifyReady) }

// Reloading says that the config is being read again. Ready follows, whatever the outcome.
func (s *Service) Reloading() {
	s.notify(daemon.SdNotifyReloading + "\n" + daemon.SdNotifyMonotonicUsec())
}

// Stopping says that the daemon is on its way out.
func (s *Service) Stopping() { s.notify(daemon.SdNotifyStopping) }

// Status sets the line that `systemctl status` shows.
func (s *Service) Status(line string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if line != s.status {
		s.status = line
		s.notify("STATUS=" + text.Safe(line))
	}
}

// FeedWatchdog feeds the watchdog until ctx is done, as long as every tty is being read and probe returns.
func (s *Service) FeedWatchdog(ctx context.Context, probe func()) {
	if s.watchdog == 0 {
		return
	}
	ticker := time.NewTicker(s.watchdog / 4) // a slow or unlucky check is forgiven
	defer ticker.Stop()
	for ctx.Err() == nil {
		probe()
		if err := s.neglected(); err != nil {
			slog.Error("not feeding the watchdog", "cause", err)
		} else {
			s.notify(daemon.SdNotifyWatchdog)
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}

// notify sends one message. go-systemd's own SdNotify cannot attach descriptors.
func (s *Service) notify(message string, fds ...int) {
	if !s.supervised() {
		return
	}
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err == nil {
		defer unix.Close(fd)
		for err = unix.EINTR; errors.Is(err, unix.EINTR); {
			err = unix.Sendmsg(fd, []byte(message), rights, &unix.SockaddrUnix{Name: s.socket}, unix.MSG_NOSIGNAL)
		}
	}
	if err != nil {
		slog.Warn("cannot notify systemd", "message", message, "cause", err)
	}
}
