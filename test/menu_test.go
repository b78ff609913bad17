package test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"consoled/gateway/session"
	"consoled/internal/daemon"
	"consoled/internal/sim"
	"consoled/ports"
	"consoled/test/rig"
)

const (
	menuLinkDown = "\r\n%LINK-3-UPDOWN: Interface GigabitEthernet0/7, changed state to down\r\n"
	// menuQueries makes a terminal answer in four ways.
	menuQueries = "\x1b[6n\x1b[c\x1b[?2004$p\x1b]11;?\x07"
)

// printed has a device print, and waits until the port has all of it.
func printed(r *rig.Rig, port, output string) {
	before := ports.Find(r.Manager.Ports(), port).Info().Received
	r.Wire(port).Print(output)
	r.Await(port, "up to date", func(info ports.Info) bool { return info.Received >= before+uint64(len(output)) })
}

func TestMenuShowsTheRackLive(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{
		Sim: sim.Options{Devices: []string{"core1", "fw1"}}, Wires: []string{"spare"}, Tables: map[string]string{"ssh": "name = 'rack-a3'"},
	})
	s := openMenu(t, r, "ann")
	s.see(`^consoled · rack-a3 · ann \(admin\)`, `^ +# +PORT +DEVICE +STATE +LINE +OUTPUT +WHO +SINCE YOU LEFT$`, `3 +spare +silent +9600 8N1 +never`,
		`^ enter attach +w watch +o observer +l log +/ filter +a approvals +\? help +q quit$`)

	core1, fw1 := r.Rack.Devices[0], r.Rack.Devices[1]
	core1.Greet()
	fw1.Greet()
	r.AwaitState("core1", "exec")
	r.Attach("bob:core1").Send("configure terminal\r")
	r.Attach("vic:core1")
	s.see(`1 +core1 +core1 · IOS +config +9600 8N1 +(now|\d+ s) +bob \+1`, `2 +fw1 +fw1 · RouterOS +login +115200 8N1`, "bob has the keyboard, vic watches")
	core1.Print(menuLinkDown + strings.ReplaceAll(menuLinkDown, "0/7", "0/8"))
	fw1.Unplug()
	s.see(`core1 .* 2 link-down`, `fw1 .*unplugged +115200`)

	r.Must("bob", "pause spare")
	r.Must("bob", "port set spare --temporary baud=57600")
	s.see(`spare .*\*57600 8N1 .*paused`)
	r.Must("bob", "resume spare")
	r.Pipe("bob", "catch spare --break")
	s.see(`spare .*bob \(catch\)`)

	s.resize(44, 10)
	s.see(`^ +# +PORT +STATE +WHO +SINCE YOU LEFT$`, `q quit$`)
	s.resize(132, 40)
	s.see(`PORT +DEVICE +STATE +LINE`, `enter attach · w watch`)
	s.press("?", "In the menu", "switch the device's power")
	s.Send("qq")
	wantEqual(t, s.Wait().Status, 0)
	s.text()
	wantEqual(t, s.vt.IsAltScreen() || s.vt.CursorHidden(), false)
}

func TestMenuOfTheDemo(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{Wires: []string{"a", "b"}, Daemon: func(o *daemon.Options) { o.DemoLogin = "ssh demo@rack" }})
	s := openMenu(t, r, "ann")
	s.see("devices are simulated.*status LED: ready", "ssh demo@rack", "1 ● a", "LED: present")
	r.Wire("a").Print(menuLinkDown)
	r.Wire("b").Unplug()
	s.see("1 ! a", "LED: unseen event", "2 ○ b")
	r.Attach("bob:a")
	s.see("1 ◐ a")
}

func TestMenuShowsFaults(t *testing.T) {
	t.Parallel()
	var full atomic.Bool
	r := rig.Start(t, rig.Options{Wires: []string{"a"}, Config: fmt.Sprintf("[ports.wrong]\ndevice = %q", t.TempDir()), Daemon: func(o *daemon.Options) {
		o.Record.Fault = func(string, string) error {
			if full.Load() {
				return errors.New("no space left on device")
			}
			return nil
		}
	}})
	s := openMenu(t, r, "ann")
	r.AwaitState("wrong", "fault")
	s.press("j", `wrong +fault`, `not\s+a\s+serial\s+device`)
	full.Store(true)
	r.Wire("a").Print("lost\r\n")
	s.see(`^NOT RECORDING: `, `no\sspace`, ` a .*not recording`)
	full.Store(false)
}

