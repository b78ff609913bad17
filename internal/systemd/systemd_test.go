package systemd

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"maps"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/coreos/go-systemd/v22/journal"
	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"consoled/internal/config"
	"consoled/ports"
	"consoled/ports/line"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func portSettings() config.Port {
	return must(config.Decode[config.Port](config.Values{"baud": 9600}))
}

// A manager is systemd's end of the notification socket.
type manager struct {
	*net.UnixConn
	t *testing.T
}

func newManager(t *testing.T) manager {
	conn := must(net.ListenUnixgram("unixgram", &net.UnixAddr{Name: filepath.Join(t.TempDir(), "n")}))
	t.Cleanup(func() { conn.Close() })
	return manager{conn, t}
}

func (m manager) start(files ...*os.File) *Service { return newService(m.LocalAddr().String(), files) }

// expect reads the next message, and returns its descriptor as systemd would pass it on.
func (m manager) expect(prefix string) *os.File {
	m.t.Helper()
	data, rights := make([]byte, 256), make([]byte, 64)
	_ = m.SetReadDeadline(time.Now().Add(time.Minute))
	n, rightsLen, _, _, err := m.ReadMsgUnix(data, rights)
	if err != nil || !bytes.HasPrefix(data[:n], []byte(prefix)) {
		m.t.Fatalf("systemd got %q (%v), want %q", data[:max(n, 0)], err, prefix)
	}
	if rightsLen == 0 {
		return nil
	}
	_, name, _ := strings.Cut(string(data[:n]), "FDNAME=")
	return os.NewFile(uintptr(must(unix.ParseUnixRights(&must(unix.ParseSocketControlMessage(rights[:rightsLen]))[0]))[0]), name)
}

// stored returns a device, the path of its tty, and the descriptor that a first run left with systemd.
func (m manager) stored() (*os.File, string, *os.File) {
	device, tty, err := pty.Open()
	if err != nil {
		m.t.Fatal(err)
	}
	defer tty.Close()
	m.t.Cleanup(func() { device.Close() })
	ctx, stop := context.WithCancelCause(m.t.Context())
	defer must(m.start().Open(ctx, tty.Name(), portSettings())).Close()
	stop(ports.ErrStopping)
	return device, tty.Name(), m.expect("FDSTORE=1\nFDNAME=tty-")
}

func awaitUnread(file *os.File, want int) {
	for waiting := -1; waiting != want; time.Sleep(time.Millisecond) {
		_ = must(file.SyscallConn()).Control(func(fd uintptr) { waiting = unread(int(fd)) })
	}
}

func TestLifeCycle(t *testing.T) {
	m := newManager(t)
	t.Setenv("NOTIFY_SOCKET", m.LocalAddr().String())
	s := Connect()
	if os.Getenv("NOTIFY_SOCKET") != "" {
		t.Error("a hook would inherit the socket")
	}
	s.Status("1 port\nMAINPID=1")
	s.Status("1 port\nMAINPID=1")
	s.Ready()
	s.Reloading()
	s.Stopping()
	for _, want := range []string{"STATUS=1 port MAINPID=1", "READY=1", "RELOADING=1\nMONOTONIC_USEC=", "STOPPING=1"} {
		m.expect(want)
	}
}

func TestTheWatchdogIsFedOnlyWhileOutputIsRead(t *testing.T) {
	m := newManager(t)
	device, path, file := m.stored()
	s := m.start(file)
	s.watchdog = time.Millisecond
	tty := must(s.Open(t.Context(), path, portSettings())).(*storedTTY)
	defer tty.Close()
	must(device.WriteString("x"))
	for waiting := 0; waiting == 0; time.Sleep(time.Millisecond) {
		_ = tty.Control(func(fd int) error { waiting = unread(fd); return nil })
	}

	ctx, stop := context.WithCancel(t.Context())
	checks := 0
	s.FeedWatchdog(ctx, func() {
		if checks++; checks == 4 {
			s.Status("reading again")
			must(tty.Read(make([]byte, 1)))
			stop()
		}
	})
	for _, want := range []string{"WATCHDOG=1", "STATUS=reading again", "WATCHDOG=1"} {
		m.expect(want)
	}
}

func TestOutputDuringARestartIsKept(t *testing.T) {
	for size, gap := range map[int]bool{3000: false, 6000: true} {
		m := newManager(t)
		device, path, file := m.stored()
		away := strings.Repeat("x", size)
		must(device.WriteString(away))
		awaitUnread(file, min(size, 4095))

		s := m.start(file)
		starting := strings.Repeat("y", 100_000) // blocks unless it is being read
		must(device.WriteString(starting))
		tty := must(s.Open(t.Context(), path, portSettings()))
		must(device.WriteString("live"))

		var got []byte
		marked := false
		for buf := make([]byte, 4096); !bytes.HasSuffix(got, []byte("live")); {
			n, err := tty.Read(buf)
			if got = append(got, buf[:n]...); errors.Is(err, line.ErrGap) {
				marked = true
			} else if err != nil {
				t.Fatal(err)
			}
		}
		if string(got) != away+starting+"live" || marked != gap {
			t.Errorf("%d bytes while away: read %d in all, gap %v", size, len(got), marked)
		}
		tty.Close()
		m.expect("FDSTOREREMOVE=1\nFDNAME=" + file.Name()) // and nothing since the first run's FDSTORE
	}
}

func TestATTYThatIsNoPortIsReleased(t *testing.T) {
	m := newManager(t)
	_, path, file := m.stored()
	s := m.start(file)
	if _, err := line.Open(path, portSettings().Line); err == nil {
		t.Fatal("a stored tty is not locked")
	}
	s.releaseUnclaimed()
	m.expect("FDSTOREREMOVE=1\nFDNAME=" + file.Name())
	must(line.Open(path, portSettings().Line)).Close()
}

func TestSocketActivation(t *testing.T) {
	socket := must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	defer socket.Close()
	listeners := must(newService("", []*os.File{must(socket.File())}).Listeners())
	if len(listeners) != 1 || listeners[0].Addr().String() != socket.Addr().String() {
		t.Fatalf("listeners: %v", listeners)
	}
	listeners[0].Close()
	if _, err := newService("", []*os.File{must(os.Open(t.TempDir()))}).Listeners(); err == nil {
		t.Error("a directory passed as a listener")
	}
}

func TestJournalFields(t *testing.T) {
	var message string
	var priority journal.Priority
	var fields map[string]string
	log := slog.New(journalHandler{fallback: slog.NewTextHandler(io.Discard, nil), send: func(m string, p journal.Priority, f map[string]string) error {
		message, priority, fields = m, p, f
		return nil
	}}).With("port", "core1")
	log.Info("earlier", "user", "bob")
	log.WithGroup("line").Warn("wrong\nbaud", "priority", 0, slog.Group("said", "text", "a\x1b[2J b"))
	log.Debug("below the level")

	if want := "wrong baud port=core1 line.priority=0 line.said.text=\"a\ufffd[2J b\""; message != want || priority != journal.PriWarning {
		t.Errorf("got %q at %d, want %q", message, priority, want)
	}
	want := map[string]string{"SYSLOG_IDENTIFIER": "consoled", "CONSOLED_PORT": "core1", "CONSOLED_LINE_PRIORITY": "0", "CONSOLED_LINE_SAID_TEXT": "a\ufffd[2J b"}
	if !maps.Equal(fields, want) {
		t.Errorf("fields %q, want %q", fields, want)
	}
}
