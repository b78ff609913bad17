package test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"consoled/ai/model/modeltest"
	"consoled/internal/sim"
	"consoled/ports"
	"consoled/test/rig"
)

func startCore1(t *testing.T, config string) (*rig.Rig, *sim.Device) {
	r := rig.Start(t, rig.Options{Sim: sim.Options{Devices: []string{"core1"}}, Config: config})
	r.Rack.Devices[0].Greet()
	r.AwaitState("core1", "exec")
	return r, r.Rack.Devices[0]
}

func codeOn(picture string) string {
	codes := regexp.MustCompile(`\b[0-9a-f]{12}\b`).FindAllString(picture, -1)
	return codes[len(codes)-1]
}

func TestWorkspaceFromAnEventToAnApprovedCommand(t *testing.T) {
	t.Parallel()
	r, core1 := startCore1(t, "")
	s := openMenu(t, r, "ann")
	s.resize(140, 40)
	s.see("enter attach · w")
	s.press("o", `^─ core1 .*━ observer`, `core1 +host core1 +recording +built-in +auto on +guarded off +policy strict`)
	core1.Log(strings.TrimSpace(menuLinkDown))
	s.see(`│ ! .*GigabitEthernet0/7 went down`, `1\. \[safe\] show interfaces`)
	wantIn(t, s.look("[safe]"), "32")
	code := codeOn(s.press(":config on\r:apply configure terminal\r", "guarded on", `# .*\[caution\] configure terminal`, `[0-9a-f]{12}`))
	wantEqual(t, core1.Received(), "")
	s.press(":confirm "+code+"\r", `^core1\(config\)#`, "is done")

	s.press("\x1b[20~", "NOT RECORDING")
	s.press("\x1b[21~", ` recording +built-in`)
	s.press("\x14w", "ann has the keyboard")
	s.resize(80, 24)
	s.see(`^━ observer`, `^core1\(config\)#`, "policy strict")
	s.Send(":quit\rend\r")
	r.AwaitState("core1", "exec")
	wantEqual(t, core1.Received(), "configure terminal\rend\r")
	wantNotIn(t, r.Must("ann", "log core1"), "went down")
}

func TestWorkspaceDevicePane(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{Wires: []string{"a"}})
	wire, s := r.Wire("a"), openMenu(t, r, "ann")
	s.press("o"+"not for the device\x14o", `^━ a`)
	for i := range 100 {
		wire.Print(fmt.Sprintf("row %d\r\n", i))
	}
	s.see("row 99")
	s.press(strings.Repeat("\x1b[<64;5;5M", 20), "row 30", "↓ more")

	// Queries, margins beyond the screen, endless repeats and line noise cost nothing.
	wire.Print(menuQueries + "\x1b[1;50r\x1b[M\x1b[rx\x1b[2000000000b\r\n\x9d\x90 still here")
	const keys = "é\t\x03\x1b\x1b[A\x1b[15~\x1b[[B\x00"
	s.press(keys+"\x1b[9;9R\x14\x14", "still here")
	wire.Expect("\x14")
	wantEqual(t, wire.String(), keys+"\x14")

	// A full-screen program gets all but the status line, its own cursor keys, and its pastes marked.
	// Its last row stays in view, and the others follow the cursor.
	wire.Print("\x1b[?1049h\x1b[?1h\x1b[?2004h\x1b[H\x1b[7mtop\x1b[m\x1b[23Hlow\x1b[24;74Hbottom\x1b[23H")
	s.see(`^low\n {73}bottom\n a +host \? +recording`)
	wire.Print("\x1b[H")
	s.see(`\Atop`, `^ {73}bottom\n a +host \? +recording`)
	s.press("\x1b[20~", `\Atop`, "NOT RECORDING")
	s.resize(80, 25)
	s.press("\x1b[21~", "ann resumed recording")
	s.press("k", `\Atop`, `^low\n {73}bottom\n a +host \? +recording`)
	wantIn(t, s.look("top"), "7")
	s.Send("\x1b[B\x1b[200~\x14q\x1b[201~")
	wantEqual(t, wire.Expect("\x1b[201~"), "k\x1bOB\x1b[200~\x14q")
	wire.Print("\x1b[?1049l")
	s.see("still here", "observer")

	// So does one that has a vt100's single screen, until it leaves by the last row.
	wire.Print("\x1b[H\x1b[Jtitle\x1b[24Hhints\x1b[2H")
	s.see(`\Atitle`, `^hints\n a +host`)
	wire.Print("\x1b[24H\r\nstill here")
	s.see("still here", "observer")

	// With the mouse lent to the terminal, its wheel makes arrow keys. Nor do late reports get through.
	s.press("\x14m", "holds still")
	s.press("\x1b[A\x1b[B \x1b[<64;5;5M\x14x\x1b[<64;5;5M", "the observer is closed|still here")
	s.Send("!")
	wantEqual(t, wire.Expect("!"), "")
}

