// Package telnet owns the telnet wire format, for both ends of a connection: escaping
// (RFC 854), binary mode (RFC 856), option negotiation (RFC 1143) and the framing of
// COM port commands (RFC 2217).
package telnet

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"sync"
	"syscall"
)

const (
	se   = 240
	brk  = 243
	sb   = 250
	will = 251
	wont = 252
	do   = 253
	dont = 254
	iac  = 255
)

// maxSubnegotiation bounds one option's parameters. The longest real ones list an environment.
const maxSubnegotiation = 4096

// A Handler takes a client's commands. Read calls it once all the data before the command
// has been returned.
type Handler struct {
	Break func()
	// ComPort answers one RFC 2217 command, or returns nil to stay silent.
	// Without it the option is refused.
	ComPort func(Command, []byte) []byte
}

// A Conn carries plain bytes over telnet. One goroutine may read while others write.
type Conn struct {
	in      *bufio.Reader
	handler Handler
	server  bool
	afterCR bool

	writing sync.Mutex
	out     io.Writer

	ours, theirs options
}

// Server starts the serving end, which asks for a character at a time and no local echo.
// Unless the client is in binary mode, Enter is read as one CR however it was sent.
func Server(rw io.ReadWriter, handler Handler) (*Conn, error) {
	c := newConn(rw)
	c.server, c.handler = true, handler
	c.ours = newOptions(will, wont, optBinary, optEcho, optNoGoAhead)
	c.theirs = newOptions(do, dont, optBinary, optNoGoAhead)
	// A person's client is left to ask for binary mode: some send CR LF for Enter even there.
	greeting := append(c.ours.ask(optEcho, optNoGoAhead), c.theirs.ask(optNoGoAhead)...)
	if handler.ComPort != nil {
		c.ours.support(optComPort)
		c.theirs.support(optComPort)
		greeting = append(greeting, c.ours.ask(optBinary)...)
		greeting = append(greeting, c.theirs.ask(optBinary, optComPort)...)
	}
	return c, c.send(greeting)
}

// Client starts the calling end, which asks for binary mode and for the far end's echo.
func Client(rw io.ReadWriter) (*Conn, error) {
	c := newConn(rw)
	c.ours = newOptions(will, wont, optBinary, optNoGoAhead)
	c.theirs = newOptions(do, dont, optBinary, optEcho, optNoGoAhead)
	return c, c.send(append(c.ours.ask(optBinary), c.theirs.ask(optBinary, optEcho, optNoGoAhead)...))
}

func newConn(rw io.ReadWriter) *Conn {
	// Synch sends one byte of a command as urgent data. Were the kernel to take that byte
	// out of the stream, the other would pass for data.
	if socket, ok := rw.(syscall.Conn); ok {
		if raw, err := socket.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) {
				_ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_OOBINLINE, 1)
			})
		}
	}
	return &Conn{in: bufio.NewReader(rw), out: rw}
}

// Read returns the peer's data, and answers the commands that come between.
func (c *Conn) Read(p []byte) (n int, err error) {
	for n < len(p) && (n == 0 || c.dataWaits()) {
		b, err := c.in.ReadByte()
		if err != nil {
			return n, err
		}
		if b == iac {
			if b, err = c.in.ReadByte(); err != nil {
				return n, err
			}
			if b != iac {
				if err := c.command(b); err != nil {
					return n, err
				}
				continue
			}
		}
		padding := c.afterCR && (b == 0 || b == '\n' && c.server)
		c.afterCR = b == '\r' && !c.theirs.on(optBinary)
		if !padding {
			p[n] = b
			n++
		}
	}
	return n, nil
}

// dataWaits reports whether another byte of data can be had without blocking or passing a command.
func (c *Conn) dataWaits() bool {
	next, _ := c.in.Peek(min(2, c.in.Buffered()))
	return len(next) > 0 && next[0] != iac || len(next) == 2 && next[1] == iac
}

func (c *Conn) command(verb byte) error {
	switch verb {
	case will, wont, do, dont:
		option, err := c.in.ReadByte()
		if err != nil {
			return err
		}
		return c.negotiate(verb, option)
	case sb:
		return c.subnegotiate()
	case brk:
		if c.handler.Break != nil {
			c.handler.Break()
		}
	}
	return nil
}

func (c *Conn) negotiate(verb, option byte) error {
	side := &c.theirs
	if verb == do || verb == dont {
		side = &c.ours
	}
	wasOn := side.on(option)
	if err := c.send(side.answer(option, verb == will || verb == do)); err != nil {
		return err
	}
	if verb == will && option == optComPort && !wasOn && side.on(option) {
		// Clients show no modem lines until they have been told of them once.
		return c.comPort(NotifyModemState, nil)
	}
	return nil
}

func (c *Conn) subnegotiate() error {
	var body []byte
	for range maxSubnegotiation {
		b, err := c.in.ReadByte()
		escaped := err == nil && b == iac
		if escaped {
			b, err = c.in.ReadByte()
		}
		switch {
		case err != nil:
			return err
		case !escaped || b == iac:
			body = append(body, b)
		case b == se && len(body) >= 2 && body[0] == optComPort && c.handler.ComPort != nil:
			// Using the option is agreeing to it: pyserial sends no WILL if our DO gets there first.
			if err := c.negotiate(will, optComPort); err != nil {
				return err
			}
			return c.comPort(Command(body[1]), body[2:])
		default:
			return nil
		}
	}
	return fmt.Errorf("telnet: an option's parameters run past %d bytes", maxSubnegotiation)
}

// Write sends p as data.
func (c *Conn) Write(p []byte) (int, error) {
	wire := escape(p)
	if !c.ours.on(optBinary) {
		wire = padBareCR(wire)
	}
	if err := c.send(wire); err != nil {
		return 0, err
	}
	return len(p), nil
}

// Binary reports whether either direction is in binary mode.
func (c *Conn) Binary() bool { return c.ours.on(optBinary) || c.theirs.on(optBinary) }

// Break asks the peer to send a BREAK down its serial line.
func (c *Conn) Break() error { return c.send([]byte{iac, brk}) }

func (c *Conn) send(wire []byte) error {
	if len(wire) == 0 {
		return nil
	}
	c.writing.Lock()
	defer c.writing.Unlock()
	_, err := c.out.Write(wire)
	return err
}

func escape(p []byte) []byte { return bytes.ReplaceAll(p, []byte{iac}, []byte{iac, iac}) }

// padBareCR follows each CR that no LF follows with a NUL, as text mode requires.
func padBareCR(p []byte) []byte {
	padded := make([]byte, 0, len(p)+1)
	for i, b := range p {
		padded = append(padded, b)
		if b == '\r' && (i+1 == len(p) || p[i+1] != '\n') {
			padded = append(padded, 0)
		}
	}
	return padded
}
