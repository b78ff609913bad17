// Package tcp owns the doors that speak raw TCP, telnet and RFC 2217, whether a client comes to a
// port's own listener or through SSH. Each client is a session's pipe, like any other.
package tcp

import (
	"context"
	"fmt"
	"io"
	"time"

	"consoled/gateway/session"
	"consoled/internal/telnet"
	"consoled/ports"
	"consoled/ports/text"
)

// A Protocol is what a door speaks. Its text is its key in a port's settings.
type Protocol string

// The protocols.
const (
	Raw     Protocol = "raw"
	Telnet  Protocol = "telnet"
	RFC2217 Protocol = "rfc2217"
)

const (
	// keyboardWait lets a script that reconnects at once outlast its own last connection.
	keyboardWait = 2 * time.Second
	// drainWait is how long flow control may hold input back before a request behind it fails.
	drainWait = 30 * time.Second
	// farewellWait is how long a client that is cut off has to take the reason.
	farewellWait = time.Second
)

// A client is one connection to a door.
type client struct {
	*session.Pipe
	session *session.Session
	wire    io.ReadWriter
	// human reports whether the far end is a terminal just now. A program gets only the device's bytes.
	human  func() bool
	keys   session.Keymap
	mapped []byte // keys that Read has yet to return
}

// Serve joins conn to a port that s was granted, until either ends. It closes conn and s.
func Serve(s *session.Session, p *ports.Port, protocol Protocol, conn io.ReadWriteCloser) {
	defer s.Close()
	defer s.Recover()
	defer conn.Close()
	context.AfterFunc(s.Context(), func() { time.AfterFunc(farewellWait, func() { conn.Close() }) })

	c := &client{session: s, wire: conn, human: func() bool { return false }}
	if err := c.serve(p, protocol); err != nil {
		c.notify(err.Error())
		s.Log.Info("disconnected", "user", s.User, "from", s.From, "port", p.Name(), "cause", err)
	}
}

func (c *client) serve(p *ports.Port, protocol Protocol) (err error) {
	var com *comPort
	switch handler := (telnet.Handler{Break: func() { c.sendBreak() }}); protocol {
	case Telnet:
		codec, err := telnet.Server(c.wire, handler)
		if err != nil {
			return err
		}
		c.wire, c.human = codec, func() bool { return !codec.Binary() }
	case RFC2217:
		if com, err = newComPort(c, handler); err != nil {
			return err
		}
		c.wire = com
	}
	if c.Pipe, err = c.session.OpenPipe(p, session.IfFree, c.notify); err != nil {
		return err
	}
	defer c.Close()
	if com != nil {
		defer com.restore()
		go com.watch(c.session.Context())
	}
	return c.Run(c, c)
}

func (c *client) notify(notice string) {
	if c.human() {
		fmt.Fprintf(c.wire, "\r\n[consoled: %s]\r\n", text.Safe(notice))
	}
}

// Read returns the client's input once it has the keyboard.
func (c *client) Read(p []byte) (int, error) {
	for len(c.mapped) == 0 {
		n, err := c.wire.Read(p)
		if n == 0 && err != nil {
			if !c.session.May(session.Type) {
				c.session.End(io.EOF) // nothing else would show that a watcher of a quiet port has gone
			}
			return 0, err
		}
		if !c.claim() {
			return 0, io.EOF
		}
		if !c.human() {
			return n, nil
		}
		settings := c.Port().Settings()
		c.mapped = c.keys.Append(nil, p[:n], &settings)
	}
	n := copy(p, c.mapped)
	c.mapped = c.mapped[n:]
	return n, nil
}

func (c *client) Write(p []byte) (int, error) {
	if c.human() {
		return session.Screen(c.wire, c.Port()).Write(p)
	}
	return c.wire.Write(p)
}

// claim gets the keyboard or else hangs up, which is the only way to tell a program that it is not heard.
func (c *client) claim() bool {
	err := c.Await(keyboardWait)
	if err != nil {
		c.session.End(err)
	}
	return err == nil
}

// settle claims the keyboard, and lets what was typed go out before the line changes.
func (c *client) settle() bool {
	ctx, cancel := context.WithTimeout(c.session.Context(), drainWait)
	defer cancel()
	return c.claim() && c.Drain(ctx) == nil
}

func (c *client) sendBreak() (sent bool) {
	if !c.settle() {
		return false
	}
	err := c.Break(c.session.Context())
	if err != nil {
		c.Tell("%v", err)
	}
	return err == nil
}
