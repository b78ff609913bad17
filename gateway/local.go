package gateway

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"strconv"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"

	"consoled/gateway/session"
)

const (
	// SocketName is the local socket's, in the state directory.
	SocketName = "control.sock"
	// WantStdin is the channel request by which the daemon asks a local client for its input.
	// Most commands never do, and so leave a script's stdin alone.
	WantStdin = "want-stdin@consoled"
)

// withSocket calls use with a path of the local socket that fits a socket address, however long dir is.
func withSocket(dir string, use func(path string) error) error {
	fd, err := unix.Open(dir, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", fd, SocketName))
}

// ListenLocal makes the local socket in a state directory that the caller has locked.
func ListenLocal(dir string) (l *net.UnixListener, err error) {
	_ = os.Remove(filepath.Join(dir, SocketName)) // the last run's, if there is one
	err = withSocket(dir, func(path string) error {
		if l, err = net.ListenUnix("unix", &net.UnixAddr{Name: path}); err != nil {
			return err
		}
		l.SetUnlinkOnClose(false) // by then the path means another directory
		return os.Chmod(path, 0o666)
	})
	return l, err
}

// DialLocal connects to the daemon whose state is in dir.
func DialLocal(dir string) (client *ssh.Client, err error) {
	err = withSocket(dir, func(path string) error {
		// The directory's permissions vouch for the server.
		client, err = ssh.Dial("unix", path, &ssh.ClientConfig{User: "local", HostKeyCallback: ssh.InsecureIgnoreHostKey()})
		return err
	})
	return client, err
}

// peerCredential asks the kernel who is on the local socket. Root and the daemon's own user are
// admins, and any other account is the user of its name.
func peerCredential(c net.Conn) (session.Credential, error) {
	socket, ok := c.(*net.UnixConn)
	if !ok {
		return nil, errRefused
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return nil, err
	}
	var peer *unix.Ucred
	if failed := raw.Control(func(fd uintptr) { peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) }); cmp.Or(failed, err) != nil {
		return nil, cmp.Or(failed, err)
	}
	name := "uid:" + strconv.Itoa(int(peer.Uid))
	if account, err := user.LookupId(strconv.Itoa(int(peer.Uid))); err == nil {
		name = account.Username
	}
	if peer.Uid == 0 || int(peer.Uid) == os.Geteuid() {
		return session.Owner(name), nil
	}
	return session.Named(name), nil
}
