package test

import (
	"context"
	"fmt"
	"io"
	"net"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"consoled/internal/config"
	"consoled/internal/daemon"
	"consoled/ports"
	"consoled/ports/line"
	"consoled/test/rig"
)

const (
	everyDoor = "raw = '127.0.0.1:0'\ntelnet = '127.0.0.1:0'\nrfc2217 = '127.0.0.1:0'"

	telnetBinary  = "\xff\xfb\x00\xff\xfd\x00" // WILL and DO
	telnetComPort = "\xff\xfb\x2c"
	telnetBreak   = "\xff\xf3"
)

// A modem gives a pseudo-terminal the BREAK and modem lines that it lacks, and notes their use.
type modem struct {
	line.Serial
	*signals
}

type signals struct {
	*rig.Buffer
	carrier atomic.Bool
}

func (m modem) note(what ...any) error {
	_, err := fmt.Fprintln(m.signals, what...)
	return err
}

func (m modem) Break() error         { return m.note("BREAK") }
func (m modem) SetDTR(on bool) error { return m.note("DTR", on) }
func (m modem) SetRTS(on bool) error { return m.note("RTS", on) }
func (m modem) Discard() error       { return m.note("discard") }
func (m modem) Health() line.Health {
	return line.Health{Modem: &line.Modem{CTS: true, DCD: m.carrier.Load()}}
}

// withDoors starts the wire sw1 with every door open, and further settings.
func withDoors(t *testing.T, settings string) (*rig.Rig, *rig.Wire, *signals) {
	t.Parallel()
	seen := &signals{Buffer: rig.NewBuffer(t)}
	r := rig.Start(t, rig.Options{Wires: []string{"sw1"}, Tables: map[string]string{"ports.sw1": everyDoor + "\n" + settings}, Daemon: func(o *daemon.Options) {
		o.Open = func(ctx context.Context, path string, settings config.Port) (line.Line, error) {
			l, err := ports.OpenLine(ctx, path, settings)
			if err != nil {
				return nil, err
			}
			return modem{l.(line.Serial), seen}, nil
		}
	}})
	return r, r.Wire("sw1"), seen
}

// announced returns the address that the daemon's log gives after some words.
func announced(t *testing.T, r *rig.Rig, words string) (address string) {
	t.Helper()
	pattern := regexp.MustCompile(words + ` address=(\S+)`)
	rig.Eventually(t, "the log has "+words, func() bool { return pattern.MatchString(r.Logged.String()) })
	all := pattern.FindAllStringSubmatch(r.Logged.String(), -1)
	return all[len(all)-1][1]
}

// A caller is a client of a door. Its Buffer ends with <closed> once the door has hung up.
type caller struct {
	*rig.Buffer
	t    *testing.T
	conn net.Conn
}

func callOn(t *testing.T, conn net.Conn, err error) caller {
	t.Helper()
	rig.Check(t, err)
	t.Cleanup(func() { conn.Close() })
	c := caller{rig.NewBuffer(t), t, conn}
	go io.Copy(c.Buffer, io.MultiReader(endsQuietly{conn}, strings.NewReader("<closed>"))) //nolint:errcheck // neither fails
	return c
}

type endsQuietly struct{ io.Reader }

func (r endsQuietly) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil {
		err = io.EOF
	}
	return n, err
}

func callDoor(t *testing.T, r *rig.Rig, protocol string) caller {
	t.Helper()
	conn, err := net.Dial("tcp", announced(t, r, "protocol="+protocol))
	return callOn(t, conn, err)
}

func (c caller) send(s string) {
	c.t.Helper()
	_, err := io.WriteString(c.conn, s)
	rig.Check(c.t, err)
}

// ask sends an RFC 2217 command, and waits for the answer.
func (c caller) ask(command byte, value, answer string) {
	c.t.Helper()
	c.send("\xff\xfa\x2c" + string([]byte{command}) + value + "\xff\xf0")
	c.Expect("\xff\xfa\x2c" + string([]byte{command + 100}) + answer + "\xff\xf0")
}

