package gateway

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	gliderssh "github.com/gliderlabs/ssh"
	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"

	"consoled/gateway/session"
)

const (
	// HandshakeTime is how long a client has to log in.
	HandshakeTime = time.Minute
	// A client that is silent for a keepalive is asked for a sign of life, and after deadAfter of them it is cut off.
	keepalive = 12 * time.Second
	deadAfter = 3
	// farewell is how long the reason for an end may take to reach a client.
	farewell = 2 * time.Second
)

// A conn is one client's connection, from before its login.
type conn struct {
	net.Conn
	server *Server
	from   string       // for people
	origin netip.Prefix // for limits; zero on the local socket
	ctx    context.Context
	end    context.CancelCauseFunc // tells the user why, and then closes
	heard  atomic.Bool

	// The handshake sets these before any channel opens.
	transport gliderssh.Context
	proven    session.Credential // by the present attempt
	target    string             // the port in the login name
	session   *session.Session
	refusal   error // why there is no session after a good login

	// The server's mutex guards these.
	loggedIn bool
	refused  string // the last name that failed to log in
	channels int
}

type connKey struct{}

func connOf(ctx gliderssh.Context) *conn { return ctx.Value(connKey{}).(*conn) }

func (s *Server) accept(transport gliderssh.Context, raw net.Conn) net.Conn {
	c := &conn{Conn: raw, server: s, from: "local", transport: transport}
	if tcp, ok := raw.RemoteAddr().(*net.TCPAddr); ok {
		ip := tcp.AddrPort().Addr().Unmap()
		c.from, c.origin = ip.String(), netip.PrefixFrom(ip, min(ip.BitLen(), 64)).Masked() // one IPv6 host has a whole /64
	}
	c.ctx, c.end = context.WithCancelCause(context.Background())
	if !s.admit(c) {
		return nil
	}
	transport.SetValue(connKey{}, c)
	s.ssh.AddHostKey(s.hub.HostKey.Signer()) // a restore may have replaced it
	go c.watch()
	return c
}

func (c *conn) local() bool { return !c.origin.IsValid() }

// client is the connection's SSH side, once it has logged in.
func (c *conn) client() (client *ssh.ServerConn, loggedIn bool) {
	client, loggedIn = c.transport.Value(gliderssh.ContextKeyConn).(*ssh.ServerConn)
	return client, loggedIn
}

func (c *conn) Read(p []byte) (int, error) {
	if _, loggedIn := c.client(); !loggedIn {
		c.acknowledge()
	}
	n, err := c.Conn.Read(p)
	c.heard.Store(true)
	return n, err
}

// acknowledge stops the kernel from delaying an ACK. OpenSSH logs in with Nagle's algorithm on,
// so twice it holds a packet back until the one before is acknowledged, which would cost 40 ms each.
func (c *conn) acknowledge() {
	if tcp, ok := c.Conn.(*net.TCPConn); ok {
		if socket, err := tcp.SyscallConn(); err == nil { // the read reports a closed one
			_ = socket.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_QUICKACK, 1) })
		}
	}
}

// SetDeadline does nothing: the library clears it at every read and write, and watch keeps the time.
func (*conn) SetDeadline(time.Time) error { return nil }

var errDisconnected = errors.New("the connection closed")

func (c *conn) Close() error {
	c.end(errDisconnected)
	return c.Conn.Close()
}

// watch closes a connection that does not log in, has died, or has been ended.
func (c *conn) watch() {
	defer c.server.forget(c)
	defer c.Close()
	began, silent := time.Now(), 0
	ticker := time.NewTicker(keepalive)
	defer ticker.Stop()
	for silent < deadAfter {
		select {
		case <-c.ctx.Done():
			select {
			case <-c.transport.Done():
			case <-time.After(farewell):
			}
			return
		case <-ticker.C:
		}
		client, loggedIn := c.client()
		switch {
		case !loggedIn && time.Since(began) >= HandshakeTime:
			return
		case !loggedIn || c.heard.Swap(false) || c.local():
			silent = 0
		default:
			if silent++; silent == 1 {
				go client.SendRequest("keepalive@openssh.com", true, nil) //nolint:errcheck // any answer counts, by being read
			}
		}
	}
}
