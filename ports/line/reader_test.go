package line

import (
	"testing"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

// TestOutputJustBeforeArming has a device's last output come between an empty read and the arming.
func TestOutputJustBeforeArming(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	device, tty, err := pty.Open()
	check(err)
	defer device.Close()
	defer tty.Close()
	fd, err := unix.FcntlInt(tty.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	check(err)
	r, err := newReader(fd, "test")
	check(err)
	defer r.Close()
	const moment = 50 * time.Millisecond // if it is too short, the test only misses the race
	say := func() {
		_, err := device.WriteString("a line\n")
		check(err)
		time.Sleep(moment)
	}

	// A nap leaves the tty on the set's list of ready files.
	buf := make([]byte, 100)
	check(r.arm(true))
	say()
	check(r.arm(false))
	_, _ = r.readNow(buf)

	r.arming.Lock()
	read := make(chan error, 1)
	go func() {
		_, err := r.Read(buf)
		read <- err
	}()
	time.Sleep(moment)
	say()
	r.arming.Unlock()
	select {
	case err := <-read:
		check(err)
	case <-time.After(10 * time.Second):
		t.Error("the output is not read until more comes")
	}
}