func TestEveryDoorCarriesEveryByte(t *testing.T) {
	t.Parallel()
	for protocol, number := range map[string]string{"raw": "4000", "telnet": "23", "rfc2217": "2217"} {
		for _, user := range []string{"tcp:" + protocol, "bob"} {
			t.Run(protocol+" as "+user, func(t *testing.T) {
				r, wire, _ := withDoors(t, "enter = 'lf'\nbackspace = 'ctrl-h'\nnewline = 'crlf'")
				var c caller
				if user == "bob" {
					conn, err := r.Dial(user).Dial("tcp", "sw1:"+number)
					c = callOn(t, conn, err)
				} else {
					c = callDoor(t, r, protocol)
				}
				data := "\r\x00\r\n\x14q" + allBytes()
				onWire := data
				if protocol != "raw" {
					c.send(telnetBinary)
					onWire += "\xff"
				}
				c.send(onWire[:len(onWire)-1]) // which splits the escaped 0xFF
				wire.Expect(data[:len(data)-1])
				c.send("\xff")
				wire.Expect("\xff")
				wire.Print(data)
				c.Expect(onWire)
				wantEqual(t, wire.String(), data)
				wantEqual(t, r.Must("ann", "log sw1 --raw"), data)
				wantIn(t, r.Must("ann", "who --json"), `"user":"`+user+`"`, `"writing":true`)
				wantIn(t, r.Must("ann", "audit --user "+user), "attach", "127.0.0.1")
			})
		}
	}
}

func TestTelnetIsATerminal(t *testing.T) {
	r, wire, seen := withDoors(t, "backspace = 'ctrl-h'\nnewline = 'crlf'")
	c := callDoor(t, r, "telnet")
	c.send("a\r\nb\r\x00c\r")
	wire.Expect("c\r")
	c.send("\n\x7f" + telnetBreak + "d")
	wire.Expect("d")
	wantEqual(t, wire.String(), "a\rb\rc\r\bd")
	wantEqual(t, seen.String(), "BREAK\n")
	wire.Print("one\ntwo")
	c.Expect("one\r\ntwo")
	wire.Unplug()
	c.Expect("\r\n[consoled: sw1: the adapter was unplugged")
}

func TestDoorsShareTheOneKeyboard(t *testing.T) {
	r, wire, seen := withDoors(t, "")
	bob := r.Attach("bob:sw1")
	logger, script, person, com := callDoor(t, r, "raw"), callDoor(t, r, "raw"), callDoor(t, r, "telnet"), callDoor(t, r, "rfc2217")
	awaitClients(r, "sw1", 5)
	script.send("reload\r")
	person.send(telnetBreak)
	com.send(telnetComPort + "\xff\xfa\x2c\x01\x00\x00\x04\xb0\xff\xf0")
	wantEqual(t, script.Expect("<closed>"), "")
	wantIn(t, person.Expect("<closed>"), "bob has the keyboard")
	com.Expect("<closed>")
	wantEqual(t, wire.String()+seen.String(), "")
	wantNotIn(t, r.Must("ann", "log sw1 -t"), "1200 8N1")

	bob.Send("\x14q")
	bob.Wait()
	logger.send("now")
	wire.Expect("now")
	r.Must("ann", "kick sw1 tcp:raw")
	wantEqual(t, logger.Expect("<closed>"), "")
}

func TestAScriptThatReconnectsIsHeard(t *testing.T) {
	r, wire, _ := withDoors(t, "")
	for _, word := range []string{"one", "two", "three"} {
		c := callDoor(t, r, "raw")
		c.send(word)
		wire.Expect(word)
		c.conn.Close()
	}
}

