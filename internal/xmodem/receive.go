package xmodem

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"time"
)

var (
	errDamaged = errors.New("damaged block")
	errEnd     = errors.New("end of file")
)

// Receive asks a sender on the line for one file, and writes it to w.
func Receive(ctx context.Context, line Line, w io.Writer, o Options) error {
	t := &transfer{Options: o, line: line, crc: o.Protocol != Checksum}
	return t.finish(ctx, t.receiveFile(ctx, w))
}

func (t *transfer) receiveFile(ctx context.Context, w io.Writer) error {
	if err := t.settle(ctx); err != nil {
		return err
	}
	total, done := int64(-1), int64(0)
	if t.Protocol == YModem {
		name, size, err := t.receiveHeader(ctx)
		if err != nil {
			return err
		}
		if name == "" {
			t.started, t.asked = false, 0
			return errors.New("the device had no file to send")
		}
		total = size
	}
	for number, reply := byte(1), t.request(); ; number, reply = number+1, ack {
		data, err := t.receiveBlock(ctx, number, reply)
		if errors.Is(err, errEnd) {
			break
		} else if err != nil {
			return err
		}
		if total >= 0 {
			data = data[:min(int64(len(data)), total-done)]
		}
		if _, err := w.Write(data); err != nil {
			return err
		}
		done += int64(len(data))
		t.Progress(done, total)
	}
	if done < total {
		return fmt.Errorf("the device announced %d bytes and sent %d", total, done)
	}
	if err := t.send(ctx, ack); err != nil || t.Protocol != YModem {
		return err
	}
	name, _, err := t.receiveHeader(ctx)
	if name != "" {
		return errors.New("the first file is complete, but the device has more: send one at a time")
	}
	return err
}

// request is the byte that asks for a file's first block.
func (t *transfer) request() byte {
	if t.crc {
		return wantCRC
	}
	return nak
}

// receiveHeader reads YMODEM's block 0. The size is negative if the sender gives none.
func (t *transfer) receiveHeader(ctx context.Context) (string, int64, error) {
	data, err := t.receiveBlock(ctx, 0, t.request())
	if err != nil {
		return "", 0, err
	}
	name, details, _ := bytes.Cut(data, []byte{0})
	size := int64(-1)
	_, _ = fmt.Sscanf(string(details), "%d", &size)
	return string(name), size, t.send(ctx, ack)
}

// receiveBlock sends reply, then returns the data of the block with the wanted number.
func (t *transfer) receiveBlock(ctx context.Context, want, reply byte) ([]byte, error) {
	opening, ended := reply != ack, false
	tries, wait := maxTries, blockWait
	if !t.started {
		tries, wait = int(patience/askEvery), askEvery
	}
	var err error
	for try := range tries {
		if !t.started {
			if err := t.Ready(); err != nil {
				return nil, err
			}
			if t.asked++; t.Protocol == XModem && try == tries/2 {
				t.crc, reply = false, nak // the oldest senders know no CRC
			}
		}
		if err := t.send(ctx, reply); err != nil {
			return nil, err
		}
		if reply = nak; opening {
			reply = t.request()
		}
		var number byte
		var data []byte
		number, data, err = t.readPacket(ctx, wait)
		switch {
		case errors.Is(err, errDamaged):
			if err := t.settle(ctx); err != nil {
				return nil, err
			}
		case errors.Is(err, errSilent):
		case err != nil:
			return nil, err
		case data == nil && opening && want == 0: // the last file's EOT again
			reply = ack
		case data == nil && ended:
			t.accept()
			return nil, errEnd
		case data == nil: // noise can look like one EOT, so ask to hear it again
			ended, reply = true, nak
		case number == want:
			t.accept()
			return data, nil
		case number == want-1 && t.started: // our ACK was lost
			reply = ack
		case !t.started:
			t.accept()
			return nil, fmt.Errorf("the device is not sending %s: choose the protocol that it uses", t.Protocol)
		default:
			return nil, fmt.Errorf("block %d came in place of block %d", number, want)
		}
	}
	switch {
	case !t.started:
		return nil, ErrNotStarted
	case errors.Is(err, errSilent):
		return nil, err
	default:
		return nil, errNoisy
	}
}

// readPacket reads a block, or an EOT, for which it returns no data.
func (t *transfer) readPacket(ctx context.Context, wait time.Duration) (number byte, data []byte, err error) {
	size := 0
	for deadline := time.Now().Add(wait); size == 0; {
		b, err := t.readControl(ctx, deadline)
		switch {
		case err != nil || b == eot:
			return 0, nil, err
		case b == soh:
			size = shortBlock
		case b == stx:
			size = longBlock
		case t.started: // before that, it is the sender's greeting
			return 0, nil, errDamaged
		}
	}
	packet := make([]byte, 2+size+len(t.check(nil)))
	for i := range packet {
		if packet[i], err = t.read(ctx, time.Now().Add(byteWait)); err != nil {
			return 0, nil, err
		}
	}
	number, data = packet[0], packet[2:2+size]
	if packet[1] != ^number || !bytes.Equal(packet[2+size:], t.check(data)) {
		return 0, nil, errDamaged
	}
	return number, data, nil
}

// settle discards output until the line is quiet, so that the sender is listening when we speak.
func (t *transfer) settle(ctx context.Context) error {
	for giveUp := time.Now().Add(blockWait); time.Now().Before(giveUp); {
		t.unread = nil
		if _, err := t.read(ctx, time.Now().Add(settleTime)); errors.Is(err, errSilent) {
			break
		} else if err != nil {
			return err
		}
	}
	return nil
}
