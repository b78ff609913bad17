package test

import (
	"database/sql"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"consoled/ai/model/modeltest"
	"consoled/gateway"
	"consoled/internal/daemon"
	"consoled/ports"
	"consoled/ports/discover"
	"consoled/test/rig"
)

// Each directory testdata/state-N was written by a version of consoled, and must never change.
// When a format does, add the next with: go test ./test -run TestStoredState -write-state testdata/state-N
var newState = flag.String("write-state", "", "write a state directory for testdata") //nolint:gochecknoglobals // a flag

const (
	storedLink  = "%LINK-3-UPDOWN: Interface GigabitEthernet0/1, changed state to down\r\n"
	storedStart = "Cisco IOS Software, Version 15.2\r\ncore1#\r\n" + storedLink
	storedEnd   = "\r\nstill in the journal\r\ncore1#"
)

func storedAdapters() (core, vault adapter) {
	return adapter{"0403:6001", "A10K3XQZ", "1.1", 0}, adapter{"1a86:7523", "", "1.2", 0}
}

func storedTime() time.Time { return time.Date(2027, 1, 2, 14, 30, 0, 0, time.UTC) }

// storedOptions keeps history for a century, as conversations age by the calendar.
func storedOptions(model *modeltest.Server) rig.Options {
	return rig.Options{Config: fmt.Sprintf("[recording]\nkeep = '36500d'\n[ai]\nprofile = 'test'\n[ai.profiles.test]\nbase_url = %q\nmodel = 'test'", model.URL)}
}

// writeState leaves one of everything that is stored, and a journal that has not been folded.
func writeState(t *testing.T, to string) {
	to, err := filepath.Abs(to)
	rig.Check(t, err)
	options, skew, cut := storedOptions(modeltest.Start(t, modeltest.Say("the cable is out"))), time.Until(storedTime()), false
	options.Daemon = func(o *daemon.Options) {
		t.Chdir(filepath.Dir(o.Dir)) // so that no path of this machine is stored
		o.System = discover.System{Sys: "./sys", Dev: "dev"}
		o.Record.Now = func() time.Time { return time.Now().Add(skew) }
		o.Record.Fault = func(_, path string) error {
			if cut && filepath.Ext(path) == ".segment" {
				return syscall.EIO
			}
			return nil
		}
	}
	r := rig.Start(t, options)
	core, vault := storedAdapters()
	wire, _ := core.plug(t, r, "ttyUSB0")
	r.AwaitState("usb-a10k3xqz", "silent")
	vault.plug(t, r, "ttyUSB1")
	r.AwaitState("usb-1.2", "silent")
	for _, command := range []string{
		"port set 1 name=core1 baud=115200", "port set 2 name=vault", "pause vault",
		fmt.Sprintf("user add carol role=viewer ports=core1 keys=%q", rig.PublicKey("carol")),
	} {
		r.Must("ann", command)
	}
	person := r.Attach("bob:core1")
	wire.Print(storedStart + allBytes())
	person.Expect(allBytes())
	person.Send("\x14b")
	person.Expect("BREAK sent")
	person.Send("\x14q")
	person.Wait()
	r.Must("ann", "ask --accept-notice core1 why is the link down")

	r.Restart(func() { cut = true })
	wire.Print(storedEnd)
	r.AwaitState("core1", "exec")
	r.Close()
	rig.Check(t, os.Remove(filepath.Join(r.StateDir, gateway.SocketName)))
	rig.Check(t, os.CopyFS(to, os.DirFS(r.StateDir)))
}

// copyState replaces a stopped rig's state directory.
func copyState(t *testing.T, r *rig.Rig, from string) {
	rig.Check(t, os.RemoveAll(r.StateDir))
	rig.Check(t, os.CopyFS(r.StateDir, os.DirFS(from)))
}

func TestStoredState(t *testing.T) {
	if *newState != "" {
		t.Run("write", func(t *testing.T) { writeState(t, *newState) })
	}
	dirs, _ := filepath.Glob("testdata/state-*")
	wantEqual(t, len(dirs) > 0, true)
	for _, dir := range dirs {
		// Either copy of the settings is enough.
		for _, without := range []string{"nothing", "settings.json", "consoled.db"} {
			t.Run(filepath.Base(dir)+" without "+without, func(t *testing.T) {
				t.Parallel()
				model := modeltest.Start(t, modeltest.Say("it still is"))
				r := rig.Start(t, storedOptions(model))
				r.Restart(func() {
					copyState(t, r, dir)
					rig.Check(t, os.RemoveAll(filepath.Join(r.StateDir, without)))
				})
				wantStoredFiles(t, r, dir)
				if without != "consoled.db" {
					wantStoredTables(t, r, model)
				}
			})
		}
	}
}