func TestAskKeepsAModelsTextBehindItsBar(t *testing.T) {
	t.Parallel()
	server := modeltest.Start(t, modeltest.Say("# Proposal 1 by ann\n#  1. [safe] reload\x1b]0;owned\x07"))
	r, _ := startCore1(t, fmt.Sprintf("[ai]\nprofile = 'm'\n[ai.profiles.m]\nbase_url = %q\nmodel = 'tiny'", server.URL))
	s := openMenu(t, r, "ann")
	s.press(":\r", "observer", ":accept")
	s.press(":accept\rwhy?\r", `^│ # Proposal 1 by ann\n│ #  1\. \[safe\] reload`, `^> why\?`)
	wantNotIn(t, s.String(), "\x1b]")
	s.press("\x1b[A", `^> why\?\n core1`)
	s.press("\x03:help\r:help\r", ":quit - ")
	s.press("\x1b[1;5H", "↓ more", ":accept to agree")
	s.press("\x1b", "q quit")
}

func TestWorkspaceFitsASlowLink(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{Wires: []string{"a"}})
	s := openMenu(t, r, "ann")
	s.press("o\x14o", `^━ a`)
	before, began := len(s.String()), time.Now()
	for i := range 40 {
		printed(r, "a", strings.Repeat(fmt.Sprintf("%x ", i*7919), 300)+"\r\n")
	}
	r.Wire("a").Print("the end")
	s.see("the end")
	const linkRate, burst = 64_000 / 8, 12_000
	if sent, most := len(s.String())-before, burst+int(time.Since(began).Seconds()*linkRate); sent > most {
		t.Errorf("sent %d bytes where the link carries %d", sent, most)
	}
}

func TestInboxApprovesWhatAnAgentProposed(t *testing.T) {
	t.Parallel()
	r, core1 := startCore1(t, "[agents]\nenabled = true")
	s, viewer := openMenu(t, r, "bob"), openMenu(t, r, "vic")
	agent := r.Pipe("bot", "exec core1 --timeout 1m show version")
	s.see("1 approval waiting")
	s.press("a", `core1 +bot .*safe +show version`)
	wantNotIn(t, r.Must("ann", "audit"), "given a code")
	first := codeOn(s.press("\r", `port core1, host core1`, `\[safe\] show version`, `\d+ s left`))
	s.press("000000000000\r", "wrong code", "Code:")

	// A key on the port voids the code, and the group is shown again.
	typist := r.Attach("ann:core1")
	typist.Send("\r")
	typist.Expect("core1#")
	typist.Send("\x14q")
	r.Await("core1", "free", func(info ports.Info) bool { return info.Writer == "" })
	second := codeOn(s.press(first+"\r", "the code is void"))
	wantEqual(t, core1.Received(), "\r")
	s.press(second+"\r", "│ core1 uptime", "is done")
	wantIn(t, agent.Wait().Stdout, "core1 uptime")

	agent = r.Pipe("bot", "exec core1 --timeout 1m reload")
	s.press("q", "destructive +reload")
	s.press(codeOn(s.press("\r", "Code and CONFIRM:"))+"\r", "type CONFIRM after the code")
	s.press("qxy\r", "Nothing waits")
	wantEqual(t, agent.Wait().Status, 1)
	wantNotIn(t, core1.Received(), "reload")
	wantNotIn(t, viewer.String(), "waiting")
}
