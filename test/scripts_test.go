package test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"consoled/internal/sim"
	"consoled/ports"
	"consoled/test/rig"
)

// atPrompt starts one simulated device, with more settings for its port, and waits for its first prompt.
func atPrompt(t *testing.T, name string, speed float64, settings ...string) (*rig.Rig, *sim.Device) {
	r := rig.Start(t, rig.Options{
		Sim:    sim.Options{Devices: []string{name}, Speed: speed, BootWindow: time.Hour},
		Tables: map[string]string{"ports." + name: strings.Join(settings, "\n")},
	})
	device := r.Rack.Device(name)
	device.Greet()
	awaitEmptyPrompt(r, name)
	return r, device
}

func awaitEmptyPrompt(r *rig.Rig, port string) {
	r.Await(port, "at an empty prompt", func(info ports.Info) bool { return info.Prompt != "" && info.Typed == "" })
}

// onWire starts the port "box", whose device is the test's and has printed screen.
func onWire(t *testing.T, screen string, settings ...string) (*rig.Rig, *rig.Wire) {
	r := rig.Start(t, rig.Options{
		Wires: []string{"box"}, Config: "[agents]\nenabled = true", Tables: map[string]string{"ports.box": strings.Join(settings, "\n")},
	})
	r.Wire("box").Print(screen)
	r.Await("box", "through its first output", func(info ports.Info) bool { return info.Received == uint64(len(screen)) })
	return r, r.Wire("box")
}

func awaitJob(r *rig.Rig, port, doing string, present bool) {
	r.Await(port, "changed by "+doing, func(info ports.Info) bool {
		return present == slices.ContainsFunc(info.Clients, func(p ports.Presence) bool { return p.Doing == doing })
	})
}

// echoLine plays a device that takes one short line, and prints answer.
func echoLine(w *rig.Wire, line, end, answer string) {
	w.Expect(line)
	w.Print(line)
	w.Expect(end)
	w.Print("\r\n" + answer)
}

func TestExecPrintsOnlyTheOutput(t *testing.T) {
	t.Parallel()
	r, _ := atPrompt(t, "core1", 0)
	out := r.Must("bob", "exec core1 sh ip int br")
	if !strings.HasPrefix(out, "Interface ") || strings.Count(out, "\n") != 26 || strings.ContainsAny(out, "\r\b#") || strings.Contains(out, "More") {
		t.Errorf("got %q", out)
	}
	const register = "Configuration register is 0x2102\n"
	if got := r.Must("bob", "exec core1 --stdin", "\ufeffshow version | include register\r\n\r\nshow version | include register\r\n"); got != register+register {
		t.Errorf("from stdin: got %q", got)
	}
	if got := rig.JSON[map[string]string](r, "bob", "exec 1 show version | include register"); got["output"] != register || got["port"] != "core1" {
		t.Errorf("as JSON: got %q", got)
	}
	r.Fails("bob", "exec core1 frobnicate", 1, "rejected it: % Invalid input")
	r.Fails("bob", "exec core1 --stdin", 1, "command 1: the device rejected", "frobnicate\nreload\n")
	r.Fails("bob", "exec core1", 2, "a command or --stdin")
	r.Fails("bob", "exec core1 --stdin", 2, "stdin is empty")
	r.Fails("vic", "exec core1 show clock", 1, "denied")
}

func TestExecNeverAnswersAQuestion(t *testing.T) {
	t.Parallel()
	r, core1 := atPrompt(t, "core1", 0)
	for _, command := range []string{"exec core1 reload", "exec core1 --wake show clock", "send core1 --no-verify", "port set core1 baud=auto"} {
		r.Fails("bob", command, 1, "Proceed with reload?", "y\n")
	}
	if got := core1.Received(); got != "reload\r" {
		t.Errorf("sent %q", got)
	}
}

