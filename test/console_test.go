package test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"consoled/gateway/session"
	"consoled/internal/config"
	"consoled/internal/daemon"
	"consoled/ports"
	"consoled/ports/line"
	"consoled/test/rig"
)

func oneWire(t *testing.T) (*rig.Rig, *rig.Wire) {
	t.Parallel()
	r := rig.Start(t, rig.Options{Wires: []string{"sw1"}})
	return r, r.Wire("sw1")
}

func awaitClients(r *rig.Rig, port string, n int) {
	r.Await(port, "attached to", func(info ports.Info) bool { return len(info.Clients) == n })
}

func TestPipePassesEveryByteBothWays(t *testing.T) {
	r, wire := oneWire(t)
	pipe := r.Pipe("ann:sw1", "")
	pipe.Send(allBytes())
	wire.Expect(allBytes())
	wire.Print(allBytes())
	pipe.Expect(allBytes())
	pipe.Stdin.Close()
	wantEqual(t, pipe.Wait(), rig.Result{Stdout: allBytes()})
	wantEqual(t, wire.String(), allBytes())
	wantEqual(t, r.Local("log", "sw1", "--raw"), rig.Result{Stdout: allBytes()})
}

func TestPipeDrainsItsInputBeforeItEnds(t *testing.T) {
	r, wire := oneWire(t)
	input := numbered(0, 30_000)
	wantEqual(t, r.Run("ann:sw1", "", input).Status, 0)
	wire.Expect(input)
}

func numbered(from, to int) string {
	var lines strings.Builder
	for i := from; i < to; i++ {
		fmt.Fprintf(&lines, "line %07d of the stream\n", i)
	}
	return lines.String()
}

func TestDirectAttachIsOneBannerLineAndSendsNothing(t *testing.T) {
	r, wire := oneWire(t)
	wire.Print("old prompt#")
	awaitLog(r, "sw1", "old prompt#")
	for _, login := range []string{"ann:sw1", "ann+sw1", "ann:1", "ANN:port01", "ann:SW1"} {
		c := r.Attach(login)
		wire.Print("new\n")
		wantEqual(t, c.Expect("new\n"), "")
		wantEqual(t, strings.Count(c.String(), "\n"), 2)
		c.Send("\x14q")
		wantEqual(t, c.Wait().Status, 0)
	}
	r.Attach("ann:sw1").Send("x")
	wantEqual(t, wire.Expect("x"), "")
	wantEqual(t, wire.Termios().Cflag&unix.HUPCL, 0)
}

func TestEscapeKeys(t *testing.T) {
	r, wire := oneWire(t)
	c := r.Attach("ann:sw1")
	for _, step := range [][2]string{
		{"?", "take the keyboard"}, {"w", "ann has the keyboard"}, {"z", "nothing was sent"}, {"\x1b[A", "nothing was sent"},
		{"p", "ann paused recording"}, {"p", "ann resumed recording"}, {"s19200 7e1\r", "ann set the line to 19200 7E1"},
	} {
		c.Send("\x14" + step[0])
		c.Expect(step[1])
	}
	wantEqual(t, wire.Termios().Ospeed, 19200)
	wantIn(t, r.Must("ann", "ports"), "temporary")
	c.Send("\x14\x14\x03end")
	wantEqual(t, wire.Expect("end"), "\x14\x03")
}

func TestConserversEscape(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{Wires: []string{"sw1"}, Tables: map[string]string{"ssh": `escape = "ctrl-e c"`}})
	c := r.Attach("ann:sw1")
	const keys = "\x14\x05x\x05\x1b[Dmore\x05é"
	c.Send(keys + "\x05c.")
	wantEqual(t, c.Wait().Status, 0)
	r.Wire("sw1").Expect(keys)
}

func TestATerminalFedFromAFileStaysForTheAnswer(t *testing.T) {
	r, wire := oneWire(t)
	rig.Eventually(t, "an answer comes in time", func() bool { // on a busy machine, not every one does
		c := r.Terminal("ann:sw1", "")
		c.Send("\x03ask")
		c.Stdin.Close()
		wire.Expect("\x03ask")
		time.Sleep(100 * time.Millisecond) // the device thinks
		wire.Print("answer")
		result := c.Wait()
		wantEqual(t, result.Status, 0)
		return strings.Contains(result.Stdout, "answer")
	})
}