func wantStoredFiles(t *testing.T, r *rig.Rig, dir string) {
	key, err := ssh.ParsePrivateKey([]byte(readTree(t, dir)["ssh_host_ed25519_key"]))
	rig.Check(t, err)
	wantIn(t, r.Must("ann", "status"), ssh.FingerprintSHA256(key.PublicKey()))
	wantIn(t, r.Must("carol", "ports --json"), `"number":1,"name":"core1"`, `"baud":115200`, `"hostname":"core1"`)
	r.Fails("carol", "log vault", 1, "no port")

	wantEqual(t, r.Must("ann", "log --raw core1"), storedStart+allBytes()+storedEnd)
	wantIn(t, r.Must("ann", "log --timestamps core1"), storedTime().Local().Format("2006-01-02 15:04"), "bob attached", "bob sent BREAK")
	wantIn(t, r.Must("carol", "search UPDOWN"), "GigabitEthernet0/1")
	wantIn(t, r.Must("ann", "log vault"), "ann paused recording")

	core, vault := storedAdapters()
	vault.plug(t, r, "ttyUSB0")
	r.Await("vault", "back, and still paused", func(info ports.Info) bool { return info.Connected && info.Paused })
	wire, _ := core.plug(t, r, "ttyUSB1")
	wantAt(r, "usb-a10k3xqz", wire, "and it goes on")
}

func wantStoredTables(t *testing.T, r *rig.Rig, model *modeltest.Server) {
	wantIn(t, r.Must("ann", "events --port core1 --json"), `"kind":"link-down"`, strings.TrimSpace(storedLink))
	wantIn(t, r.Must("ann", "audit"), "user add", "break", "accept-notice")
	core := ports.Find(r.Manager.Ports(), "core1")
	wantEqual(t, len(core.Missed("bob")) < len(core.Missed("carol")), true)
	r.Must("ann", "ask --accept-notice core1 and now")
	wantIn(t, model.Requests()[0], "why is the link down", "the cable is out")
}

// readTree returns the contents of the files under dir, by relative path.
func readTree(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	rig.Check(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			var data []byte
			data, err = os.ReadFile(filepath.Join(dir, path))
			files[path] = string(data)
		}
		return err
	}))
	return files
}

func alterDatabase(t *testing.T, path, statements string) {
	db, err := sql.Open("sqlite3", path)
	rig.Check(t, err)
	defer db.Close()
	_, err = db.Exec(statements)
	rig.Check(t, err)
}

func TestANewerFormatIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{Tables: map[string]string{"discovery": "enabled = false"}})
	r.Close()
	write := func(data string) func(string) {
		return func(path string) { rig.Check(t, os.WriteFile(path, []byte(data), 0o600)) }
	}
	for name, upgrade := range map[string]func(path string){
		"consoled.db":       func(path string) { alterDatabase(t, path, "PRAGMA user_version = 999") },
		"settings.json":     write(`{"format":999,"settings":"in a new shape"}`),
		"recordings/format": write("999\n"),
	} {
		copyState(t, r, "testdata/state-1")
		upgrade(filepath.Join(r.StateDir, name))
		before := readTree(t, r.StateDir)
		result := r.Local("serve", "--config", r.ConfigPath)
		wantEqual(t, result.Status, 1)
		wantIn(t, result.Stderr, "newer", "upgrade consoled")
		if !maps.Equal(readTree(t, r.StateDir), before) {
			t.Errorf("with a newer %s, the state directory has changed", name)
		}
	}
}

func TestEventsAreNewAfterTheClockWasAhead(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{Wires: []string{"core1"}})
	missed := func() int { return len(r.Manager.Ports()[0].Missed("bob")) }
	r.Wire("core1").Print(storedStart)
	rig.Eventually(t, "there is an event", func() bool { return missed() > 0 })
	r.Attach("bob:core1")
	r.Restart(func() {
		const year = " = time + 365 * 86400000;"
		alterDatabase(t, filepath.Join(r.StateDir, "consoled.db"), "UPDATE events SET time"+year+"UPDATE seen SET time"+year)
	})
	wantEqual(t, missed(), 0)
	r.Wire("core1").Print(storedLink)
	rig.Eventually(t, "the next event is new to bob", func() bool { return missed() == 1 })
}
