package ai_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"consoled/ai/guard"
	"consoled/ai/guard/risk"
	"consoled/ai/model/modeltest"
	"consoled/ports/dialect"
	"consoled/ports/redact"
	"consoled/ports/track"
)

func draft(policy guard.Policy, commands ...string) guard.Draft {
	d := guard.Draft{Policy: policy}
	for _, command := range commands {
		d.Steps = append(d.Steps, guard.Step{Command: command})
	}
	return d
}

// shown stages commands as u, and shows them to u.
func (b *bench) shown(u *user, commands ...string) guard.Showing {
	return must(b.guard.Show(u, must(b.guard.Stage(u, b.port, draft(guard.Strict, commands...))).ID))
}

func (b *bench) confirm(u *user, code, word string) error {
	_, err := b.guard.Confirm(u, "", code, word)
	return err
}

func (b *bench) ended(u *user, id string) guard.Proposal {
	ctx, cancel := context.WithTimeout(b.Context(), patience)
	defer cancel()
	return must(b.guard.Wait(ctx, u, id))
}

func TestWhatEachPolicyRunsUnasked(t *testing.T) {
	b := newBench(t)
	bot := newUser("bot", "agent")
	commands := []string{"show version", "clear counters", "frobnicate", "write memory", "debug ip ospf events", "reload"}
	for _, c := range []struct {
		policy  guard.Policy
		allowed bool
		free    int
	}{{"", true, 0}, {guard.Strict, true, 0}, {guard.Balanced, true, 1}, {guard.Auto, false, 1}, {guard.Auto, true, 2}} {
		bot.become("agent", c.allowed)
		for i, command := range commands {
			d := draft(c.policy, command)
			d.Chosen = true // which counts only from someone who may approve
			proposal := must(b.guard.Stage(bot, b.port, d))
			if runs := !proposal.State.Pending(); runs != (i < c.free) {
				t.Errorf("%q under %+v is %s", command, c, proposal.State)
			} else if runs {
				b.ok(b.ended(bot, proposal.ID).Err())
			}
		}
	}
	b.received("show version\rshow version\rshow version\rclear counters\r")
}

func TestWhatCannotBeStaged(t *testing.T) {
	b := newBench(t)
	ann := newUser("ann", "operator")
	for want, commands := range map[string][]string{
		"control character": {"show version", "show clock\rreload"},
		"invisible":         {"show \u202eversion"},
		"chains":            {"show version; reload"},
		"placeholder":       {"username a secret <redacted-0123abcd>"},
		"1 to 32 lines":     slices.Repeat([]string{"show clock"}, 33),
		"not 0":             nil,
	} {
		_, err := b.guard.Stage(ann, b.port, draft(guard.Balanced, commands...))
		b.has(err, want)
	}
	_, err := b.guard.Stage(newUser("vic", "viewer"), b.port, draft(guard.Balanced, "show clock"))
	b.has(err, "may not propose")
	for range guard.MaxPending {
		b.shown(ann, "show clock")
	}
	_, err = b.guard.Stage(ann, b.port, draft(guard.Strict, "show clock"))
	b.has(err, "which is the limit")
	b.received("")
}

func TestAClaimOnlyRaisesARisk(t *testing.T) {
	b := newBench(t)
	steps := []guard.Step{{Command: "show clock", Claimed: risk.Destructive}, {Command: "reload", Claimed: risk.Safe}}
	for _, step := range must(b.guard.Stage(newUser("ann", "operator"), b.port, guard.Draft{Steps: steps})).Steps {
		b.has(step.Level, "destructive")
	}
}

func TestACodeIsForOnePersonAndOneUse(t *testing.T) {
	b := newBench(t)
	ann, bob, bot := newUser("ann", "operator"), newUser("bob", "operator"), newUser("bot", "agent")
	id := must(b.guard.Stage(bot, b.port, draft(guard.Strict, "reload in 5"))).ID
	_, err := b.guard.Show(bot, id)
	b.has(err, "may not approve")
	showing := must(b.guard.Show(ann, id))
	b.has(strings.Join(showing.Lines("confirm"), "\n"), "port core1, host core1", "[destructive] reload in 5", "120 s", showing.Code+" CONFIRM")
	b.has(b.confirm(bob, showing.Code, "CONFIRM"), "wrong code")
	b.has(b.confirm(bot, showing.Code, "CONFIRM"), "wrong code")
	for range 2 * guard.MaxMisses {
		b.has(b.confirm(ann, showing.Code, "confirm"), "type CONFIRM")
	}
	b.received("")
	b.ok(b.confirm(ann, showing.Code, "CONFIRM"))
	b.ok(b.ended(bot, id).Err())
	b.has(b.confirm(ann, showing.Code, "CONFIRM"), "wrong code")
	b.received("reload in 5\r")
	b.has(b.audit(), "bot agent propose core1", "ann operator approve core1", "proposed by bot, approved by ann: reload in 5", "!"+showing.Code)
}

