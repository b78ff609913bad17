// Package line owns what a port talks through: a tty, or a TCP, telnet or SSH connection.
package line

import (
	"context"
	"errors"

	"consoled/internal/config"
)

// A Line is an open connection to a device. One goroutine reads while others call the rest.
type Line interface {
	// Read waits for output. Any error but ErrGap ends the line.
	Read(p []byte) (int, error)
	// Send writes all of p, unless ctx ends or the line closes first.
	Send(ctx context.Context, p []byte) (int, error)
	Configure(config.Line) error
	// Break sends a BREAK, or says why it was not sent.
	Break() error
	// Close frees a waiting Read or Send.
	Close() error
}

// A Serial is a Line with a UART at this end.
type Serial interface {
	Line
	SetDTR(on bool) error
	SetRTS(on bool) error
	// Hurry trades CPU for latency while someone holds the keyboard.
	Hurry(on bool)
	// Discard drops what the kernel has not sent yet.
	Discard() error
	Health() Health
}

// Health is what a UART knows of its cable. A nil part is one that the driver does not report.
type Health struct {
	Modem  *Modem
	Errors *Errors
	Unsent int // bytes that the kernel has yet to send
}

// Modem holds the control lines that the device drives.
type Modem struct{ CTS, DSR, DCD, RI bool }

// Errors counts what the UART has received badly.
type Errors struct{ Framing, Parity, Overrun int }

// ErrNotSerial is the answer to a request that only a UART can serve.
var ErrNotSerial = errors.New("this port is not a local serial line")

// ErrGap from Read says that output may have been lost at this point.
var ErrGap = errors.New("output may have been lost here")
