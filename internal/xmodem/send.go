package xmodem

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"
)

// maxName keeps YMODEM's header, with the size, inside a short block: all that some bootloaders take.
const maxName = 100

// Send gives o.Size bytes of file to a receiver on the line. It sends nothing until one asks.
func Send(ctx context.Context, line Line, file io.Reader, o Options) error {
	if o.Protocol == YModem && (o.Name == "" || len(o.Name) > maxName) {
		return fmt.Errorf("YMODEM needs a file name of 1 to %d bytes", maxName)
	}
	t := &transfer{Options: o, line: line}
	return t.finish(ctx, t.sendFile(ctx, file))
}

func (t *transfer) sendFile(ctx context.Context, file io.Reader) error {
	if err := t.awaitReceiver(ctx); err != nil {
		return err
	}
	if t.Protocol == YModem {
		if err := t.sendBlock(ctx, 0, fmt.Appendf(nil, "%s\x00%d", t.Name, t.Size), 0); err != nil {
			return err
		}
		if err := t.awaitRequest(ctx); err != nil {
			return err
		}
	}
	buffer := make([]byte, longBlock)
	for number, done := byte(1), int64(0); done < t.Size; number++ {
		size := int64(shortBlock)
		// Short blocks finish the file, so that none is padded by more than 127 bytes.
		if t.crc && (t.Protocol == XModem1K || t.Protocol == YModem) && t.Size-done > longBlock-shortBlock {
			size = longBlock
		}
		data := buffer[:min(size, t.Size-done)]
		if _, err := io.ReadFull(file, data); err != nil {
			return fmt.Errorf("the file ended before its %d bytes: %w", t.Size, err)
		}
		if err := t.sendBlock(ctx, number, data, padding); err != nil {
			return err
		}
		done += int64(len(data))
		t.Progress(done, t.Size)
	}
	t.closing = t.Protocol != YModem
	if err := t.deliver(ctx, []byte{eot}); err != nil || t.closing {
		return err
	}
	if err := t.awaitRequest(ctx); err != nil {
		return err
	}
	t.closing = true
	return t.sendBlock(ctx, 0, nil, 0) // no further file
}

// awaitReceiver waits for a request that silence follows, which tells it from a C in a message.
func (t *transfer) awaitReceiver(ctx context.Context) error {
	giveUp := time.Now().Add(patience)
	for asked := false; ; {
		deadline := giveUp
		if asked {
			deadline = time.Now().Add(settleTime)
		}
		b, err := t.readControl(ctx, deadline)
		switch {
		case errors.Is(err, errSilent) && asked:
			t.started = true
			return nil
		case errors.Is(err, errSilent):
			return ErrNotStarted
		case err != nil:
			return err
		}
		asked, t.crc = b == wantCRC || b == nak, b == wantCRC
	}
}

func (t *transfer) awaitRequest(ctx context.Context) error {
	for deadline := time.Now().Add(patience); ; {
		if b, err := t.readControl(ctx, deadline); err != nil {
			return err
		} else if b == wantCRC || b == nak {
			t.accept()
			return nil
		}
	}
}

func (t *transfer) sendBlock(ctx context.Context, number byte, data []byte, fill byte) error {
	start, size := byte(soh), shortBlock
	if len(data) > shortBlock {
		start, size = stx, longBlock
	}
	data = slices.Concat(data, bytes.Repeat([]byte{fill}, size-len(data)))
	return t.deliver(ctx, slices.Concat([]byte{start, number, ^number}, data, t.check(data)))
}

// deliver sends a packet until it is acknowledged. Only the receiver calls for a repeat:
// were we to time out too, a slow one would acknowledge twice and fall out of step.
func (t *transfer) deliver(ctx context.Context, packet []byte) error {
	for range maxTries {
		t.unread = nil
		if err := t.send(ctx, packet...); err != nil {
			return err
		}
		if again, err := t.awaitAnswer(ctx); !again {
			return err
		}
	}
	return errNoisy
}

// awaitAnswer reports whether the receiver asks for the packet again.
func (t *transfer) awaitAnswer(ctx context.Context) (again bool, err error) {
	deadline := time.Now().Add(patience)
	// Some receivers say C for NAK. One may have crossed with the packet, but not two.
	for requests, stray := 0, 0; requests < 2; {
		talking := stray > 1 // one byte is only a damaged answer
		b, err := t.readControl(ctx, deadline)
		switch {
		case errors.Is(err, errSilent) && talking && t.closing:
			// A receiver that flushes its terminal as it exits can lose the last ACK, and a prompt
			// comes in its place. It has acknowledged every block.
			return false, nil
		case err != nil:
			return false, err
		case b == ack || b == nak:
			t.accept()
			return b == nak, nil
		case b == wantCRC && !talking:
			requests++
		default:
			if stray++; t.closing && stray > 1 && stray <= longBlock {
				deadline = time.Now().Add(byteWait)
			}
		}
	}
	return true, nil
}