func TestRFC2217SettingsReturnWhenTheClientLeaves(t *testing.T) {
	r, wire, seen := withDoors(t, "")
	c := callDoor(t, r, "rfc2217")
	c.send(telnetBinary + telnetComPort)
	c.Expect("\x2c\x6b\x10") // CTS
	for _, step := range []struct {
		command       byte
		value, answer string
	}{
		{0, "", "consoled test"},
		{1, "\x00\x00\x00\x00", "\x00\x00\x25\x80"}, {1, "\x00\x01\xc2\x00", "\x00\x01\xc2\x00"}, {1, "\x00\x00\x00\x01", "\x00\x01\xc2\x00"},
		{2, "\x07", "\x07"}, {2, "\x09", "\x07"}, {3, "\x03", "\x03"}, {3, "\x06", "\x03"}, {4, "\x02", "\x02"}, {4, "\x03", "\x02"},
		{5, "\x03", "\x03"}, {5, "\x11", "\x03"}, {5, "\x0d", "\x10"},
		{5, "\x05", "\x05"}, {5, "\x05", "\x05"}, {5, "\x04", "\x05"}, {5, "\x06", "\x06"},
		{5, "\x08", "\x08"}, {5, "\x09", "\x09"}, {5, "\x07", "\x09"}, {5, "\x0a", "\x0b"}, {5, "\x0c", "\x0c"},
		{11, "\x88", "\x88"}, {12, "\x02", "\x02"},
	} {
		c.ask(step.command, step.value, step.answer)
	}
	wantIn(t, r.Must("ann", "ports"), "115200 7E2", "temporary")
	wantEqual(t, wire.Termios().Ospeed, 115200)
	wantEqual(t, wire.Termios().Cflag&unix.CRTSCTS, unix.CRTSCTS)
	seen.carrier.Store(true)
	c.Expect("\x2c\x6b\x88")

	c.conn.Close()
	awaitClients(r, "sw1", 0)
	wantEqual(t, seen.String(), "BREAK\nDTR false\nRTS false\ndiscard\nDTR true\nRTS true\n")
	wantEqual(t, wire.Termios().Ospeed, 9600)
	wantNotIn(t, r.Must("ann", "ports"), "temporary")
	wantIn(t, r.Must("ann", "audit --user tcp:rfc2217"), "115200 7E2 rtscts", "DTR off", "break")
}

func TestRFC2217SuspendsAndPurgesOutput(t *testing.T) {
	r, wire, _ := withDoors(t, "")
	c := callDoor(t, r, "rfc2217")
	c.send(telnetBinary + telnetComPort + "\xff\xfa\x2c\x08\xff\xf0")
	c.ask(0, "", "consoled test")
	wire.Print("stale")
	r.Await("sw1", "read", func(info ports.Info) bool { return info.Received == 5 })
	c.ask(12, "\x01", "\x01")
	wire.Print("fresh")
	c.send("\xff\xfa\x2c\x09\xff\xf0")
	c.Expect("fresh")
	wantNotIn(t, c.String(), "stale")
	wantEqual(t, r.Must("ann", "log sw1 --raw"), "stalefresh")
}

func TestDoorsFollowAReload(t *testing.T) {
	r, wire, _ := withDoors(t, "allow = ['127.0.0.0/8']")
	raw, person := callDoor(t, r, "raw"), callDoor(t, r, "telnet")
	awaitClients(r, "sw1", 2)
	rig.Check(t, r.Reconfigure("telnet = '127.0.0.1:0'", ""))
	wantIn(t, person.Expect("<closed>"), "this door has been closed")
	raw.send("still here")
	wire.Expect("still here")

	rig.Check(t, r.Reconfigure("127.0.0.0/8", "192.0.2.0/24"))
	raw.Expect("<closed>")
	wantEqual(t, callDoor(t, r, "rfc2217").Expect("<closed>"), "")
	wantIn(t, r.Must("ann", "audit"), "127.0.0.1 is not in the allow list of sw1")
	wantIn(t, fmt.Sprint(r.Reconfigure("allow = ['192.0.2.0/24']", "telnet = ':0'")), "beyond loopback it needs allow")
}

