package line

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"consoled/internal/config"
	"consoled/internal/telnet"
)

const (
	dialTimeout  = 20 * time.Second // to connect and log in
	breakTimeout = 5 * time.Second
	// sendChunk is the most that a cancelled Send leaves on its way to the device.
	sendChunk = 2048
)

// A remote is a Line over a network connection.
type remote struct {
	io.Reader
	io.Closer
	out       io.Writer
	sendBreak func() error
	turn      chan struct{} // held by the write under way, which may outlast the call that began it
}

// Dial connects to a port's tcp://, telnet:// or ssh:// device. The context bounds only the dialling.
func Dial(ctx context.Context, port config.Port) (Line, error) {
	target, err := port.RemoteURL()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	// A console can be silent for months, so only keepalives show that its server has gone.
	dialer := net.Dialer{KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 30 * time.Second, Interval: 10 * time.Second, Count: 3}}
	conn, err := dialer.DialContext(ctx, "tcp", target.Host)
	if err != nil {
		return nil, fmt.Errorf("cannot reach %s: %w", port.Device, err)
	}
	r := &remote{Reader: conn, Closer: conn, out: conn, turn: make(chan struct{}, 1)}
	r.sendBreak = func() error { return errors.New("raw TCP cannot carry a BREAK: use a telnet:// device") }
	inTime := context.AfterFunc(ctx, func() { conn.Close() })
	switch target.Scheme {
	case "telnet":
		var codec *telnet.Conn
		codec, err = telnet.Client(conn)
		r.Reader, r.out, r.sendBreak = codec, codec, codec.Break
	case "ssh":
		err = r.logIn(conn, target, port)
	}
	if !inTime() {
		err = ctx.Err()
	}
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("cannot log in to %s: %w", port.Device, err)
	}
	return r, nil
}

// await runs write after those before it, but stops waiting when ctx ends: an SSH channel
// has no deadlines, and a telnet write cut short could split an escape.
func (r *remote) await(ctx context.Context, write func() error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	select {
	case r.turn <- struct{}{}:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	done := make(chan error, 1)
	go func() {
		done <- write()
		<-r.turn
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Send implements Line.
func (r *remote) Send(ctx context.Context, p []byte) (sent int, err error) {
	for sent < len(p) {
		chunk := string(p[sent:min(sent+sendChunk, len(p))])
		if err := r.await(ctx, func() error { _, err := io.WriteString(r.out, chunk); return err }); err != nil {
			return sent, err
		}
		sent += len(chunk)
	}
	return sent, nil
}

// Break implements Line.
func (r *remote) Break() error {
	ctx, cancel := context.WithTimeoutCause(context.Background(), breakTimeout, errors.New("the far end does not answer"))
	defer cancel()
	return r.await(ctx, r.sendBreak)
}

// Configure implements Line. Speed and framing belong to the far end.
func (r *remote) Configure(config.Line) error { return ErrNotSerial }