func TestExecSendsNothingUnlessItMay(t *testing.T) {
	t.Parallel()
	r, box := onWire(t, "")
	r.Fails("bob", "exec box show clock", 1, "--wake sends a return")
	r.Fails("bot", "exec box --wake show clock", 1, "only a person")
	box.Print("Username: ")
	r.AwaitState("box", "login")
	r.Fails("bob", "exec box --wake show clock", 1, "login prompt")
	box.Print("\r\nr1#relo")
	r.Await("box", "within a line", func(info ports.Info) bool { return info.Typed == "relo" })
	r.Fails("bob", "exec box show clock", 1, "middle of a line")
	ann := r.Attach("ann:box")
	r.Fails("bob", "exec box show clock", 1, "ann has the keyboard")
	ann.Send("!")
	if before := box.Expect("!"); before != "" {
		t.Errorf("sent %q", before)
	}
	box.Unplug()
	r.AwaitState("box", "unplugged")
	r.Fails("ann", "exec box show clock", 1, "unplugged")
}

func TestExecLearnsAStrangeDevice(t *testing.T) {
	t.Parallel()
	r, box := onWire(t, "", `enter = "lf"`)
	exec := r.Pipe("bob", "exec box --wake --prompt '^READY ::' volts")
	box.Expect("\n")
	box.Print("\r\nREADY :: ")
	echoLine(box, "volts", "\n", "230\r\nREADY :: ")
	if got := exec.Wait(); got != (rig.Result{Stdout: "230\n"}) || box.String() != "\nvolts\n" {
		t.Errorf("got %+v, having sent %q", got, box)
	}
}

func TestAPortsPromptSettingTeachesExec(t *testing.T) {
	t.Parallel()
	r, box := onWire(t, "READY :: ")
	r.Fails("bob", "exec box volts", 1, "not recognised")
	r.Must("ann", "port set box prompt='^READY ::'")
	exec := r.Pipe("bob", "exec box volts")
	echoLine(box, "volts", "\r", "230\r\nREADY :: ")
	if got := exec.Wait(); got != (rig.Result{Stdout: "230\n"}) {
		t.Errorf("got %+v", got)
	}
}

func TestExecCollectsPastLogLinesAndHidesSecretsFromTheAudit(t *testing.T) {
	t.Parallel()
	const logLine = "*Jan  2 03:04:05.678: %LINK-3-UPDOWN: Interface Gi0/1, changed state to down"
	r, box := onWire(t, "r1(config)#")
	exec := r.Pipe("bob", "exec box enable secret hunter2")
	echoLine(box, "enable secret hunter2", "\r", "one\r\n"+logLine+"\r\ntwo\r\nr1(config)#\r\n"+logLine+"\r\n")
	if got := exec.Wait(); got != (rig.Result{Stdout: "one\n" + logLine + "\ntwo\n"}) {
		t.Errorf("got %+v", got)
	}
	if trail := r.Must("ann", "audit"); !strings.Contains(trail, "enable secret") || strings.Contains(trail, "hunter2") {
		t.Errorf("the audit trail is %s", trail)
	}
}

func TestExecTimesOutAtASilentDevice(t *testing.T) {
	t.Parallel()
	r, box := onWire(t, "r1#")
	r.Fails("bob", "exec box --timeout 200ms show clock", 1, "the line was not entered")
	if box.Expect("\x15"); strings.Contains(box.String(), "\r") {
		t.Errorf("sent %q", box)
	}
}

func TestADroppedScriptErasesItsHalfLine(t *testing.T) {
	t.Parallel()
	r, box := onWire(t, "r1(config)#")
	exec := r.Pipe("bob", "exec box no vlan 100")
	box.Expect("no vlan 100")
	exec.Conn.Close()
	if between := box.Expect("\x15"); between != "" {
		t.Errorf("sent %q", between)
	}
}

func TestWaitSeesNewOutputThroughAnUnplug(t *testing.T) {
	t.Parallel()
	r, box := onWire(t, "old login: \r\n")
	r.Fails("bob", "wait box login: --timeout 50ms", 1, "no new output matched")
	r.Fails("bob", "wait box (", 2, "missing closing")
	r.Fails("bob", "wait box '' --timeout 1ms", 1, "no new output matched")
	waiting := r.Pipe("bob", "wait box login: $")
	awaitJob(r, "box", "wait", true)
	box.Unplug()
	r.AwaitState("box", "unplugged")
	box.Plug()
	r.Await("box", "back", func(info ports.Info) bool { return info.Connected })
	box.Print("srv1 \x1b[1mlogin\x1b[m: ")
	if got := waiting.Wait(); got != (rig.Result{Stdout: "srv1 login: \n"}) {
		t.Errorf("got %+v", got)
	}
}