func TestADoorOpensOnceItsAddressIsFree(t *testing.T) {
	t.Parallel()
	older, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Check(t, err)
	r := rig.Start(t, rig.Options{Wires: []string{"sw1"}, Tables: map[string]string{"ports.sw1": fmt.Sprintf("raw = %q", older.Addr())}})
	wantIn(t, r.Run("ann", "doctor").Stdout, "which is in use", "ports.sw1.raw")
	older.Close()
	callDoor(t, r, "raw").send("in")
	r.Wire("sw1").Expect("in")
	wantNotIn(t, r.Run("ann", "doctor").Stdout, "ports.sw1.raw")
}

func TestOnlyAPortCanBeForwardedTo(t *testing.T) {
	r, wire, _ := withDoors(t, "")
	rig.Check(t, r.Reconfigure("", "[agents]\nenabled = true"))
	r.Must("ann", "user add eve role=operator ports=other keys="+rig.PublicKey("eve"))
	for _, c := range [][3]string{
		{"ann", r.Addr().String(), "only a port's name"}, {"ann", "sw1:22", "NAME:2217"}, {"ann", "sw2:23", "no port"},
		{"eve", "sw1:4000", "no port"}, {"bot", "sw1:4000", "denied"},
	} {
		_, err := r.Dial(c[0]).Dial("tcp", c[1])
		wantIn(t, fmt.Sprint(err), c[2])
	}
	_, err := r.Dial("ann").Listen("tcp", "127.0.0.1:0")
	wantIn(t, fmt.Sprint(err), "denied")

	forward := func(user string) caller {
		conn, err := r.Dial(user).Dial("tcp", "sw1:23")
		c := callOn(t, conn, err)
		awaitClients(r, "sw1", 1)
		return c
	}
	forward("vic").conn.Close()
	awaitClients(r, "sw1", 0)
	vic := forward("vic")
	vic.send("x")
	wantIn(t, vic.Expect("<closed>"), "the viewer role may not")
	awaitClients(r, "sw1", 0)
	r.Must("ann", "user set eve ports=sw1")
	eve := forward("eve")
	r.Must("ann", "user remove eve")
	eve.Expect("<closed>")
	wantEqual(t, wire.String(), "")
}

func TestANetworkPortIsLikeAnyOther(t *testing.T) {
	t.Parallel()
	for scheme, protocol := range map[string]string{"tcp": "raw", "telnet": "telnet"} {
		t.Run(scheme, func(t *testing.T) {
			older, wire, seen := withDoors(t, "")
			r := rig.Start(t, rig.Options{Config: fmt.Sprintf("[ports.far]\ndevice = '%s://%s'", scheme, announced(t, older, "protocol="+protocol))})
			r.Await("far", "connected", func(info ports.Info) bool { return info.Connected })
			ann := r.Attach("ann:far")
			ann.Send("a\xff\r")
			wire.Expect("a\xff\r")
			wire.Print("\r\n%LINK-3-UPDOWN: Interface GigabitEthernet0/1, changed state to down\r\ncore1#")
			r.AwaitState("far", "exec")
			wantIn(t, r.Must("ann", "events"), "link-down")
			if scheme == "telnet" {
				r.Must("ann", "break far")
				seen.Expect("BREAK")
			} else {
				r.Fails("ann", "break far", 1, "cannot carry a BREAK")
			}

			older.Must("ann", "kick sw1")
			ann.Expect("the connection ended")
			ann.Expect("far is connected")
			ann.Send("again")
			wire.Expect("again")
			wantIn(t, r.Must("ann", "log far"), "UPDOWN", "the connection ended")
		})
	}
}

func TestAToolThatSendsLFAndWaitsForAPromptCanBeServed(t *testing.T) {
	r, wire, _ := withDoors(t, "wake = true\nenter = 'cr'")
	script := r.Attach("bob:sw1")
	wire.Expect("\r")
	script.Send("\nshow clock\n.")
	wantEqual(t, wire.Expect("."), "\rshow clock\r")
}
