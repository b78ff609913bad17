package test

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
	"golang.org/x/text/encoding/unicode"

	"consoled/gateway/command"
	"consoled/internal/cli"
	"consoled/test/rig"
)

func consoled(t *testing.T, input string, args ...string) rig.Result {
	t.Helper()
	return rig.Finish(t, rig.Consoled(t, args...), input)
}

func writeFile(t *testing.T, name, content string) string {
	path := filepath.Join(t.TempDir(), name)
	rig.Check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// onTerminal starts a program on a terminal, and returns its keyboard and screen.
func onTerminal(t *testing.T, cmd *exec.Cmd) (*os.File, *rig.Buffer) {
	keyboard, err := pty.Start(cmd)
	rig.Check(t, err)
	screen := rig.NewBuffer(t)
	go io.Copy(screen, keyboard) //nolint:errcheck // ends with the program
	t.Cleanup(func() {
		keyboard.Close()
		_ = cmd.Wait() // the test's end has killed it
	})
	return keyboard, screen
}

func TestServeFromNothing(t *testing.T) {
	t.Parallel()
	config := writeFile(t, "consoled.toml", "[ssh]\nlisten = '127.0.0.1:0'\n[discovery]\nenabled = false\n")
	state := filepath.Join(t.TempDir(), strings.Repeat("longer-than-a-socket-address/", 4))
	serve, log := rig.Consoled(t, "serve", "--config", config, "--state", state), rig.NewBuffer(t)
	serve.Stderr = log
	rig.Check(t, serve.Start())
	log.Expect("consoled user add")
	wantEqual(t, consoled(t, "", "--state", state, "user", "add", "ann", "role=admin", "keys="+rig.PublicKey("ann")+" ann's laptop").Status, 0)
	wantEqual(t, consoled(t, `{"keywords": ["BGP"]}`, "user", "set", "ann", "--state="+state).Status, 0)
	wantIn(t, consoled(t, "", "user", "list", "--state", state).Stdout, "ann's laptop")

	wire := rig.NewWire(t, filepath.Join(t.TempDir(), "tty"))
	rig.Check(t, os.WriteFile(config, fmt.Appendf(nil, "[ssh]\nlisten = '127.0.0.1:0'\n[discovery]\nenabled = false\n[ports.sw1]\ndevice = %q\n", wire.Path), 0o600))
	rig.Check(t, serve.Process.Signal(unix.SIGHUP))
	log.Expect("msg=connected port=sw1")
	wantIn(t, consoled(t, "", "complete", "--", "--state", state, "log").Stdout, "sw1\n", "--since\n")

	purge := rig.Consoled(t, "--state", state, "purge", "sw1")
	terminal, screen := onTerminal(t, purge)
	screen.Expect("Remove all history of sw1?")
	fmt.Fprint(terminal, "\r")
	screen.Expect("nothing was done")
	wantEqual(t, purge.Wait().Error(), "exit status 1")

	attach := rig.Consoled(t, "--state", state, "attach", "sw1")
	terminal, screen = onTerminal(t, attach)
	screen.Expect("helps]")
	fmt.Fprint(terminal, "\x03\r")
	wire.Expect("\x03\r")

	rig.Check(t, serve.Process.Signal(unix.SIGTERM))
	screen.Expect("consoled is stopping")
	rig.Check(t, serve.Wait())
	wantEqual(t, attach.Wait().Error(), "exit status 1")
	wantIn(t, consoled(t, "", "ports", "--state", state).Stderr, "no daemon is running")
}

func TestBadInputGetsOneLineWithTheCause(t *testing.T) {
	r, _ := oneWire(t)
	serve := func(toml, state string) []string {
		return []string{"serve", "--state", state, "--config", writeFile(t, "c.toml", toml+"\n[discovery]\nenabled = false")}
	}
	check := func(toml string) []string { return []string{"check", "--config", writeFile(t, "c.toml", toml)} }
	const loopback = "[ssh]\nlisten = '127.0.0.1:0'"
	for _, c := range []struct {
		args   []string
		status int
		want   string
	}{
		{serve(loopback, r.StateDir), 1, "another consoled is using"},
		{serve(loopback, r.ConfigPath+"/state"), 1, "cannot write to the state directory"},
		{serve(fmt.Sprintf("[ssh]\nlisten = '%s'", r.Addr()), t.TempDir()), 1, "in use: .* change ssh.listen"},
		{[]string{"serve", "--config", r.Root + "/none.toml"}, 1, "none.toml: no such file"},
		{check("\n[ssh]\nlisen = ':22'"), 1, `c.toml:3: .*did you mean "listen"`},
		{check("[ssh\n"), 1, `c.toml:1: `},
		{check("[ports.a]\ndevice = '/x'\nbaud = 'fast'"), 1, `c.toml:3: .*fast`},
		{check("[ports.a]\ndevice = '/x'\nplatform = 'junoz'"), 1, `c.toml:3: .*junos`},
		{check("[ports.a]\nbaud = 9600"), 1, `c.toml:1: .*device`},
		{check("[ports.a]\ndevice = '/x'\nraw = ':4001'"), 1, `c.toml:\d: .*allow`},
		{check("[users.a]\nrole = 'viewer'"), 1, `c.toml:1: .*ports`},
		{check("[users.a]\nrole = 'admin'\nkeys = ['''" + string(r.HostKey.PEM()) + "''']"), 1, `c.toml:3: .*private key`},
		{check(strings.Repeat("# padding\n", 1<<19)), 1, `4(\.0)? MiB`},
		{check("a = " + strings.Repeat("[", 1<<20)), 1, `c.toml:1: `},
		{[]string{"prots"}, 2, `did you mean "ports"`},
		{[]string{"port"}, 2, "port show, port set, port forget"},
		{[]string{"--state", r.StateDir, "log"}, 2, "help log"},
		{[]string{"--state", r.StateDir, "log", "sw1", "--rwa"}, 2, "--raw"},
		{[]string{"--state", r.StateDir, "log", "sw2"}, 1, `did you mean "sw1"`},
		{[]string{"--state", r.StateDir, "search", strings.Repeat("x", command.MaxLine)}, 2, "is over"},
		{[]string{"risk", "--platform", "cisco", "reload"}, 2, "ios"},
	} {
		got := consoled(t, "", c.args...)
		if got.Status != c.status || got.Stdout != "" || !regexp.MustCompile(`^consoled: .*`+c.want+`.*\n$`).MatchString(got.Stderr) {
			t.Errorf("%.200q: got %+v, want %d and %s", c.args, got, c.status, c.want)
		}
	}
}

func TestConfigAsPeopleSaveIt(t *testing.T) {
	r, _ := oneWire(t)
	body := strings.Fields(rig.PublicKey("sam"))[1]
	putty := "---- BEGIN SSH2 PUBLIC KEY ----\r\nComment: \"eddsa-key\"\r\n" + body[:40] + "\r\n" + body[40:] + "\r\n---- END SSH2 PUBLIC KEY ----\r\n"
	utf16 := func(s string) string {
		saved, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(s)
		rig.Check(t, err)
		return saved
	}
	clean, err := os.ReadFile(r.ConfigPath)
	rig.Check(t, err)
	for _, save := range []func(string) string{
		func(s string) string { return "\ufeff" + s },
		func(s string) string { return strings.ReplaceAll(strings.ReplaceAll(s, "\r", ""), "\n", "\r\n\r\n") },
		utf16,
	} {
		toml := fmt.Sprintf("%s[users.Sam]\nRole = 'Admin'\nkeys_file = '%s'\n", clean, writeFile(t, "sam.pub", save(putty)))
		rig.Check(t, os.WriteFile(r.ConfigPath, []byte(save(toml)), 0o600))
		rig.Check(t, r.Reload())
		r.Must("sam", "user list")
	}
}

func TestCommandsThatNeedNoDaemon(t *testing.T) {
	t.Parallel()
	wantIn(t, consoled(t, "", "risk", "--platform", "IOS", "--json", "--", "wr", "er").Stdout, `"risk":"destructive"`, `"reason":`)
	wantIn(t, consoled(t, "", "risk", "--platform", "linux", "ls", "-la").Stdout, "safe: ")
	redacted := consoled(t, "hostname a\r\nenable secret 0 hunter2\r\nend", "redact").Stdout
	wantIn(t, redacted, "hostname a\r\nenable secret 0 ", "\r\nend")
	wantNotIn(t, redacted, "hunter2")
	wantIn(t, consoled(t, "%LINK-3-UPDOWN: Interface Gi0/1, changed state to down\nsw1(config-if)#", "annotate", "--json").Stdout,
		`"state":"config"`, `"hostname":"sw1"`, `"kind":"link-down"`)
	wantIn(t, consoled(t, "", "log", "--help").Stdout, "--since", "Examples:")
	wantIn(t, consoled(t, "", "reference", "--man").Stdout, ".TH CONSOLED", `ssh.listen = :2222`)
	wantEqual(t, consoled(t, "", "--version").Stdout, "consoled test\n")
}

func TestEveryExampleParses(t *testing.T) {
	t.Parallel()
	table := cli.Commands("test", "")
	for _, c := range table {
		if len(c.Examples) == 0 {
			t.Errorf("%s has no example", c.Name)
		}
		for _, example := range c.Describe().Examples {
			words, err := command.Split(regexp.MustCompile(` [<>|] .*| --state \S+`).ReplaceAllString(example, ""))
			rig.Check(t, err)
			found, rest, err := table.Find(words)
			if rig.Check(t, err); found.Name == c.Name {
				_, _, err = found.Parse(rest)
			}
			if err != nil {
				t.Errorf("%s: %v", example, err)
			}
		}
	}
}

func TestTheReferenceIsCurrent(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../docs/reference.md")
	rig.Check(t, err)
	if string(page) != consoled(t, "", "reference").Stdout {
		t.Error("docs/reference.md is out of date: run make reference")
	}
}
