package daemon

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// lockState makes the state directory, and keeps it for this process. A disk that has turned
// read-only is no reason to refuse: the consoles work without it.
func lockState(dir string) (unlock func(), err error) {
	if err = os.MkdirAll(dir, 0o700); err == nil {
		err = unix.Access(dir, unix.R_OK|unix.W_OK|unix.X_OK)
	}
	var handle *os.File
	if err == nil || errors.Is(err, unix.EROFS) {
		handle, err = os.Open(dir)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot write to the state directory %s (%w): give it to this user, or choose another with --state", dir, err)
	}
	if err := unix.Flock(int(handle.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		handle.Close()
		return nil, fmt.Errorf("another consoled is using the state directory %s: stop it, or choose another with --state", dir)
	}
	return func() {
		_ = unix.Flock(int(handle.Fd()), unix.LOCK_UN) // closing would too, but not while a child is between fork and exec
		handle.Close()
	}, nil
}
