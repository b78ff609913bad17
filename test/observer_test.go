package test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"consoled/ai/model/modeltest"
	"consoled/internal/event"
	"consoled/internal/sim"
	"consoled/ports"
	"consoled/test/rig"
)

// A proposal holds the JSON fields that scripts may rely on.
type proposal struct {
	ID, Port, Proposer, Code, State string
	Steps                           []struct{ Command, Why, Risk, Output string }
}

func profile(url string, more ...string) string {
	return fmt.Sprintf("[ai]\nprofile = 'mock'\n[ai.profiles.mock]\nbase_url = %q\nmodel = 'm'\n%s\n", url, strings.Join(more, "\n"))
}

// observed starts core1 and agg1 at their prompts.
func observed(t *testing.T, config string, tables map[string]string) (*rig.Rig, *sim.Device) {
	t.Parallel()
	r := rig.Start(t, rig.Options{Sim: sim.Options{Devices: []string{"core1", "agg1"}}, Config: config, Tables: tables})
	for _, device := range r.Rack.Devices {
		device.Greet()
		r.AwaitState(device.Name, "exec")
	}
	return r, r.Rack.Device("core1")
}

func flapped(t *testing.T, r *rig.Rig, device *sim.Device) {
	device.Flap()
	rig.Eventually(t, "the link is back", func() bool { return strings.Contains(r.Must("ann", "events"), "link-up") })
}

// review returns the one proposal that waits, with user's code for it.
func review(t *testing.T, r *rig.Rig, user string) proposal {
	t.Helper()
	var inbox []proposal
	rig.Eventually(t, "one proposal waits", func() bool { inbox = rig.JSON[[]proposal](r, user, "approvals"); return len(inbox) == 1 })
	wantEqual(t, inbox[0].Code, "")
	return rig.JSON[proposal](r, user, "approvals show "+inbox[0].ID)
}

func TestObserverNeedsNoModel(t *testing.T) {
	r, core1 := observed(t, "", nil)
	r.Fails("bob", "ask core1 what is wrong?", 1, "AI is not configured")
	flapped(t, r, core1)
	wantIn(t, r.Must("vic", "ask core1"), "GigabitEthernet0/1", "[safe] show interfaces GigabitEthernet0/1")
	r.Fails("vic", "ask core1 --stage", 1, "may not propose")
	r.Fails("bob", "ask core1,agg1 --stage", 2, "one port")
	wantEqual(t, r.Must("bob", "approvals --json"), "[]\n")

	r.Must("bob", "ask core1 --stage")
	shown := review(t, r, "ann")
	wantEqual(t, shown.Proposer+" "+shown.Port+" "+shown.Steps[0].Risk, "bob core1 safe")
	r.Fails("bob", "confirm "+shown.Code, 1, "wrong code")
	wantEqual(t, core1.Received(), "")
	wantIn(t, r.Must("ann", "confirm "+shown.Code), "GigabitEthernet0/1 is up")
	r.Fails("ann", "confirm "+shown.Code, 1, "wrong code")
	wantIn(t, r.Must("ann", "audit"), "proposed by bob, approved by ann: show interfaces GigabitEthernet0/1")
}

func TestObserverChangesAConfigurationOnceConfirmed(t *testing.T) {
	model := modeltest.Start(t, modeltest.Plan("configure terminal", "interface Gi0/2", "description uplink"))
	r, core1 := observed(t, profile(model.URL), nil)
	r.Fails("bob", "ask core1 label Gi0/2 --stage", 1, "will be sent to "+strings.TrimSuffix(model.URL, "/v1"))
	wantEqual(t, len(model.Requests()), 0)
	wantIn(t, r.Must("bob", "ask core1 label Gi0/2 --stage --accept-notice"), "Try this.\n", "[caution] description uplink", "4. [safe] do show running-config")

	shown := review(t, r, "bob")
	r.Must("ann", "exec core1 show clock")
	r.Fails("bob", "confirm "+shown.Code, 1, "something was sent to the port")
	wantIn(t, r.Must("bob", "confirm "+review(t, r, "bob").Code), "description uplink")
	wantIn(t, strings.Join(core1.Config(), "\n"), "description uplink")

	r.Must("bob", "exec core1 end")
	model.Script(modeltest.Plan("reload"))
	r.Must("bob", "ask core1 is it well? --stage")
	shown = review(t, r, "bob")
	r.Fails("bob", "confirm "+shown.Code, 1, "type CONFIRM")
	wantNotIn(t, core1.Received(), "reload")
	r.Fails("bob", "confirm "+shown.Code+" CONFIRM", 1, `the device asks "Proceed with reload? [confirm]"`)
	wantEqual(t, strings.HasSuffix(core1.Received(), "reload\r"), true)
}

