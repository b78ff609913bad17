// Package xmodem owns file transfer over a console: XMODEM with a checksum or a CRC,
// XMODEM-1K, and YMODEM with one file, in both directions.
package xmodem

import (
	"bytes"
	"context"
	"errors"
	"time"
)

// A Line is the console that a transfer runs over.
type Line interface {
	// Next blocks for some output, and returns all that came since the last call.
	Next(ctx context.Context) ([]byte, error)
	Send(ctx context.Context, p []byte) error
}

// A Protocol is one of the XMODEM family. In each, the receiver chooses between checksum and CRC.
type Protocol string

// The protocols. Only YMODEM carries a size: the others pad the last block with 0x1A.
const (
	Checksum Protocol = "xmodem-checksum"
	XModem   Protocol = "xmodem"
	XModem1K Protocol = "xmodem-1k"
	YModem   Protocol = "ymodem"
)

// Options describe one transfer.
type Options struct {
	Protocol Protocol
	Name     string // of the file to send
	Size     int64  // of the file to send
	// Progress is called after each block. The total is negative when it is unknown.
	Progress func(done, total int64)
	// Ready can keep Receive from asking for the file, or from asking again.
	Ready func() error
	// Rest is given, at the end, the output since our first byte that no good packet followed:
	// a prompt, or why the device stopped.
	Rest func([]byte)
}

// Ways for a transfer to fail.
var (
	ErrNotStarted = errors.New("the device did not start a transfer")
	ErrCancelled  = errors.New("the device cancelled the transfer")
	errSilent     = errors.New("the device stopped answering")
	errNoisy      = errors.New("too many damaged blocks: check the cable and flow control, or lower the baud rate")
)

const (
	soh     = 0x01 // opens a short block
	stx     = 0x02 // opens a long block
	eot     = 0x04
	ack     = 0x06
	nak     = 0x15 // also asks to start with checksums
	can     = 0x18
	padding = 0x1a
	wantCRC = 'C'

	shortBlock = 128
	longBlock  = 1024
	maxTries   = 10 // for one block
	maxHeard   = 1 << 20

	patience   = time.Minute // for the other end to start, or to write its flash
	blockWait  = 10 * time.Second
	askEvery   = 3 * time.Second
	byteWait   = time.Second
	settleTime = 200 * time.Millisecond
)

// A transfer is what sending and receiving share.
type transfer struct {
	Options
	line    Line
	unread  []byte
	heard   []byte // for Rest
	spoke   bool
	asked   int // requests so far, which a command line would take for typing
	crc     bool
	closing bool // only the packet that ends the transfer is left
	started bool // the other end is in the protocol, so it must be told if we give up
}

func (t *transfer) send(ctx context.Context, p ...byte) error {
	t.spoke = true
	return t.line.Send(ctx, p)
}

// accept notes that all the output read so far belonged to the transfer.
func (t *transfer) accept() { t.started, t.heard = true, append(t.heard[:0], t.unread...) }

// read returns the next byte, or errSilent when none has come by the deadline.
func (t *transfer) read(ctx context.Context, deadline time.Time) (byte, error) {
	for len(t.unread) == 0 {
		if !time.Now().Before(deadline) {
			return 0, errSilent
		}
		wait, cancel := context.WithDeadlineCause(ctx, deadline, errSilent)
		p, err := t.line.Next(wait)
		if err != nil && wait.Err() != nil {
			err = context.Cause(wait)
		}
		cancel()
		if t.unread = p; len(p) == 0 && err != nil {
			return 0, err
		}
		if t.spoke && len(t.heard) < maxHeard {
			t.heard = append(t.heard, p...)
		}
	}
	b := t.unread[0]
	t.unread = t.unread[1:]
	return b, nil
}

// readControl is read for a byte between blocks, where two CANs in a row end the transfer.
func (t *transfer) readControl(ctx context.Context, deadline time.Time) (byte, error) {
	b, err := t.read(ctx, deadline)
	if b == can {
		if b, err = t.read(ctx, deadline); b == can {
			return 0, ErrCancelled
		}
	}
	return b, err
}

// finish takes the other end out of a transfer that failed at ours.
func (t *transfer) finish(ctx context.Context, err error) error {
	t.Rest(t.heard)
	if err == nil || errors.Is(err, ErrCancelled) || !t.started && t.asked == 0 {
		return err
	}
	// The backspaces rub our bytes out of a command line, if the program has gone or never ran.
	farewell := bytes.Repeat([]byte{'\b'}, t.asked)
	if t.started {
		farewell = append(bytes.Repeat([]byte{can}, 8), bytes.Repeat([]byte{'\b'}, 8)...)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), byteWait)
	defer cancel()
	_ = t.send(ctx, farewell...)
	return err
}

// check returns the bytes that follow a block's data.
func (t *transfer) check(data []byte) []byte {
	if !t.crc {
		var sum byte
		for _, b := range data {
			sum += b
		}
		return []byte{sum}
	}
	var crc uint16
	for _, b := range data {
		crc ^= uint16(b) << 8
		for range 8 {
			crc = crc<<1 ^ crc>>15*0x1021
		}
	}
	return []byte{byte(crc >> 8), byte(crc)}
}