func TestMenuAttachReplaysAndSendsOnlyWhatWasTyped(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{Wires: []string{"a", "b"}})
	printed(r, "b", "old line"+menuQueries+menuLinkDown+"sw1#")
	s := openMenu(t, r, "ann")
	s.press("2\r\nshow", `old line`, `since you left: 1 link-down`, `GigabitEthernet0/7 went down`, `b at 9600 8N1.*\nsw1#`)
	r.Wire("b").Expect("show")

	// What the device leaves on is turned off, and the keys that follow the escape are the menu's.
	r.Wire("b").Print("\x1b[31m\x1b[?1049h\x1b[2;5r\x1b(0\x1b[?25l\x1b[?1000hqqq")
	s.see("───")
	wantNotIn(t, s.press("\x14qkw", `a at 9600 8N1; you asked only to watch`), "old line")
	wantEqual(t, s.look("[consoled: a"), "\x1b[m")
	wantEqual(t, s.vt.IsAltScreen() || s.vt.CursorHidden(), false)
	wantNotIn(t, s.press("\x14q", "q quit"), "link-down")
	s.press("9\r", "there is no port 9")
	s.press("2\r!", "b at 9600")
	r.Wire("b").Expect("!")
	wantEqual(t, r.Wire("a").String()+r.Wire("b").String(), "show!")

	r.Must("ann", "kick b ann")
	s.see(`SINCE YOU LEFT`, `^ b: .*ann`)
	s.press("show power\r?", "In the menu") // the line that was being typed goes nowhere
}

func TestMenuIgnoresPastesAndReplies(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{Wires: []string{"a"}})
	s := openMenu(t, r, "ann")
	s.press("\x1b[200~1\rreload\rq\x1b[201~\x1b[3;1R\x1b]11;rgb:1111/1111/1111\x07\x1b[?62;1c?", "In the menu")
	wantNotIn(t, r.Must("ann", "audit"), "attach")
}

func TestMenuWith480Ports(t *testing.T) {
	t.Parallel()
	var config strings.Builder
	for i, dir := 1, t.TempDir(); i <= 480; i++ {
		fmt.Fprintf(&config, "[ports.sw%03d]\ndevice = '%s/%d'\ngroups = ['row%d']\n", i, dir, i, i%48)
	}
	r := rig.Start(t, rig.Options{Config: config.String()})
	s := openMenu(t, r, "ann")
	s.see(`1 of 480`, `^> +1 +sw001`)
	s.press("G", `480 of 480`, `^>480 +sw480`, "SINCE YOU LEFT")
	s.press("/@row47", `10 of 480`, `^> *47 +sw047`, `479 +sw479`)
	s.press(" SW09\r", `1 of 480`, `^> *95 +sw095`)
	s.press("\x1b", `95 of 480`)
	s.press("/nothing\r", "No port matches")
	s.press("\rwls317\r", "sw317 at 9600")

	// With no port that has ever printed there is nothing to count, so nothing is sent.
	s.press("\x14q", "317 of 480")
	quiet := s.settle()
	wantEqual(t, s.settle(), quiet)
}

func TestMenuKeepsToTheUsersRights(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{Wires: []string{"mine", "theirs"}, Config: fmt.Sprintf("[users.eve]\nrole = 'viewer'\nports = ['mine']\nkeys = ['%s']", rig.PublicKey("eve"))})
	printed(r, "mine", "enable secret 0 hunter2secret\r\nsw1#")
	s := openMenu(t, r, "eve")
	s.press("2\r", "there is no port 2")
	s.press("p", "the viewer role may not")
	s.press("a", "may not approve")
	s.press("\r", "enable secret")
	s.press("\x14o", "enable secret", "policy strict")
	s.press("\x14ql", "log · redacted", "enable secret")
	s.press("/hunter2\r", "no earlier")
	wantNotIn(t, strings.ReplaceAll(s.String(), "hunter2", ""), "theirs")
	wantNotIn(t, s.String(), "hunter2secret")

	rig.Check(t, r.Reconfigure("ports = ['mine']", "ports = ['none']"))
	s.see("access to this port has been removed", "No ports yet")
	rig.Check(t, r.Reconfigure("[users.eve]", "[users.eva]"))
	wantIn(t, s.Wait().Stdout, "eve has been removed")
}

func TestMenuWithoutColour(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{Wires: []string{"a", "b"}})
	printed(r, "b", menuLinkDown)
	colour := regexp.MustCompile(`\x1b\[(\d+;)*[349]\d(;\d+)*m`)
	wantEqual(t, colour.MatchString(openMenu(t, r, "ann").String()), true)
	s := openMenu(t, r, "ann", "NO_COLOR", "yes")
	s.press("j", `^> 2 +b .*link-down`)
	s.press("l", "UPDOWN")
	s.press("qo", "policy strict", "UPDOWN")
	wantEqual(t, colour.FindString(s.String()), "")
}

