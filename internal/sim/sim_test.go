package sim

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A terminal is a person's end of a device's cable.
type terminal struct {
	*Device
	t    *testing.T
	tty  *os.File
	seen string
}

func connect(t *testing.T, name string, opts Options) *terminal {
	opts.Devices = []string{name}
	rack, err := Start(t.TempDir(), opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(rack.Close)
	term := &terminal{Device: rack.Device(name), t: t}
	term.open()
	return term
}

func (term *terminal) open() {
	tty, err := os.OpenFile(term.Path, os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		term.t.Fatal(err)
	}
	term.t.Cleanup(func() { tty.Close() })
	term.tty = tty
}

// ask types keys, and returns what comes before want.
func (term *terminal) ask(keys, want string) string {
	term.t.Helper()
	if _, err := term.tty.WriteString(keys); err != nil {
		term.t.Fatal(err)
	}
	_ = term.tty.SetReadDeadline(time.Now().Add(20 * time.Second))
	buf := make([]byte, 4096)
	for {
		if before, after, ok := strings.Cut(term.seen, want); ok {
			term.seen = after
			return before
		}
		n, err := term.tty.Read(buf)
		if err != nil {
			term.t.Fatalf("after %q, want %q, got %q: %v", keys, want, term.seen, err)
		}
		term.seen += string(buf[:n])
	}
}

func TestConversations(t *testing.T) {
	for name, talk := range map[string][]string{
		"core1": {
			"sh vex\br\r", "uptime is", "sh ip int br\r", " --More-- ", " ", "0/24", "nonsense\r", "% Invalid input",
			"conf t\r", "(config)#", "int Gi0/2\r", "(config-if)#", "description " + strings.Repeat("x", 60), "\b$", "\rend\r", "%SYS-5-CONFIG_I",
			"reload\r", "[confirm]", "\r", "Press RETURN", "\r", "Username: ", "demo\r", "Password: ", "demo\r", "core1>",
		},
		"edge1": {"demo\rwrong\r", "Login incorrect", "demo\rdemo\r", "demo@edge1> ", "configure\r", "[edit]\r\ndemo@edge1# "},
		"agg1":  {"dis int br\r", "---- More ----", "q", "<agg1>", "sys\r", "[agg1]", "sysname agg2\r", "[agg2]"},
		"fw1":   {"demo\rdemo\r", "] > ", "/interface print\r", "ether2", "/system reboot\r", "[y/N]", "y", "fw1 Login: "},
		"srv1":  {"echo one two\r", "\none two\r\n", "frob\r", "frob: command not found"},
	} {
		t.Run(name, func(t *testing.T) {
			term := connect(t, name, Options{})
			term.Greet()
			term.ask("", "is simulated")
			for step := range slices.Chunk(talk, 2) {
				term.ask(step[0], step[1])
			}
		})
	}
}

func TestRulesNameOnlyModesThatExist(t *testing.T) {
	rack, err := Start(t.TempDir(), Options{})
	if err != nil {
		t.Fatal(err)
	}
	rack.Close()
	for _, d := range rack.Devices {
		for _, r := range d.cli.Rules {
			r.captures("") // compiles its pattern
			for name := range strings.FieldsSeq(r.In + " " + r.Goto) {
				if _, ok := d.cli.Modes[name]; !ok {
					t.Errorf("%s has no mode %q", d.Name, name)
				}
			}
		}
	}
}

func TestFlapLandsInTheMiddleOfTyping(t *testing.T) {
	term := connect(t, "core1", Options{})
	term.ask("show log", "show log")
	term.Flap()
	term.ask("", "changed state to down")
	term.ask("ging\r", "Log Buffer")
	term.ask("", "changed state to up")
}

func TestBreakStopsTheBoot(t *testing.T) {
	term := connect(t, "core1", Options{BootWindow: time.Hour})
	term.Reload()
	term.Break()
	term.ask("", "rommon 1 > ")
}

func TestAPlainPasteOverrunsTheBuffer(t *testing.T) {
	term := connect(t, "core1", Options{Speed: 10})
	paste := "conf t\r"
	for i := range 20 {
		paste += fmt.Sprintf("vlan %d\r", 100+i)
	}
	term.ask(paste, "(config-vlan)#")
	term.Greet() // waits until the buffer is empty
	term.ask("hostname done\r", "done(config")
	if got := term.Config(); len(got) > 20 || got[0] != "vlan 100" {
		t.Errorf("accepted %q, want the start and then losses", got)
	}
	if got := term.Received(); !strings.HasPrefix(got, paste) {
		t.Errorf("received %q, want every byte", got)
	}
}

func TestTheWrongRateGivesNoise(t *testing.T) {
	term := connect(t, "fw1", Options{})
	far := term.uart.cable.farFD
	tio, _ := unix.IoctlGetTermios(far, unix.TCGETS)
	tio.Cflag = tio.Cflag&^unix.CBAUD | unix.B9600
	if err := unix.IoctlSetTermios(far, unix.TCSETS, tio); err != nil {
		t.Fatal(err)
	}
	term.Greet()
	if got := term.ask("", "\xfe"); strings.Contains(got, "This") {
		t.Errorf("read %q at the wrong rate", got)
	}
}

func TestReplug(t *testing.T) {
	term := connect(t, "core1", Options{})
	term.ask("conf t\r", "(config)#")
	term.Unplug()
	if _, err := term.tty.Read(make([]byte, 1)); err == nil {
		t.Error("the old pseudo-terminal still reads")
	}
	if err := term.Replug(); err != nil {
		t.Fatal(err)
	}
	term.open()
	term.ask("\r", "(config)#")
}
