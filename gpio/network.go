package gpio

import (
	"context"
	"errors"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// A networkWatcher reports whether the machine is online, at once and after each change, until ctx is done.
type networkWatcher func(ctx context.Context, online chan<- bool)

// Online reports whether an interface has both a carrier and an address that reaches beyond its cable.
func Online() bool {
	interfaces, _ := net.Interfaces() // an error leaves none
	for _, link := range interfaces {
		if link.Flags&net.FlagRunning == 0 {
			continue
		}
		addresses, _ := link.Addrs()
		for _, address := range addresses {
			if network, ok := address.(*net.IPNet); ok && network.IP.IsGlobalUnicast() {
				return true
			}
		}
	}
	return false
}

// watchNetwork listens to the kernel's routing announcements. Where a sandbox hides them it
// reports nothing, so that the LED never claims a fault that it cannot see.
func watchNetwork(ctx context.Context, online chan<- bool) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_ROUTE)
	if err != nil {
		return
	}
	groups := &unix.SockaddrNetlink{Groups: unix.RTMGRP_LINK | unix.RTMGRP_IPV4_IFADDR | unix.RTMGRP_IPV6_IFADDR}
	err = unix.Bind(fd, groups)
	announcements := os.NewFile(uintptr(fd), "netlink")
	defer announcements.Close()
	defer context.AfterFunc(ctx, func() { announcements.Close() })()

	// ENOBUFS means that announcements were dropped, and their content is of no interest anyway.
	for err == nil || errors.Is(err, unix.ENOBUFS) {
		select {
		case online <- Online():
		case <-ctx.Done():
			return
		}
		_, err = announcements.Read(make([]byte, 1))
	}
}