func TestMenuOnADumbTerminal(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{Wires: []string{"a", "b"}})
	printed(r, "b", "\x1b[1mbold\x1b[m\r\nsw1#")
	c := rig.Open(t, r.Dial("ann"), "dumb", "")
	wantIn(t, c.Expect("q quits): "), "PORT", "  1 a ", "  2 b ")
	c.Send("7\r")
	c.Expect(`no port "7"`)
	c.Send("2\rhello")
	c.Expect("bold")
	r.Wire("b").Expect("hello")
	c.Send("\x14o")
	c.Expect("the workspace needs a terminal")
	c.Send("\x14qq\r")
	result := c.Wait()
	wantEqual(t, result.Status, 0)
	wantEqual(t, regexp.MustCompile(`[^ -~\r\n]`).FindString(result.Stdout), "")
}

func TestMenuSettingsAndPower(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	r := rig.Start(t, rig.Options{Wires: []string{"a"}, Tables: map[string]string{"ports.a": fmt.Sprintf("flow = 'none'\npower = ['mkdir', '%s/{action}']", dir)}})
	s := openMenu(t, r, "bob")
	s.press("sj\r\x1519200\r", `baud +19200`, "a is set")
	wantEqual(t, r.Wire("a").Termios().Ospeed, 19200)
	s.press("jj\r\x15rtscts\r", "the file wins")
	s.press("j\rtop\r", "may not administer")
	s.press("t115200 7E1\r", `\*115200`, "115200 7E1 is temporary")
	s.press("treset\r", `baud +19200`)
	s.press("ry\r", "recording is paused")

	s.press("qpoff\r", `Power off a\? \[y/N\]`)
	s.press("\r", "nothing was done")
	s.press("pcycle\ry\r", "power cycle: done")
	done, err := filepath.Glob(filepath.Join(dir, "*"))
	rig.Check(t, err)
	wantEqual(t, strings.Join(done, " "), dir+string(os.PathSeparator)+"cycle")
	wantIn(t, r.Must("ann", "audit"), "baud=19200", "power")
}

func TestMenuKeepsTextAsText(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{Wires: []string{"a"}, Tables: map[string]string{"ports.a": `description = "x\u001b]0;owned\u0007\u202ey"`}})
	hostile := "\x1b]0;owned\x07\x1b]52;c;b3duZWQ=\x07\x1b]8;;http://owned\x07link\u202e" + strings.TrimSuffix(menuLinkDown, "\r\n") + "\u202e\r\nend"
	printed(r, "a", hostile)
	s := openMenu(t, r, "ann")
	s.press("s", "description")
	s.press("ql", "UPDOWN")
	s.press("qo", "policy strict")
	r.Wire("a").Print(hostile + " of it")
	s.press("\x1b[200~\u202equestion\x1b[201~\r", "end of it", "question")
	wantNotIn(t, s.String(), "\x1b]", "\u202e", "\a")
}

// Whatever is typed at whatever size, the connection lives, and a watcher's keys reach no device.
func TestMenuSurvivesAnyKeysAtAnySize(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{Wires: []string{"a"}})
	printed(r, "a", strings.Repeat("日本語\tand a long line "+strings.Repeat("é", 90)+menuLinkDown, 20))
	random := rand.New(rand.NewPCG(1, 2))
	keys := strings.Fields("j k g G n N [ ] t 7 \x1b[A \x1b[B \x1b[5~ \x1b[6~ \x1b[<64;1;1M \x1b[<65;90;9M \x1b[<0;2;2M 日 \xff \x1b[200~x\x1b[201~")
	for _, screen := range []string{"", "?", "s", "l", "l/a", ":\r", ":\r:help\r", "o", "o:help\r", "o\x14o", "o\x14z", "o\x14o\x14z", "o\x14m", "o\x14?"} {
		s := rig.Open(t, r.Dial("vic"), "xterm-256color", "")
		s.Expect("SINCE YOU LEFT")
		s.Send(screen)
		for _, size := range [][2]int{{1, 1}, {2, 3}, {9, 2}, {20, 5}, {121, 2}, {130, 30}} {
			rig.Check(t, s.Session.WindowChange(size[1], size[0]))
			for range 4 {
				s.Send(keys[random.IntN(len(keys))])
			}
			before := len(s.String())
			rig.Eventually(t, "the screen is drawn", func() bool { return len(s.String()) > before || s.Session.WindowChange(size[1], size[0]) != nil })
		}
		rig.Check(t, s.Stdin.Close())
		if result := s.Wait(); result.Status != 0 {
			t.Errorf("after %q: %q", screen, result.Stdout[max(0, len(result.Stdout)-200):])
		}
	}
	wantEqual(t, r.Wire("a").String(), "")
}

func TestMenuPanicEndsOneConnection(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{Wires: []string{"a"}})
	workspace := r.Workspace
	r.Workspace = func(ctx context.Context, c *session.Console, t *session.Terminal) (session.Exit, error) {
		c.Client = nil
		return workspace(ctx, c, t)
	}
	other, s := openMenu(t, r, "bob"), openMenu(t, r, "ann")
	s.Send("o")
	wantIn(t, s.Wait().Stdout, "an internal error")
	other.press("\r\x14fstill here", "a at 9600")
	r.Wire("a").Expect("still here")
}
