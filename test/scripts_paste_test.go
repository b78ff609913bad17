package test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"consoled/internal/sim"
	"consoled/test/rig"
)

// accessConfig returns n lines of an access switch's configuration.
func accessConfig(n int) (lines []string) {
	for i := 0; len(lines) < n; i++ {
		lines = append(lines, fmt.Sprint("vlan ", 100+i), fmt.Sprintf("interface GigabitEthernet%d/%d", 1+i/48, 1+i%48),
			fmt.Sprint("description desk ", i), fmt.Sprint("switchport access vlan ", 100+i), "spanning-tree portfast", "!")
	}
	return lines[:n]
}

func configuring(t *testing.T, speed float64) (*rig.Rig, *sim.Device) {
	r, core1 := atPrompt(t, "core1", speed)
	r.Must("bob", "exec core1 configure terminal")
	return r, core1
}

func awaitConfig(t *testing.T, device *sim.Device, want []string) {
	t.Helper()
	rig.Eventually(t, "the last line is in", func() bool { return len(device.Config()) >= len(want) })
	if got := device.Config(); !slices.Equal(got, want) {
		t.Errorf("the device has %q", got)
	}
}

func TestSendDeliversWhatAPlainPasteLoses(t *testing.T) {
	t.Parallel()
	config := accessConfig(2000)
	r, core1 := configuring(t, 0)
	r.Must("bob:core1", "", strings.Join(config, "\r")+"\r")
	if arrived := core1.Config(); slices.Equal(arrived, config[:len(arrived)]) {
		t.Errorf("a plain paste lost nothing in %d lines", len(arrived))
	}

	r, core1 = configuring(t, 0)
	if got := r.Run("bob", "send core1", "\ufeff"+strings.Join(config, "\r\n")); got.Status != 0 || !strings.HasSuffix(got.Stderr, "core1: 2000\n") {
		t.Fatalf("got %+v", got)
	}
	awaitConfig(t, core1, config)
}

func TestSendStopsAtARejectedLine(t *testing.T) {
	t.Parallel()
	const config = "ip one\n\nfrobnicate\nip two\n"
	r, core1 := configuring(t, 0)
	r.Fails("bob", "send core1", 1, "line 3: the device rejected it", config)
	r.Must("bob", "send core1 --from 4", config)
	got := r.Run("bob", "send core1 --keep-going --json", config)
	if got.Status != 1 || !strings.Contains(got.Stdout, `"lines":4,"done":4,"rejected":[3]`) || !strings.Contains(got.Stderr, "line 3") {
		t.Errorf("got %+v", got)
	}
	r.Must("bob", "send core1 --no-verify", config)
	r.Fails("bob", "send core1", 1, "nothing was sent", "ip three\nip \x1b[Afour\n")
	r.Fails("bob", "send core1 --from 5", 2, "1 to 4", config)
	awaitConfig(t, core1, slices.Repeat([]string{"ip one", "ip two"}, 3))
}

func TestSendStopsAtAGarbledLine(t *testing.T) {
	t.Parallel()
	r, box := onWire(t, "r1(config)#")
	send := r.Pipe("bob", "send box")
	send.Send("vlan 10\nno vlan 100\nvlan 20\n")
	send.Stdin.Close()
	echoLine(box, "vlan 10", "\r", "r1(config)#")
	box.Expect("no vlan 100")
	box.Print("no vlan 10")
	if got := send.Wait(); got.Status != 1 || !strings.Contains(got.Stderr, "line 2: the echo differed") || strings.Count(box.String(), "\r") != 1 {
		t.Errorf("got %+v, having sent %q", got, box)
	}
}

func TestATerminalsPasteIsPaced(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]string{"CR": "\r", "LF": "\n", "CRLF": "\r\n"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, core1 := configuring(t, 0)
			config, before := accessConfig(500), core1.Received()
			pasted := "frobnicate" + end + strings.Join(config, end) + end
			bob := r.Attach("bob:core1")
			bob.Send(pasted)
			bob.Expect("rejected 1 of the pasted lines, beginning with line 1")
			if awaitConfig(t, core1, config); core1.Received() != before+pasted {
				t.Error("the device got other bytes than were pasted")
			}
		})
	}
}