func TestWaitCannotGuessASecret(t *testing.T) {
	t.Parallel()
	for _, user := range []string{"vic", "bot"} {
		r, box := onWire(t, "snmp-server community ")
		waiting := r.Pipe(user, "wait box hunt|^r1#$")
		awaitJob(r, "box", "wait", true)
		box.Print("hunter2 RO\r\nenable secret hunt")
		box.Print("er2\r\nr1#")
		if got := waiting.Wait(); got != (rig.Result{Stdout: "r1#\n"}) {
			t.Errorf("%s got %+v", user, got)
		}
	}
}

func TestCatchCyclesAHungRouterIntoItsBootloader(t *testing.T) {
	t.Parallel()
	switched := filepath.Join(t.TempDir(), "core1-cycle")
	r, core1 := atPrompt(t, "core1", 0, "power = ['touch', '"+filepath.Dir(switched)+"/{port}-{action}']")
	r.Fails("bob", "catch core1 --cycle", 1, "nothing was done")
	catch := r.Pipe("bob", "catch core1 --cycle --yes")
	rig.Eventually(t, "the power is cycled", func() bool { _, err := os.Stat(switched); return err == nil })
	r.Fails("ann", "exec core1 show clock", 1, "bob (catch) has the keyboard")
	core1.Reload()
	if got := catch.Wait(); got.Status != 0 || got.Stdout != "rommon 1 >\n" || core1.Received() != "" {
		t.Errorf("got %+v, having sent %q", got, core1.Received())
	}
	if got := r.Must("bob", "exec core1 confreg 0x2142"); !strings.Contains(got, "You must reset") {
		t.Errorf("got %q", got)
	}
}

func TestCatchEndsWithItsConnectionOrItsTime(t *testing.T) {
	t.Parallel()
	r, box := onWire(t, "", "power = ['false']")
	r.Fails("bob", "catch box --timeout 50ms", 1, "no boot was recognised")
	r.Fails("bob", "catch box --timeout 11m", 2, "at most")
	r.Fails("bob", "catch box --key ctrl-alt-del", 2, "one letter")
	r.Fails("bob", "catch box --cycle --yes", 1, "power command of box failed")
	r.Fails("bot", "catch box", 1, "denied")
	dropped := r.Pipe("bob", "catch box")
	dropped.Stderr.Expect("waiting")
	dropped.Conn.Close()
	awaitJob(r, "box", "catch", false)

	catch := r.Pipe("bob", "catch box --key ctrl-b --on 'any key'")
	catch.Stderr.Expect("waiting")
	box.Print("Hit any key to stop autoboot:  2 ")
	box.Expect("\x02")
	box.Print("\r\n=> ")
	if got := catch.Wait(); got.Stdout != "=>\n" || box.String() != "\x02" {
		t.Errorf("got %+v, having sent %q", got, box)
	}
}

func TestBaudAuto(t *testing.T) {
	t.Parallel()
	r, srv1 := atPrompt(t, "srv1", 0)
	r.Must("bob", "port set srv1 --temporary baud=9600")
	if srv1.Greet(); srv1.Received() != "" {
		t.Errorf("sent %q unasked", srv1.Received())
	}
	r.Fails("vic", "port set srv1 baud=auto", 1, "denied")
	got := r.Run("bob", "port set srv1 baud=auto")
	if got.Status != 0 || !strings.HasPrefix(got.Stderr, "this sends a return") || !strings.Contains(got.Stderr, "115200 8N1") || srv1.Received() != "\r\r" {
		t.Errorf("got %+v, having sent %q", got, srv1.Received())
	}
	if got := r.Must("bob", "exec srv1 echo found"); got != "found\n" {
		t.Errorf("got %q", got)
	}
}

func TestAFoundBaudRateLasts(t *testing.T) {
	t.Parallel()
	r, _ := atPrompt(t, "core1", 0)
	r.Must("bob", "port set core1 baud=2400")
	r.Must("bob", "port set core1 baud=auto")
	r.Restart()
	if got := rig.JSON[struct{ Baud int }](r, "bob", "port show core1"); got.Baud != 9600 {
		t.Errorf("the rate is %d", got.Baud)
	}
}