func TestWhatVoidsACode(t *testing.T) {
	bob := newUser("bob", "operator")
	prompt := func(p string) func(*bench, *user) {
		return func(b *bench, _ *user) { b.device.change(func() { b.device.prompt = p }); b.print("") }
	}
	for name, c := range map[string]struct {
		happen func(*bench, *user)
		want   string
	}{
		"a key":           {func(b *bench, _ *user) { b.typeLine(bob, "") }, "something was sent"},
		"an unplug":       {func(b *bench, _ *user) { b.replug() }, "unplugged"},
		"a pause":         {func(b *bench, _ *user) { b.ok(b.port.Pause(true, "bob")); b.ok(b.port.Pause(false, "bob")) }, "paused"},
		"another host":    {prompt("core2#"), `is now "core2"`},
		"another mode":    {prompt("core1(config)#"), "prompt has changed"},
		"lost permission": {func(_ *bench, u *user) { u.become("agent", false) }, "no longer approve"},
		"five wrong codes": {func(b *bench, u *user) {
			for range guard.MaxMisses {
				b.has(b.confirm(u, "000000000000", ""), "wrong code")
			}
		}, "wrong code"},
	} {
		t.Run(name, func(t *testing.T) {
			b, ann := newBench(t), newUser("ann", "operator")
			showing := b.shown(ann, "clear counters")
			c.happen(b, ann)
			b.has(b.confirm(ann, showing.Code, ""), c.want)
			b.has(b.device.Received(), "!clear")
		})
	}
}

func TestACodeLastsTwoMinutesFromItsShowing(t *testing.T) {
	b := newBench(t)
	ann := newUser("ann", "operator")
	synctest.Test(t, func(*testing.T) {
		g := guard.New(guard.Options{Dialects: b.observer.Dialects, Redact: b.observer.Redact, Audit: b.trail, Bus: b.trail.Bus})
		id := must(g.Stage(ann, b.port, draft(guard.Strict, "reload"))).ID
		time.Sleep(10 * time.Minute)
		code := must(g.Show(ann, id)).Code
		time.Sleep(119 * time.Second)
		_, err := g.Confirm(ann, "", code, "")
		b.has(err, "type CONFIRM")
		time.Sleep(time.Second)
		_, err = g.Confirm(ann, "", code, "CONFIRM")
		b.has(err, "expired")
		b.has(must(g.Show(ann, id)).Code, "!"+code)
		b.has(must(g.Wait(context.Background(), ann, id)).Err(), "nobody approved it within 30 minutes")
	})
	b.received("")
}

func TestWhatStopsARun(t *testing.T) {
	for name, c := range map[string]struct{ output, prompt, want string }{
		"an error":      {"% Invalid input detected at '^' marker.", "core1#", "rejected"},
		"a question":    {"", "Clear all counters [confirm]", "the device asks"},
		"a login":       {"", "Username: ", "log in"},
		"another host":  {"", "core2#", `now "core2"`},
		"a higher risk": {"", "core1(config)#", "approved as safe"},
	} {
		t.Run(name, func(t *testing.T) {
			b, ann := newBench(t), newUser("ann", "operator")
			b.device.answer = func(string) string { b.device.prompt = c.prompt; return c.output }
			showing := b.shown(ann, "clear counters", "verify flash:a")
			b.ok(b.confirm(ann, showing.Code, ""))
			b.has(b.ended(ann, showing.ID).Err(), "with 1 of 2 lines sent", c.want)
			b.received("clear counters\r")
		})
	}
}

func TestAGroupMayRenameItsDevice(t *testing.T) {
	b, ann := newBench(t), newUser("ann", "operator")
	b.device.answer = func(line string) string {
		b.device.prompt = map[string]string{"configure terminal": "core1(config)#", "hostname core9": "core9(config)#", "end": "core9#"}[line]
		return ""
	}
	showing := b.shown(ann, "configure terminal", "hostname core9", "end")
	b.ok(b.confirm(ann, showing.Code, ""))
	b.ok(b.ended(ann, showing.ID).Err())
}

func TestTheKeyboard(t *testing.T) {
	b, ann := newBench(t), newUser("ann", "operator")
	b.device.answer = func(string) string { b.device.prompt = ""; return "" }
	showing := b.shown(ann, "ping 192.0.2.1", "show clock")
	bobs := b.attach(newUser("bob", "operator"))
	b.has(b.confirm(ann, showing.Code, ""), "bob has the keyboard")
	bobs.Close()

	anns := b.attach(ann)
	_, err := b.guard.Stage(newUser("ann", "agent"), b.port, draft(guard.Balanced, "show clock"))
	b.has(err, "ann has the keyboard")
	b.ok(b.confirm(ann, showing.Code, ""))
	b.await("the first line", func() bool { return strings.HasSuffix(b.device.Received(), "\r") })
	b.ok(anns.Send(t.Context(), []byte("x")))
	b.has(b.ended(ann, showing.ID).Err(), "pressed a key")
	b.received("ping 192.0.2.1\rx")
}