func TestObserverKeepsItsHistoryButNoProposalOverARestart(t *testing.T) {
	model := modeltest.Start(t, modeltest.Plan("clear counters"))
	r, core1 := observed(t, profile(model.URL), nil)
	last := func() string { all := model.Requests(); return all[len(all)-1] }
	r.Must("bob", "ask core1 remember walrus --stage --accept-notice")
	shown := review(t, r, "bob")
	r.Restart()
	r.Fails("bob", "confirm "+shown.Code, 1, "wrong code")
	r.Must("bob", "ask core1,agg1 and now?")
	wantIn(t, last(), "walrus")
	r.Must("bob", "ask agg1 and now?")
	wantNotIn(t, last(), "walrus", "core1")
	r.Must("ann", "purge core1 --yes")
	r.Must("bob", "ask core1 and now?")
	wantNotIn(t, last(), "walrus")
	wantEqual(t, core1.Received(), "")
}

func TestObserverSendsOnlyWhatItMay(t *testing.T) {
	model := modeltest.Start(t, modeltest.Say(`{"answer":"bien\u001b[2J"}`))
	eve := fmt.Sprintf("[users.eve]\nrole = 'operator'\nports = ['agg1']\nkeys = ['%s']\n", rig.PublicKey("eve"))
	r, core1 := observed(t, profile(model.URL)+eve, map[string]string{"ports.agg1": "models = false"})
	r.Fails("eve", "ask core1 why? --accept-notice", 1, "no port")
	r.Fails("bob", "ask core1,agg1 why? --accept-notice", 1, "agg1 is closed to models")
	wantIn(t, r.Run("bob", "ask agg1").Stderr, "so the built-in rules answer")
	r.Fails("bob", "ask core1 why? --model other", 1, "no profile")
	wantEqual(t, len(model.Requests()), 0)

	core1.Print("\r\nsnmp-server community hunter2 RO\r\ncore1#")
	rig.Eventually(t, "it is recorded", func() bool { return strings.Contains(r.Must("bob", "log core1"), "hunter2") })
	asked := rig.Open(t, r.Dial("bob"), "", "ask core1 --accept-notice is enable secret swordfish right?", "LANG", "fr_FR.UTF-8").Wait()
	wantEqual(t, asked.Stdout, "bien\ufffd[2J\n")
	wantIn(t, model.Requests()[0], "snmp-server community", "fr_FR")
	wantNotIn(t, model.Requests()[0]+r.Must("ann", "audit")+r.Logged.String(), "hunter2", "swordfish")

	// The model could tell whether a guess got the placeholder that the console has.
	for user, want := range map[string]int{"bob": 2, "vic": 1} {
		r.Must(user, "ask core1 --accept-notice snmp-server community hunter2 RO")
		all := model.Requests()
		wantEqual(t, strings.Count(all[len(all)-1], `community \u003credacted-`), want)
	}
}

