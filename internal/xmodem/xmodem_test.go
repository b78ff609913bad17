package xmodem

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// An end is one end of a cable.
type end struct {
	in, out chan []byte
	damage  func([]byte) []byte
}

func cable() (a, b *end) {
	there, back := make(chan []byte, 1024), make(chan []byte, 1024)
	return &end{back, there, slices.Clone[[]byte]}, &end{there, back, slices.Clone[[]byte]}
}

func (e *end) Next(ctx context.Context) ([]byte, error) {
	select {
	case p := <-e.in:
		return p, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (e *end) Send(_ context.Context, p []byte) error {
	e.out <- e.damage(p)
	return nil
}

func sample(size int) []byte {
	file := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(file)
	return file
}

func options(protocol Protocol, file []byte) Options {
	return Options{Protocol: protocol, Name: "file.bin", Size: int64(len(file)), Progress: func(_, _ int64) {}, Ready: func() error { return nil }, Rest: func([]byte) {}}
}

// arrived is what a receiver holds once file has been sent.
func arrived(protocol Protocol, file []byte) []byte {
	if protocol == YModem {
		return file
	}
	return slices.Concat(file, bytes.Repeat([]byte{padding}, -len(file)&(shortBlock-1)))
}

func exchange(ctx context.Context, a, b *end, send, receive Options, file []byte) (got []byte, sendErr, receiveErr error) {
	sent := make(chan error)
	go func() { sent <- Send(ctx, a, bytes.NewReader(file), send) }()
	var out bytes.Buffer
	receiveErr = Receive(context.WithoutCancel(ctx), b, &out, receive)
	return out.Bytes(), <-sent, receiveErr
}

func TestFilesCrossANoisyLine(t *testing.T) {
	for _, protocol := range []Protocol{Checksum, XModem, XModem1K, YModem} {
		for _, size := range []int{0, 1, 128, 897, 1024, 1025, 300_000} {
			t.Run(fmt.Sprint(protocol, "/", size), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					a, b := cable()
					for seed, e := range []*end{a, b} {
						random, packets := rand.New(rand.NewPCG(uint64(seed), uint64(size))), 0
						e.damage = func(p []byte) []byte {
							p = slices.Clone(p)
							// The last ACK is spared: no protocol can confirm that one.
							if packets++; (len(p) > 1 || packets < size/longBlock) && random.IntN(8) == 0 {
								i := random.IntN(len(p))
								if p[i] ^= 0x40; random.IntN(2) == 0 {
									return slices.Delete(p, i, i+1)
								}
							}
							return p
						}
					}
					file := sample(size)
					got, sendErr, receiveErr := exchange(t.Context(), a, b, options(protocol, file), options(protocol, nil), file)
					if sendErr != nil || receiveErr != nil || !bytes.Equal(got, arrived(protocol, file)) {
						t.Errorf("got %d bytes; send: %v; receive: %v", len(got), sendErr, receiveErr)
					}
				})
			})
		}
	}
}

func TestNothingIsSentUntilAReceiverAsks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := cable()
		b.out <- []byte("C")
		b.out <- []byte("isco IOS Software\r\nRouter>")
		err := Send(t.Context(), a, strings.NewReader("x"), options(YModem, []byte("x")))
		if !errors.Is(err, ErrNotStarted) || len(b.in) > 0 {
			t.Errorf("sent %d packets: %v", len(b.in), err)
		}
	})
}

func TestCancellingTellsTheOtherEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := cable()
		a.damage = func(p []byte) []byte { time.Sleep(time.Second); return p }
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		file := sample(100_000)
		_, sendErr, receiveErr := exchange(ctx, a, b, options(YModem, file), options(YModem, nil), file)
		if !errors.Is(sendErr, context.DeadlineExceeded) || !errors.Is(receiveErr, ErrCancelled) {
			t.Errorf("send: %v; receive: %v", sendErr, receiveErr)
		}
	})
}

func TestTheWrongProtocolIsNamed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := cable()
		file := sample(10)
		_, sendErr, receiveErr := exchange(t.Context(), a, b, options(XModem, file), options(YModem, nil), file)
		if !errors.Is(sendErr, ErrCancelled) || !strings.Contains(fmt.Sprint(receiveErr), "not sending ymodem") {
			t.Errorf("send: %v; receive: %v", sendErr, receiveErr)
		}
	})
}

// A recital is a device that says its packets, one each time it is spoken to, and then hangs up.
type recital struct {
	packets [][]byte
	due     bool
}

func (r *recital) Send(context.Context, []byte) error { r.due = true; return nil }

func (r *recital) Next(context.Context) (p []byte, err error) {
	switch {
	case len(r.packets) == 0:
		return nil, io.ErrClosedPipe
	case !r.due:
		return nil, errSilent
	}
	p, r.packets, r.due = r.packets[0], r.packets[1:], false
	return p, nil
}

func FuzzDevice(f *testing.F) {
	f.Add(slices.Concat([]byte{soh, 1, 254}, make([]byte, 130), []byte("|\x04|\x04")), false)
	f.Add([]byte("C|\x06C|\x15|\x06|\x06C|\x18\x18"), true)
	f.Fuzz(func(t *testing.T, said []byte, ymodem bool) {
		o := options(XModem, said)
		if ymodem {
			o.Protocol = YModem
		}
		o.Progress = func(done, total int64) {
			if done > int64(len(said)) || total >= 0 && done > total {
				t.Errorf("%d of %d bytes moved, out of %d", done, total, len(said))
			}
		}
		packets := bytes.Split(said, []byte("|"))
		_ = Receive(t.Context(), &recital{packets: packets}, io.Discard, o)
		_ = Send(t.Context(), &recital{packets, true}, bytes.NewReader(said), o)
	})
}

func TestAPromptInPlaceOfTheLastACKIsSuccess(t *testing.T) {
	for protocol, acks := range map[Protocol]int{XModem: 2, YModem: 4} {
		synctest.Test(t, func(t *testing.T) {
			a, b := cable()
			b.damage = func(p []byte) []byte {
				if acks -= bytes.Count(p, []byte{ack}); acks == 0 {
					return []byte("\r\nCC@srv1:~$ ")
				}
				return p
			}
			file, rest := sample(100), ""
			send := options(protocol, file)
			send.Rest = func(p []byte) { rest = string(p) }
			if _, err, _ := exchange(t.Context(), a, b, send, options(protocol, nil), file); err != nil || rest != "\r\nCC@srv1:~$ " {
				t.Errorf("%s: got %v, and %q was left", protocol, err, rest)
			}
		})
	}
}

func TestACrashInTheMiddleIsHandedBackAndGetsNoMoreBlocks(t *testing.T) {
	const crash = "\r\nCPU fault\r\nChecking ECC: SUCCESS\r\n"
	file := sample(5 * longBlock)
	for _, sending := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			ours, device := cable()
			said, blocks, rest := 0, 0, ""
			device.damage = func(p []byte) []byte {
				if said++; said < 3 {
					return p
				}
				return map[int][]byte{3: []byte(crash)}[said]
			}
			ours.damage = func(p []byte) []byte { blocks += len(p) / longBlock; return p }
			o, theirs := options(XModem1K, file), options(XModem1K, file)
			o.Rest = func(p []byte) { rest = string(p) }
			if sending {
				_, _, _ = exchange(t.Context(), ours, device, o, theirs, file)
			} else {
				_, _, _ = exchange(t.Context(), device, ours, theirs, o, file)
			}
			if rest != crash || blocks > 2 {
				t.Errorf("sending is %v: %q was handed back, and %d blocks were sent", sending, rest, blocks)
			}
		})
	}
}
