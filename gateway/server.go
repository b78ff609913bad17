// Package gateway owns the SSH server: its algorithms, authentication, limits and channels.
// The local socket speaks the same protocol, with the kernel's word in place of a key.
package gateway

import (
	"errors"
	"net"
	"slices"
	"strings"
	"sync"

	gliderssh "github.com/gliderlabs/ssh"
	"golang.org/x/crypto/ssh"
	"golang.org/x/time/rate"

	"consoled/gateway/command"
	"consoled/gateway/mcp"
	"consoled/gateway/session"
)

// Commands is every command that the daemon runs.
func Commands(version string) command.Table { return append(command.All(version), mcp.Commands()...) }

// A Server serves SSH on any number of listeners.
type Server struct {
	hub       *session.Hub
	commands  command.Table
	ssh       *gliderssh.Server
	passwords *passwordGates
	failures  *rate.Limiter // of logins that reach the audit trail
	channels  sync.WaitGroup

	mu     sync.Mutex
	conns  []*conn // oldest first
	closed bool
}

// New returns a Server that does not listen yet.
func New(hub *session.Hub) *Server {
	s := &Server{hub: hub, commands: Commands(hub.Version), passwords: newPasswordGates(), failures: rate.NewLimiter(0.1, 20)}
	s.ssh = &gliderssh.Server{
		Version:     "consoled",
		HostSigners: []gliderssh.Signer{hub.HostKey.Signer()},
		// The library's own session handler rewrites bytes, and its authentication trusts unproven keys.
		ChannelHandlers:      map[string]gliderssh.ChannelHandler{"session": s.channel((*conn).serveSession), "direct-tcpip": s.channel((*conn).serveForward)},
		ConnCallback:         s.accept,
		ServerConfigCallback: func(ctx gliderssh.Context) *ssh.ServerConfig { return connOf(ctx).config() },
	}
	return s
}

// Serve accepts connections until the listener or the Server closes.
func (s *Server) Serve(l net.Listener) {
	if err := s.ssh.Serve(l); !errors.Is(err, gliderssh.ErrServerClosed) && !errors.Is(err, net.ErrClosed) {
		s.hub.Log.Error("no longer listening", "address", l.Addr().String(), "cause", err)
	}
}

// Close tells everyone why they are cut off, and gives that a moment to reach them.
func (s *Server) Close(why error) {
	s.mu.Lock()
	s.closed = true
	conns := slices.Clone(s.conns)
	s.mu.Unlock()
	for _, c := range conns {
		c.end(why)
	}
	s.channels.Wait()
	_ = s.ssh.Close() // its listeners may be closed already
	for _, c := range conns {
		c.Close()
	}
}

// channel lets serve have each new channel of a connection that may open one.
func (s *Server) channel(serve func(*conn, ssh.NewChannel)) gliderssh.ChannelHandler {
	return func(_ *gliderssh.Server, _ *ssh.ServerConn, request ssh.NewChannel, ctx gliderssh.Context) {
		c := connOf(ctx)
		if err := s.openChannel(c); err != nil {
			_ = request.Reject(ssh.Prohibited, err.Error()) // fails only where the client has gone
			return
		}
		defer s.closeChannel(c)
		defer c.session.Recover()
		serve(c, request)
	}
}

func withoutSHA1(algorithms []string) []string {
	return slices.DeleteFunc(algorithms, func(name string) bool { return strings.Contains(name, "sha1") })
}
