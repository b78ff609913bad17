package test

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"consoled/gateway/command"
	"consoled/internal/event"
	"consoled/ports"
	"consoled/test/rig"
)

func awaitLog(r *rig.Rig, port, want string) {
	r.Await(port, "recorded up to "+want, func(ports.Info) bool { return strings.Contains(r.Must("ann", "log "+port), want) })
}

// onDisk returns every file of the state directory, and checks their modes.
func onDisk(t *testing.T, dir string) (all string) {
	t.Helper()
	rig.Check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, _ error) error {
		if info, err := entry.Info(); err == nil && entry.Type()&fs.ModeSocket == 0 {
			if info.Mode().Perm()&0o077 != 0 {
				t.Errorf("%s has the mode %v", path, info.Mode())
			}
			data, _ := os.ReadFile(path)
			all += string(data)
		}
		return nil
	}))
	return all
}

func TestRecordedWithNobodyAttachedAndAcrossRestarts(t *testing.T) {
	r, wire := oneWire(t)
	sent := allBytes() + "\r\n\x1b[1mshow verx\b \bsion\x1b[m\r\nsw1#"
	wire.Print(sent)
	awaitLog(r, "sw1", "sw1#")
	key := r.HostKey.PEM()
	r.Restart(func() { onDisk(t, r.StateDir) })
	wantEqual(t, string(r.HostKey.PEM()), string(key))
	wantEqual(t, r.Must("ann", "log sw1 --raw"), sent)
	wantEqual(t, r.Must("ann", "log sw1 --lines 2"), "show version\nsw1#\n")
}

func TestLogByTimeAndAsOneTimeline(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{Wires: []string{"a", "b"}})
	var between []string
	for _, step := range [][2]string{{"a", "first"}, {"b", "second"}, {"a", "third"}} {
		r.Wire(step[0]).Print(step[1] + "\n")
		awaitLog(r, step[0], step[1])
		now := time.Now().Add(50 * time.Millisecond) // recorded times are coarser than the clock
		between = append(between, now.Format(time.RFC3339Nano))
		rig.Eventually(t, "time passes", func() bool { return time.Since(now) > 50*time.Millisecond })
	}
	wantEqual(t, r.Must("ann", "log a b"), "a  first\nb  second\na  third\n")
	wantEqual(t, r.Must("ann", "log a,b -n 2"), "b  second\na  third\n")
	wantEqual(t, r.Must("ann", "log * --since "+between[0]+" --until "+between[1]), "b  second\n")
	wantIn(t, r.Must("ann", "log a --timestamps --since 90m"), time.Now().Format("2006-"), " first\n", "[consoled: connected at 9600 8N1]")
	for _, since := range []string{"2d", time.Now().Add(-time.Hour).Format("15:04"), time.Now().Add(-time.Hour).Format("2006-01-02 15:04")} {
		wantEqual(t, r.Must("ann", "log a --since "+since), "first\nthird\n")
	}
	wantEqual(t, r.Must("ann", "log a --until 1h"), "")
	r.Fails("ann", "log a --since soon", 2, "is not a time")
	r.Fails("ann", "log a b --raw", 2, "one port")

	follow := r.Pipe("ann", "log a --follow --json")
	follow.Expect(`"line":"third"}` + "\n")
	r.Wire("a").Print("fourth\n")
	follow.Expect(`"line":"fourth"}` + "\n")
	typed := r.Terminal("ann", "log a -f -n 1")
	wantEqual(t, typed.Expect("fourth\r\n"), "")
	typed.Send("\x03")
	wantIn(t, typed.Wait().Stdout, "interrupted")
}

func TestCastKeepsCharactersWhole(t *testing.T) {
	r, wire := oneWire(t)
	wire.Print("caf\xc3")
	r.Await("sw1", "read", func(info ports.Info) bool { return info.Received == 4 })
	wire.Print("\xa9\r\n")
	awaitLog(r, "sw1", "café")
	header, frames, _ := strings.Cut(r.Must("ann", "log sw1 --cast"), "\n")
	wantIn(t, header, `"version":2`)
	shown := ""
	for line := range strings.Lines(frames) {
		var frame [3]any
		if rig.Check(t, json.Unmarshal([]byte(line), &frame)); frame[1] == "o" {
			shown += frame[2].(string)
		}
	}
	wantEqual(t, shown, "café\r\n")
}

func TestSearchAndEvents(t *testing.T) {
	r, wire := oneWire(t)
	rig.Check(t, r.Reconfigure("", "[alerts.fan]\nmatch = 'fan \\d stopped'"))
	follow := r.Pipe("vic", "events --follow --json --kind alert")
	wire.Print("before\r\n*Jan  2 10:00:00: %LINK-3-UPDOWN: Interface Gi0/1, changed state to dowx\bn\r\nfan 2 stopped\r\nLink Down again\r\n")
	awaitLog(r, "sw1", "again")
	follow.Expect(`"line":"fan 2 stopped"`)

	matches := rig.JSON[[]struct{ Port, Line string }](r, "ann", "search -i down")
	wantEqual(t, len(matches), 2)
	wantEqual(t, matches[0].Line, "Link Down again")
	wantIn(t, r.Must("ann", "search state to down -C 1"), "sw1- before\n", "sw1: *Jan", "sw1- fan 2")
	wantEqual(t, r.Must("ann", "search nowhere --json"), "[]\n")
	r.Fails("ann", "search (", 2, "missing closing")

	r.Restart()
	events := rig.JSON[[]event.Event](r, "ann", "events --port sw1 --since 1h")
	wantEqual(t, len(events), 2)
	wantEqual(t, [2]string{string(events[0].Kind), events[0].Subject}, [2]string{"link-down", "Gi0/1"})
}

