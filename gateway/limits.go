package gateway

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"consoled/internal/event"
	"consoled/ports"
)

// Limits of the SSH server.
const (
	// MaxHandshakes is how many connections may be short of a login. One more displaces the oldest
	// from the address that has the most, so a flood pushes out only itself.
	MaxHandshakes = 256
	// MaxConnections is how many may be logged in, and MaxPerAddress how many of them from one address.
	MaxConnections = 1024
	MaxPerAddress  = 512
	// AdminRoom is how many connections admins get beyond either.
	AdminRoom = 32
	// MaxChannels is how many sessions and forwards one connection may have open.
	MaxChannels = 512
)

func (s *Server) admit(c *conn) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return false
	}
	s.conns = append(s.conns, c)
	pending := slices.DeleteFunc(slices.Clone(s.conns), func(c *conn) bool { return c.loggedIn || c.ctx.Err() != nil })
	if len(pending) > MaxHandshakes {
		count := map[netip.Prefix]int{}
		for _, c := range pending {
			count[c.origin]++
		}
		slices.MaxFunc(pending, func(a, b *conn) int { return cmp.Compare(count[a.origin], count[b.origin]) }).Close()
	}
	return true
}

// seat counts a connection as logged in, if there is room for it.
func (s *Server) seat(c *conn, admin bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	all, same := 0, 0
	if admin {
		all, same = -AdminRoom, -AdminRoom
	}
	for _, other := range s.conns {
		if other.loggedIn && other.local() == c.local() { // the network cannot fill the local socket's places
			if all++; other.origin == c.origin {
				same++
			}
		}
	}
	switch {
	case all >= MaxConnections:
		return fmt.Errorf("the server has %d connections, which is the limit: try later", MaxConnections)
	case same >= MaxPerAddress:
		return fmt.Errorf("%s has %d connections, which is the limit: close some", c.from, MaxPerAddress)
	}
	c.loggedIn = true
	return nil
}

func (s *Server) forget(c *conn) {
	s.mu.Lock()
	s.conns = slices.DeleteFunc(s.conns, func(other *conn) bool { return other == c })
	name, failed := c.refused, c.refused != "" && !c.loggedIn
	s.mu.Unlock()
	if failed && s.failures.Allow() { // a scanner must not wear the card out
		s.hub.Trail.Record(event.Actor{User: name, From: c.from}, "login failed", "", "")
	}
}

func (s *Server) openChannel(c *conn) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case c.refusal != nil:
		return c.refusal
	case s.closed:
		return ports.ErrStopping
	case c.channels >= MaxChannels:
		return fmt.Errorf("this connection has %d channels, which is the limit", MaxChannels)
	}
	c.channels++
	s.channels.Add(1)
	return nil
}

func (s *Server) closeChannel(c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c.channels--
	s.channels.Done()
}