func TestLinesTypedAtATerminalArriveWholeOrNotAtAll(t *testing.T) {
	r, wire := oneWire(t)
	for _, step := range [][2]string{
		{"lost\r\x1b[A", "cancelled"}, {"lost\r\x03", "interrupted"}, {"a\r\nb\x04", "sent to sw1: 2"}, {"c\n\nd", "sent to sw1: 3"},
	} {
		c := r.Terminal("ann", "send sw1 --no-verify")
		c.Expect("Ctrl-D")
		c.Send(step[0])
		c.Stdin.Close()
		wantIn(t, c.Wait().Stdout, step[1])
	}
	wantEqual(t, wire.Expect("d\r"), "a\rb\rc\r\r")
}

func TestOneKeyboardAndADeliberateTakeover(t *testing.T) {
	r, wire := oneWire(t)
	ann, bob, vic := r.Attach("ann:sw1"), r.Attach("bob:sw1"), r.Attach("vic:sw1")
	wantIn(t, bob.String(), "ann has the keyboard")
	bob.Send("lost")
	bob.Expect("input was dropped")
	vic.Send("\x14f")
	vic.Expect("denied")
	bob.Send("\x14f")
	ann.Expect("bob took the keyboard from ann")
	bob.Expect("you took the keyboard from ann")
	ann.Send("lost")
	ann.Expect("input was dropped")
	bob.Send("kept")
	wantEqual(t, wire.Expect("kept"), "")
	wire.Print("for all")
	for _, c := range []*rig.Client{ann, bob, vic} {
		c.Expect("for all")
	}
	wantIn(t, r.Must("vic", "who"), "ann", "bob", "vic")
	wantIn(t, r.Must("ann", "audit --user bob"), "login", "attach", "takeover")

	r.Must("ann", "kick sw1 bob")
	wantIn(t, bob.Wait().Stdout, "ann took you off sw1")
	r.Must("ann", "kick vic")
	wantEqual(t, vic.Wait().Status, 1)
	r.Fails("ann", "kick sw1 bob", 1, "nobody to take off")
}

func TestUnplugKeepsClientsAndDropsTheirKeys(t *testing.T) {
	r, wire := oneWire(t)
	c := r.Attach("ann:sw1")
	wire.Unplug()
	c.Expect("was unplugged")
	c.Send("reload\r")
	c.Expect("input was dropped")
	wire.Plug()
	wire.Print("booting")
	c.Expect("sw1 is connected")
	c.Expect("booting")
	c.Send("x")
	wantEqual(t, wire.Expect("x"), "")
	wantEqual(t, strings.Count(c.String(), "was unplugged"), 1)
	wantIn(t, r.Must("ann", "events"), "unplugged")
}

func TestAStalledClientSlowsNobodyAndAPipeCatchesUp(t *testing.T) {
	r, wire := oneWire(t)
	stalled := func(terminal bool) io.Reader {
		session, err := r.Dial("bob:sw1").NewSession()
		rig.Check(t, err)
		if terminal {
			rig.Check(t, session.RequestPty("xterm", 24, 80, nil))
		}
		out, err := session.StdoutPipe()
		rig.Check(t, err)
		_, err = session.StdinPipe()
		rig.Check(t, errors.Join(err, session.Shell()))
		return out
	}
	pipe, terminal, live := stalled(false), stalled(true), r.Pipe("vic:sw1", "")
	awaitClients(r, "sw1", 3)
	stream := numbered(0, 160_000) // beyond SSH's window and the ring together
	wire.Print(stream)
	wantEqual(t, live.Expect(stream), "")

	late, skipped := rig.NewBuffer(t), rig.NewBuffer(t)
	go io.Copy(late, pipe)        //nolint:errcheck // ends with the connection
	go io.Copy(skipped, terminal) //nolint:errcheck // likewise
	wantEqual(t, late.Expect(stream), "")
	skipped.Expect("fell behind and missed")
}

func TestADeviceThatNeverReadsTrapsNobody(t *testing.T) {
	r, wire := oneWire(t)
	wire.Deaf.Lock()
	defer wire.Deaf.Unlock()
	c := r.Attach("ann:sw1")
	c.Send(strings.Repeat("x", 3*session.MaxQueuedInput))
	c.Expect("is dropped")
	c.Send("\x14q")
	wantEqual(t, c.Wait().Status, 0)
}

