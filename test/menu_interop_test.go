//go:build interop

package test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"consoled/ports"
	"consoled/test/rig"
)

// A tmuxWindow is a real terminal, with the OpenSSH client in it.
type tmuxWindow struct {
	t      *testing.T
	socket string
}

// menuInTmux starts a program behind port 1, and logs in to the menu.
func menuInTmux(t *testing.T, program *rig.Program) *tmuxWindow {
	r := rig.Start(t, rig.Options{Config: fmt.Sprintf("[ports.board]\ndevice = %q\nbaud = 115200", program.Path)})
	r.Await("board", "connected", func(info ports.Info) bool { return info.Connected })
	program.Start()
	w := &tmuxWindow{t, filepath.Join(r.Root, "tmux")}
	w.run(append([]string{"start-server", ";", "set", "-g", "status", "off", ";", "new-session", "-d", "-x", "80", "-y", "24"}, r.OpenSSH("ann")...)...)
	t.Cleanup(func() { _ = exec.Command("tmux", "-S", w.socket, "kill-server").Run() }) // it ends by itself after q
	return w
}

func (w *tmuxWindow) run(args ...string) string {
	w.t.Helper()
	out, err := exec.Command("tmux", append([]string{"-u", "-f", os.DevNull, "-S", w.socket}, args...)...).CombinedOutput()
	if err != nil {
		w.t.Fatalf("tmux %v: %v: %s", args, err, out)
	}
	return string(out)
}

// press sends keys as tmux names them, with commas between, and waits for a pattern.
func (w *tmuxWindow) press(keys, pattern string) {
	w.t.Helper()
	if keys != "" {
		w.run(append([]string{"send-keys"}, strings.Split(keys, ",")...)...)
	}
	for deadline := time.Now().Add(rig.Patience); ; time.Sleep(50 * time.Millisecond) {
		if picture := w.run("capture-pane", "-p"); regexp.MustCompile("(?m)" + pattern).MatchString(picture) {
			return
		} else if time.Now().After(deadline) {
			w.t.Fatalf("gave up waiting for %s in\n%s", pattern, picture)
		}
	}
}

func TestMenuToUBootThroughOpenSSH(t *testing.T) {
	t.Parallel()
	w := menuInTmux(t, rig.UBoot(t))
	w.press("", `1 +board .*U-Boot +bootloader +115200 8N1`)
	w.press("1,Enter", `board at 115200 8N1`)
	w.press("", `^=>$`)
	w.press("setenv greeting hello,Enter,printenv greeting,Enter", `^greeting=hello$`)
	w.press("C-t,o", `greeting=hello[\s\S]*policy strict`)
	w.press("C-t,o,Up,Home,C-k,echo in $greeting,Enter", `^in hello$`)
	w.press("C-t,q,l", `in hello[\s\S]*/ search`)
}

func TestMenuToAFullScreenProgramThroughOpenSSH(t *testing.T) {
	t.Parallel()
	bash := rig.Bash(t)
	w := menuInTmux(t, bash)
	w.press("", `1 +board +srv1 · Linux +exec`)
	const editor = `vim.tiny -u NONE -N -i NONE `
	edit := func(file string) {
		t.Helper()
		w.press(editor+file+",Enter", `"`+file+`" \[New\]`)
		w.press("i,one,Enter,three,Escape", `^three`)
		w.press("Up,o,two,Escape", `^one.*\ntwo.*\nthree.*\n~`)
		w.press(":wq,Enter", `\$ `+regexp.QuoteMeta(editor+file)+`.*\n.*\$ *(│.*)?$`)
		written, err := os.ReadFile(filepath.Join(bash.Dir, file))
		rig.Check(t, err)
		wantEqual(t, string(written), "one\ntwo\nthree\n")
	}
	w.press("Enter", `ann@srv1:~\$$`)
	edit("plain")
	w.press("C-t,o,C-t,o", `^━ board`)
	edit("stacked")
	w.run("resize-window", "-x", "140", "-y", "30")
	w.press("", `^━ board.*│ ─ observer`)
	edit("beside")

	// Leaving in the middle of the program gives the menu a sane terminal.
	w.press("C-t,x", "the observer is closed|beside")
	w.press(editor+"left,Enter", `"left" \[New\]`)
	w.press("C-t,q", `^consoled .*\n +# +PORT`)
	wantEqual(t, w.run("display-message", "-p", "#{keypad_cursor_flag}#{mouse_any_flag}"), "00\n")
}