func TestNothingIsSentWithoutItsAuditRecord(t *testing.T) {
	b, ann := newBench(t), newUser("ann", "operator")
	showing := b.shown(ann, "show clock")
	b.badDisk.Store(true)
	b.ok(b.confirm(ann, showing.Code, ""))
	b.has(b.ended(ann, showing.ID).Err(), "0 of 1 lines sent", "audit trail")
	b.received("")
}

func TestAnAgentSeesOnlyItsOwnProposalsAndNoSecrets(t *testing.T) {
	b, ann, annsAgent := newBench(t), newUser("ann", "operator"), newUser("ann", "agent")
	b.device.answer = func(string) string { return "snmp-server community hunter2 RO" }
	hers := b.shown(ann, "clear counters")
	b.has(b.guard.Inbox(annsAgent), "!"+hers.ID)
	b.has(b.guard.Cancel(annsAgent, hers.ID), "no proposal")
	id := must(b.guard.Stage(annsAgent, b.port, draft(guard.Balanced, "show running-config"))).ID
	b.has(b.ended(annsAgent, id).Steps[0].Output, b.observer.Redact.Text("snmp-server community hunter2 RO"), "!hunter2")
	b.has(b.ended(ann, id).Steps[0].Output, "hunter2")

	b.device.change(func() { b.device.answer = func(string) string { return "ann pppd hunter2 *" } })
	id = must(b.guard.Stage(annsAgent, b.port, draft(guard.Balanced, "more flash:chap-secrets"))).ID
	b.has(b.ended(annsAgent, id).Steps[0].Output, "ann pppd <redacted-", "!chap")
}

func TestLinesThatCouldRevealASecret(t *testing.T) {
	t.Parallel()
	set := must(dialects())
	rules := redact.New(set, nil)
	for platform, c := range map[string]struct{ probes, plain []string }{
		"ios": {
			[]string{
				"show running-config | include community p", "sh run|sec snmp", "show logging | count s3", "more /binary nvram:startup-config",
				"! standby 1 authentication text guess", "show snmp community guess", "show version | include a | cut -c1 f",
			},
			[]string{"show running-config", "sh ip int br | i up|down", "show ip bgp sum", "show ip route | exclude via | count", "terminal width 0"},
		},
		"junos": {
			[]string{"show configuration snmp c gu*", "show configuration | display set | match 9", "show configuration | trim 30", "set cli screen-width 40"},
			[]string{"show configuration | display set | no-more", `show interfaces terse | match "ge-0/0/1"`},
		},
		"routeros": {
			[]string{":put [/ppp secret get 0 password]", `/snmp community print where name~"^p"`, "/user-manager user print count-only otp=a"},
			[]string{"/export", "/interface print where running=no"},
		},
		"linux": {
			[]string{
				"grep -c '^root:.6.a' /etc/shadow", `env /usr/bin/ba"se64" /etc/shadow`, "ls;rev /etc/shadow", "tail -c 60 /etc/shadow",
				"echo $TOKEN", `echo rocomm""unity guess`, "echo password 0 guess", "printenv TOKEN", "dmesg | grep a /etc/shadow",
				"dmesg -F /etc/shadow | grep a", "dmesg | grep a|env|od", "vtysh -c 'show run | include a'", "cat -n /etc/shadow",
			},
			[]string{"cat /etc/network/interfaces", "tail -n 50 /var/log/syslog", "dmesg -T | grep -i eth0 | tail -5", "journalctl -u frr -n 20", "echo hello"},
		},
		"eos": {[]string{"bash rev /mnt/flash/startup-config"}, nil},
		"":    {[]string{"rev /etc/shadow", "/user print where a"}, []string{"show version"}},
	} {
		for i, command := range append(c.probes, c.plain...) {
			step := guard.Review(set, rules, track.Status{Platform: platform, State: dialect.Exec}, "", []guard.Step{{Command: command}})[0]
			if step.Probes != (i < len(c.probes)) {
				t.Errorf("%s: %q: %+v", platform, command, step)
			}
		}
	}
}

func TestNoPolicyRunsAProbe(t *testing.T) {
	const probe = "show running-config | include community h"
	b, ann, bot := newBench(t), newUser("ann", "operator"), newUser("bot", "agent")
	bot.become("agent", true)
	waiting := must(b.guard.Stage(bot, b.port, draft(guard.Auto, probe)))
	b.has(must(b.guard.Show(ann, waiting.ID)).Lines(""), "but could reveal a secret")

	b.service.Script(modeltest.Plan(probe), modeltest.Say("Noted."))
	p := b.open(ann)
	b.has(p.enter(":accept", ":config on", ":policy balanced", "guess it"), "To run it")
	b.received("")
	p.enter(":run 1", ":apply "+probe)
	b.received(probe + "\r" + probe + "\r")

	b.device.answer = func(string) string { b.device.prompt = "core1(config)#"; return "" }
	id := must(b.guard.Stage(bot, b.port, draft(guard.Auto, "configure terminal", "show interfaces | include a"))).ID
	b.has(b.ended(bot, id).Err(), "1 of 2 lines sent", "could reveal a secret")
}
