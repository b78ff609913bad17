package config

import (
	"context"
	"errors"
	"fmt"
	"net"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Listen listens at the address that key sets, even if the network has yet to give it to this machine.
// A connection whose peer has vanished ends within a minute.
func (a Address) Listen(key string) (net.Listener, error) {
	listen := net.ListenConfig{
		KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 30 * time.Second, Interval: 10 * time.Second, Count: 3},
		Control: func(_, _ string, socket syscall.RawConn) error {
			return socket.Control(func(fd uintptr) {
				_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_FREEBIND, 1) // without it, binding says what is wrong
			})
		},
	}
	l, err := listen.Listen(context.Background(), "tcp", string(a))
	switch {
	case errors.Is(err, unix.EADDRINUSE):
		return nil, fmt.Errorf("cannot listen on %s, which is in use: stop the program that has it, or change %s", a, key)
	case errors.Is(err, unix.EACCES):
		return nil, fmt.Errorf("no permission to listen on %s: give %s a port above 1023, or use a socket unit", a, key)
	case err != nil:
		return nil, fmt.Errorf("%w: change %s", err, key)
	}
	return l, nil
}
