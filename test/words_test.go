package test

import (
	"os"
	"path/filepath"
	"testing"

	"consoled/test/rig"
)

func TestFlagsAndPhrasesAsPeopleWriteThem(t *testing.T) {
	r, wire := oneWire(t)
	wire.Print("before\r\ntwo  blanks\r\nafter\r\n")
	awaitLog(r, "sw1", "after")
	for _, command := range []string{"search two  blanks -C1", "search -iC 1 TWO  BL", "search TWO -iC1", "--json search -C 1 two", "log sw1 -tn3"} {
		wantIn(t, r.Must("ann", command), "before", "after")
	}
	wantIn(t, r.Run("ann", "search two --sinec 2d").Stderr, "no line matches `two --sinec 2d`")
	wantIn(t, r.Must("ann", "audit --user ANN"), "login")
}

func TestMistakesThatMustNotPassInSilence(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{Wires: []string{"sw1"}, Tables: map[string]string{"ports.sw1": "baud = 9600"}})
	r.Fails("ann", "exec sw1 rm a\nls b", 2, "--stdin")
	r.Fails("ann", "log ''", 1, "no port")
	r.Fails("ann", "events --until 1h --follow", 2, "--until")
	r.Fails("ann", "port set sw1 promt=", 1, `did you mean "prompt"`)
	r.Fails("bob", "port set sw1 baud=115200", 1, "--temporary")
	r.Fails("ann", "user add sam role=admin keys="+rig.PublicKey("a")+" a@desk\n"+rig.PublicKey("b"), 1, "a second key")

	dialects := filepath.Join(r.Root, "dialects")
	rig.Check(t, os.Mkdir(dialects, 0o700))
	rig.Check(t, r.Reload())
	rig.Check(t, os.WriteFile(filepath.Join(dialects, "apc.toml"), []byte("[prompts]\nexec = ['^apc>']\n"), 0o600))
	wantIn(t, r.Reload().Error(), "restart consoled")
	r.Restart()
	rig.Check(t, r.Reload())
	r.Must("ann", "port set sw1 platform=apc")
}