func TestKeyMaps(t *testing.T) {
	r, wire := oneWire(t)
	r.Must("ann", "port set sw1 backspace=ctrl-h enter=cr newline=crlf wake=true")
	c := r.Attach("ann:sw1")
	c.Send("a\x7f\nb\r\n.")
	wantEqual(t, wire.Expect("."), "\ra\b\rb\r")
	wire.Print("one\ntwo\n")
	c.Expect("one\r\ntwo\r\n")
	wantEqual(t, r.Must("ann", "log sw1 --raw"), "one\ntwo\n")
}

// uart is the hardware that a pseudo-terminal lacks.
type uart struct {
	line.Serial
	breaks  atomic.Int32
	noBreak atomic.Bool
	hurried atomic.Bool
	unsent  atomic.Int32 // held back by flow control
}

func (u *uart) Discard() error {
	u.unsent.Store(0)
	return nil
}

func (u *uart) Break() error {
	if u.noBreak.Load() {
		return unix.ENOTTY
	}
	u.breaks.Add(1)
	return nil
}

func (u *uart) Hurry(on bool) { u.hurried.Store(on) }

func (u *uart) Health() line.Health {
	return line.Health{Modem: &line.Modem{}, Errors: &line.Errors{Framing: 7, Overrun: 2}, Unsent: int(u.unsent.Load())}
}

func withUART(t *testing.T) (*rig.Rig, *uart) {
	t.Parallel()
	u := new(uart)
	return rig.Start(t, rig.Options{Wires: []string{"sw1"}, Daemon: func(o *daemon.Options) {
		o.Open = func(ctx context.Context, path string, settings config.Port) (line.Line, error) {
			l, err := ports.OpenLine(ctx, path, settings)
			u.Serial, _ = l.(line.Serial)
			return u, err
		}
	}}), u
}

func TestEachWayToBreakSendsOneAndAWatcherNone(t *testing.T) {
	r, u := withUART(t)
	sshBreak := func(c *rig.Client) bool {
		sent, err := c.Session.SendRequest("break", true, []byte{0, 0, 3, 0xe8})
		rig.Check(t, err)
		return sent
	}
	r.Must("bob", "break sw1")
	ann, bob := r.Attach("ann:sw1"), r.Attach("bob:sw1")
	wantEqual(t, sshBreak(ann), true)
	ann.Expect("BREAK sent")
	ann.Send("\x14b")
	ann.Expect("BREAK sent")

	wantEqual(t, sshBreak(bob), false)
	bob.Expect("BREAK was not sent")
	r.Fails("bob", "break sw1", 1, "ann has the keyboard")
	r.Must("ann", "port set sw1 baud=115200")
	u.noBreak.Store(true)
	ann.Send("\x14b")
	ann.Expect("BREAK was not sent")
	wantEqual(t, u.breaks.Load(), 3)
	wantEqual(t, strings.Count(r.Must("ann", "audit"), " break "), 3)
}

func TestWhatFlowControlHoldsBackIsNeverSentLate(t *testing.T) {
	r, u := withUART(t)
	c := r.Attach("ann:sw1")
	u.unsent.Store(7)
	c.Send("\x14q")
	c.Wait()
	wantEqual(t, u.unsent.Load(), 0)

	u.unsent.Store(7)
	r.Fails("ann", "break sw1", 1, "would not go out")
	r.Must("ann", "port set sw1 flow=rtscts")
	r.Fails("ann", "break sw1", 1, "CTS is low")
	wantEqual(t, u.breaks.Load(), 0)
	r.Must("ann", "port set sw1 flow=none")
	r.Must("ann", "break sw1")
}

func TestLatencyIsLowOnlyWhileSomeoneHoldsTheKeyboard(t *testing.T) {
	r, u := withUART(t)
	r.Attach("vic:sw1")
	wantEqual(t, u.hurried.Load(), false)
	ann := r.Attach("ann:sw1")
	rig.Eventually(t, "it hurries", u.hurried.Load)
	ann.Conn.Close()
	rig.Eventually(t, "it rests", func() bool { return !u.hurried.Load() })
}

func TestDoctorExplainsASilentPort(t *testing.T) {
	r, _ := withUART(t)
	r.Must("ann", "port set sw1 flow=rtscts")
	r.Must("ann", "pause sw1")
	rig.Check(t, os.Chmod(filepath.Join(r.StateDir, "ssh_host_ed25519_key"), 0o644))
	wantIn(t, r.Must("ann", "doctor sw1"), "nothing has been received", "CTS is low", "flow=none", "7 framing", "2 overruns", "resume sw1", "chmod")
	wantNotIn(t, r.Must("vic", "doctor"), r.StateDir)
	wantEqual(t, r.Wire("sw1").String(), "")
}