func TestAPasteOutlastsTheEndOfATerminalsInput(t *testing.T) {
	t.Parallel()
	r, core1 := configuring(t, 10)
	config, bob := accessConfig(40), r.Attach("bob:core1")
	bob.Send(strings.Join(config, "\r") + "\r")
	bob.Stdin.Close()
	bob.Wait()
	awaitConfig(t, core1, config)
}

func TestCtrlCOrLeavingDiscardsTheRestOfAPaste(t *testing.T) {
	t.Parallel()
	for name, key := range map[string]string{"Ctrl-C": "\x03", "leaving": "\x14q"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, core1 := configuring(t, 1)
			config, bob := accessConfig(2000), r.Attach("bob:core1")
			bob.Send(strings.Join(config, "\r") + "\r")
			bob.Expect("interface Gig")
			bob.Send(key)
			awaitJob(r, "core1", "paste", false)
			awaitEmptyPrompt(r, "core1")
			if got := core1.Config(); len(got) == len(config) || !slices.Equal(got, config[:len(got)]) || strings.Contains(core1.Received(), "\x03") {
				t.Errorf("the device has %q", got)
			}
		})
	}
}

func TestCtrlCRightAfterAPasteReachesTheDevice(t *testing.T) {
	t.Parallel()
	r, box := onWire(t, "r1#")
	bob := r.Attach("bob:box")
	bob.Send("terminal length 0\rping r2\r")
	echoLine(box, "terminal length 0", "\r", "r1#")
	echoLine(box, "ping r2", "\r", "...")
	bob.Send("\x03")
	box.Expect("\x03")
}

func TestAWatchersPasteGoesNowhere(t *testing.T) {
	t.Parallel()
	r, box := onWire(t, "r1#")
	watcher := r.Terminal("bob", "attach box --watch")
	watcher.Expect("helps]")
	watcher.Send("reload\r\ry\r")
	if watcher.Expect("you do not have the keyboard"); box.String() != "" {
		t.Errorf("sent %q", box)
	}
}

func TestWhatIsNotPacedGoesAsItIs(t *testing.T) {
	t.Parallel()
	lines := strings.Repeat("a line of text\r", 200)
	for name, tc := range map[string]struct{ screen, setting, keys, want string }{
		"no known prompt": {screen: "-- INSERT --", keys: lines, want: lines},
		"bracketed":       {screen: "ann@srv1:~$ ", keys: "\x1b[200~" + lines + "\x1b[201~", want: "\x1b[200~" + lines + "\x1b[201~"},
		"line delay":      {screen: "r1#", setting: `line_delay = "1ms"`, keys: lines, want: lines},
		"character delay": {screen: "r1#", setting: `char_delay = "1ms"`, keys: "one\rtwo\r", want: "one\rtwo\r"},
		"backspace map":   {setting: `backspace = "ctrl-h"`, keys: "ab\x7f", want: "ab\b"},
		"enter map":       {setting: `enter = "cr"`, keys: "a\nb\r\nc", want: "a\rb\rc"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, box := onWire(t, tc.screen, tc.setting) // a device that never echoes
			r.Attach("bob:box").Send(tc.keys)
			if before := box.Expect(tc.want); before != "" {
				t.Errorf("first came %q", before)
			}
		})
	}
}

func TestCtrlCEndsAPasteWithFixedDelays(t *testing.T) {
	t.Parallel()
	r, box := onWire(t, "", `line_delay = "1h"`)
	bob := r.Attach("bob:box")
	bob.Send("one\rtwo\r")
	box.Expect("one\r")
	bob.Send("\x03x")
	if between := box.Expect("x"); between != "" {
		t.Errorf("sent %q", between)
	}
}
