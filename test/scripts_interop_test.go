//go:build interop

package test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"consoled/test/rig"
)

// A scripted port is the port "box", with a real program on it, as the OpenSSH client reaches it.
type scripted struct {
	*rig.Rig
	t *testing.T
}

func script(t *testing.T, program *rig.Program) scripted {
	r := rig.Start(t, rig.Options{Config: fmt.Sprintf("[ports.box]\ndevice = %q", program.Path)})
	r.AwaitState("box", "silent")
	program.Start()
	awaitEmptyPrompt(r, "box")
	return scripted{r, t}
}

// ssh runs a command that must end with status, and returns what it printed: on stderr, if it failed.
func (s scripted) ssh(status int, command string, input ...string) string {
	s.t.Helper()
	argv := s.OpenSSH("bob", command)
	result := rig.Finish(s.t, exec.CommandContext(s.t.Context(), argv[0], argv[1:]...), input...)
	if result.Status != status {
		s.t.Fatalf("%s: %+v", command, result)
	}
	if status != 0 {
		return result.Stderr
	}
	return result.Stdout
}

func (s scripted) prints(command, want string) {
	s.t.Helper()
	if got := s.ssh(0, "exec box --stdin", command); got != want {
		s.t.Errorf("%s: got %q, want %q", command, got, want)
	}
}

func (s scripted) stopsAtLine2(lines string) {
	s.t.Helper()
	if said := s.ssh(1, "send box", lines); !strings.Contains(said, "line 2: the device rejected it") {
		s.t.Errorf("said %q", said)
	}
}

func TestScriptsOnVtysh(t *testing.T) {
	t.Parallel()
	s := script(t, rig.Vtysh(t))
	var list strings.Builder
	for i := range 300 {
		fmt.Fprintf(&list, "ip prefix-list a-name-that-is-long-enough-to-wrap-the-line seq %d permit 10.%d.%d.0/24\n", i+1, i/256, i%256)
	}
	s.ssh(0, "send box", "configure terminal\n"+list.String()+"route-map in permit 10\n set metric 5\n!\nend\n")
	running := s.ssh(0, "exec box show running-config")
	if !strings.HasPrefix(running, "Building") || !strings.Contains(running, list.String()) || !strings.HasSuffix(running, "\nend\n") {
		t.Errorf("got %s", running)
	}
	s.ssh(1, "exec box frobnicate")
	s.stopsAtLine2("configure terminal\nip prefix-list b permit nonsense\nend\n")
	s.prints("end", "")
	const short = "exec box show ip prefix-list"
	unpaged := s.ssh(0, short)
	s.prints("terminal paginate", "")
	if paged := s.ssh(0, short); paged != unpaged || strings.Count(paged, "\n") < 300 {
		t.Errorf("through the pager: got %s", paged)
	}
}

func TestScriptsOnBash(t *testing.T) {
	t.Parallel()
	bash := rig.Bash(t)
	s := script(t, bash)
	s.prints(`printf '%s\n' "a  b" $((6*7))`, "a  b\n42\n")
	s.prints("sleep 1; echo late", "late\n")
	s.ssh(1, "exec box frobnicate")
	s.stopsAtLine2("true\nfrobnicate\ntouch never\n")

	var notes strings.Builder
	for i := range 120 {
		fmt.Fprintf(&notes, "%*sZürich? %s.\n", i%5, "", strings.Repeat("word ", i%40))
	}
	s.ssh(0, "send box", "cat > sent <<'EOF'\n"+notes.String()+"EOF\nfor i in 1 2; do\n  echo $i >> loop\ndone\n")
	bob := s.Attach("bob:box")
	bob.Send("cat > pasted\r" + strings.ReplaceAll(notes.String(), "\n", "\r") + "\x04echo over$?\r")
	bob.Expect("over0")
	awaitJob(s.Rig, "box", "paste", false)
	if said := s.ssh(1, "exec box --stdin", "echo 'open"); !strings.Contains(said, "the rest of the command") {
		t.Errorf("said %q", said)
	}
	for name, want := range map[string]string{"sent": notes.String(), "pasted": notes.String(), "loop": "1\n2\n", "never": ""} {
		if got, _ := os.ReadFile(filepath.Join(bash.Dir, name)); string(got) != want {
			t.Errorf("%s holds %q", name, got)
		}
	}
}

func TestScriptsOnUBoot(t *testing.T) {
	t.Parallel()
	uboot := rig.UBoot(t)
	s := script(t, uboot)
	var lines strings.Builder
	long := strings.Repeat("console=ttyAMA0,115200 ", 8) + "quiet"
	for i := range 100 {
		fmt.Fprintf(&lines, "setenv v%d %d %s\n\n", i, i, long)
	}
	s.ssh(0, "send box", lines.String())
	s.prints("printenv v0 v99", "v0=0 "+long+"\nv99=99 "+long+"\n")
	s.ssh(1, "exec box frobnicate")
	s.stopsAtLine2("version\nfrobnicate\nreset\n")

	catch, waiting := s.Pipe("bob", "catch box"), s.Pipe("vic", `wait box ^U-Boot \d+`)
	catch.Stderr.Expect("waiting")
	awaitJob(s.Rig, "box", "wait", true)
	uboot.Start()
	if got := catch.Wait(); got.Stdout != "=>\n" || waiting.Wait().Status != 0 {
		t.Fatalf("got %+v", got)
	}
	s.prints("echo caught", "caught\n")
	if boots := strings.Count(s.ssh(0, "log box"), "no kernel available"); boots != 1 {
		t.Errorf("it tried to boot %d times, and only the first was let through", boots)
	}
}