func TestViewersAndAgentsGetNoSecretsFromHistory(t *testing.T) {
	r, wire := oneWire(t)
	rig.Check(t, r.Reconfigure("", "[agents]\nenabled = true\n[alerts.snmp]\nmatch = 'community'"))
	wire.Print("snmp-server community Tr0ub4dor RO\r\n")
	awaitLog(r, "sw1", "Tr0ub4dor")
	for _, user := range []string{"vic", "bot"} {
		for _, command := range []string{"log sw1", "log sw1 --json", "log sw1 --cast", "search community", "events --json"} {
			output := r.Must(user, command)
			wantIn(t, output, "snmp-server community")
			wantNotIn(t, output, "Tr0ub4dor")
		}
		wantEqual(t, r.Must(user, "search Tr0ub"), "")
		r.Fails(user, "log sw1 --raw", 1, "denied")
	}
	wantNotIn(t, r.Must("ann", "log sw1 --redact"), "Tr0ub4dor")
	vic := r.Attach("vic:sw1")
	vic.Send("\x14r")
	wantNotIn(t, vic.Expect(" RO"), "Tr0ub4dor")

	wire.Print(numbered(0, 20_000))
	awaitLog(r, "sw1", "0019999")
	wantEqual(t, r.Must("bot", "log sw1"), numbered(19_800, 20_000))
	wantEqual(t, len(r.Run("bot", "log sw1 -n 20000").Stdout), command.MaxAgentOutput)
}

func TestPauseKeepsBytesOffTheDiskAndOutlastsARestart(t *testing.T) {
	r, wire := oneWire(t)
	ann := r.Attach("ann:sw1")
	r.Must("bob", "pause sw1")
	ann.Expect("bob paused recording")
	wire.Print("%LINK-3-UPDOWN: Interface private, changed state to down\r\nsw1(config)#")
	ann.Expect("private")
	r.AwaitState("sw1", "config")
	ann.Send("\x14r\x14w")
	wantNotIn(t, ann.Expect("has the keyboard"), "private")

	r.Restart(func() { wantNotIn(t, onDisk(t, r.StateDir), "private") })
	wantIn(t, r.Attach("vic:sw1").String(), "recording is paused")
	wantIn(t, r.Must("vic", "ports --json"), `"recording":false`)
	r.Must("bob", "resume sw1")
	wire.Print("public\n")
	awaitLog(r, "sw1", "public")
	wantEqual(t, r.Must("ann", "log sw1 --raw")+r.Must("ann", "events"), "public\n")
}

func TestPurgeLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{Wires: []string{"a", "b"}})
	r.Wire("a").Print("%LINK-3-UPDOWN: Interface Serial7/7/7, changed state to down\r\n")
	r.Wire("b").Print("kept\n")
	rig.Eventually(t, "it is on disk", func() bool { return strings.Count(onDisk(t, r.StateDir), "Serial7/7/7") > 1 })
	asked := r.Terminal("ann", "purge a")
	asked.Send("n\r")
	wantEqual(t, asked.Wait().Status, 1)
	r.Must("ann", "purge a")
	wantNotIn(t, onDisk(t, r.StateDir)+r.Must("ann", "log a")+r.Must("ann", "events"), "Serial7/7/7")
	awaitLog(r, "b", "kept")
}

func TestUntrustedTextStaysText(t *testing.T) {
	r, wire := oneWire(t)
	const hostile = "\x1b]0;x\a\x1b[2J\u202e\u009b'); DROP TABLE audit;-- %s%n $(id)"
	rig.Check(t, r.Reconfigure("", "[alerts.any]\nmatch = 'DROP'"))
	wire.Print(hostile + "\r\nsw\x1b[31m1#")
	awaitLog(r, "sw1", "sw1#")
	spelled := func(args ...string) string {
		line, err := json.Marshal(args)
		rig.Check(t, err)
		return string(line)
	}
	r.Must("ann", spelled("port", "set", "sw1", "description="+hostile+"\nforged"))
	wantRefused(t, r, hostile+"\nforged")
	rig.Eventually(t, "that is audited", func() bool { return strings.Contains(r.Must("ann", "audit"), "login failed") })
	shown := r.Run("ann", spelled("user", "add", hostile, "role=admin")).Stderr + r.Run("ann", spelled("log", hostile)).Stderr + r.Logged.String()
	for _, command := range []string{"ports", "port show sw1", "log sw1 -t", "search DROP", "events", "audit"} {
		output := r.Must("ann", command)
		wantIn(t, output, "DROP TABLE audit;-- %s%n $(id)")
		shown += output
	}
	wantNotIn(t, shown, "\x1b", "\a", "\u202e", "\u009b", "\nforged")
}