func TestAFailingModelLeavesTheConsoleAlone(t *testing.T) {
	const key = "sk-not-for-screens"
	keyFile := filepath.Join(t.TempDir(), "key")
	model := modeltest.Start(t, modeltest.Hang)
	hasty := fmt.Sprintf("[ai.profiles.hasty]\nbase_url = %q\nmodel = 'm'\ntimeout = '100ms'\n", modeltest.Start(t, modeltest.Hang).URL)
	r, core1 := observed(t, profile(model.URL, "retries = 0", fmt.Sprintf("api_key_file = %q", keyFile))+hasty, nil)
	const ask = "ask core1 why? --stage --accept-notice"
	r.Fails("bob", ask, 1, "cannot read the key")
	wantIn(t, r.Run("ann", "doctor").Stdout, "cannot read the key")
	rig.Check(t, os.WriteFile(keyFile, []byte(key+"\r\n"), 0o600))

	console, hanging := r.Attach("bob:core1"), r.Pipe("bob", ask)
	rig.Eventually(t, "the model is asked", func() bool { return len(model.Requests()) == 1 })
	console.Send("show clock\r")
	console.Expect("core1#")
	hanging.Conn.Close()

	r.Fails("bob", ask+" --model hasty", 1, "no whole reply")
	for want, failure := range map[string]http.HandlerFunc{
		"refused the key":        modeltest.Fail(http.StatusUnauthorized, "bad key "+key),
		"is limiting requests":   modeltest.Fail(http.StatusTooManyRequests, "slow down"),
		"failed (HTTP 500)":      modeltest.Fail(http.StatusInternalServerError, "\x1b[2Jout of memory"),
		"cut off before its end": modeltest.Cut,
		"went past 128 KiB":      modeltest.Endless,
		"sent malformed JSON":    func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "data: {\"choices\n\n") },
	} {
		model.Script(failure)
		result := r.Run("bob", ask)
		wantEqual(t, result.Status, 1)
		wantEqual(t, strings.Count(result.Stderr, "\n"), 1)
		wantIn(t, result.Stderr, want)
		wantNotIn(t, result.Stderr, key, "\x1b")
	}
	model.Script(modeltest.Say(`{"steps":[{"command":"reload"`))
	wantIn(t, r.Run("bob", ask).Stderr, "malformed JSON, so no plan was taken")

	wantEqual(t, r.Must("bob", "approvals --json"), "[]\n")
	console.Send("show clock\r")
	wantNotIn(t, console.Expect("core1#"), "consoled")
	wantEqual(t, core1.Received(), "show clock\rshow clock\r")
	wantNotIn(t, r.Must("ann", "audit")+r.Logged.String(), key)
}

func TestAnAgentsExecGoesThroughTheGuard(t *testing.T) {
	r, core1 := observed(t, "[agents]\nenabled = true\npolicy = 'strict'", nil)
	exec := r.Pipe("bot", "exec core1 --why 'to see the secrets' show running-config")
	shown := review(t, r, "bob")
	wantEqual(t, shown.Proposer+": "+shown.Steps[0].Why, "bot: to see the secrets")
	for _, command := range []string{"approvals show " + shown.ID, "confirm " + shown.Code, "ask core1"} {
		r.Fails("bot", command, 1, "denied")
	}
	wantEqual(t, core1.Received(), "")
	wantNotIn(t, r.Must("bob", "confirm "+shown.Code), "<redacted-")
	result := exec.Wait()
	wantEqual(t, result.Status, 0)
	wantIn(t, result.Stdout, "hostname core1", "<redacted-")

	rig.Check(t, r.Reconfigure("'strict'", "'auto'"))
	wantIn(t, r.Must("bot", "exec core1 show version"), "Cisco IOS")
	r.Fails("bot", "exec core1 show version; reload", 1, "refused")
	r.Fails("bot", "exec core1 --timeout 1ms configure terminal", 1, "still waiting")
	shown = review(t, r, "bob")
	r.Must("bob", "cancel "+shown.ID)
	r.Fails("bot", "approvals wait "+shown.ID, 1, "bob cancelled it")
	wantNotIn(t, core1.Received(), "configure")

	r.Must("ann", "port set core1 allow_auto=true")
	r.Must("bot", "exec core1 --stdin", "configure terminal\nhostname core1\nend\n")
	r.Fails("bot", "exec core1 --timeout 1ms write memory", 1, "still waiting")
	shown = review(t, r, "bob")
	rig.Check(t, r.Reconfigure("enabled = true", "enabled = false"))
	r.Fails("bob", "confirm "+shown.Code, 1, "bot may not propose")
	wantNotIn(t, core1.Received(), "write")
}

func TestObserverExplainsWithNobodyAttached(t *testing.T) {
	model := modeltest.Start(t, modeltest.Say("Check the cable."))
	r, core1 := observed(t, profile(model.URL), map[string]string{"ports.core1": "explain = true"})
	r.Rack.Device("agg1").Flap()
	core1.Flap()
	rig.Eventually(t, "it is explained", func() bool {
		events := ports.Find(r.Manager.Ports(), "core1").Events()
		return len(events) > 0 && events[len(events)-1].Kind == event.Explanation
	})
	wantIn(t, r.Must("vic", "events"), "mock says: Check the cable.")
	wantEqual(t, len(model.Requests()), 1)
}
