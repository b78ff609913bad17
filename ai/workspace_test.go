package ai_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"consoled/ai"
	"consoled/ai/guard"
	"consoled/ai/guard/risk"
	"consoled/ai/model"
	"consoled/ai/model/modeltest"
	"consoled/ai/workspace"
	"consoled/internal/event"
)

const flap = "%LINK-3-UPDOWN: Interface GigabitEthernet0/1, changed state to down"

func code(shown string) string {
	return regexp.MustCompile(`:confirm [0-9a-f]{12}`).FindString(shown)
}

func (b *bench) requests(want int) []string {
	b.Helper()
	all := b.service.Requests()
	if len(all) != want {
		b.Fatalf("the model got %d requests, want %d: %q", len(all), want, all)
	}
	return all
}

// ask accepts the notice, and returns the request that the model then gets.
func (b *bench) ask(s ai.Scope, question string) (messages []model.Message) {
	b.Helper()
	b.observer.Accept(s.Who, must(b.observer.Engine(s)))
	must(b.observer.Ask(b.Context(), s, question, func(string) {}))
	all := b.service.Requests()
	var request struct{ Messages []model.Message }
	b.ok(json.Unmarshal([]byte(all[len(all)-1]), &request))
	return request.Messages
}

func TestTheRulesNoteAnEventAndOfferAPlan(t *testing.T) {
	b := newBench(t)
	p := b.open(newUser("ann", "operator"))
	b.has(p.enter(":model none", "why?"), "AI is not configured", "CONSOLED_AI_BASE_URL")
	b.print(flap)
	b.has(p.until("Advice only"), "GigabitEthernet0/1", "[safe] show interfaces GigabitEthernet0/1")
	b.has(p.enter(":run all", ":apply show clock"), "guarded commands are off")
	b.received("")
	b.has(p.enter(":config on", ":run 1"), "is done")
	b.received("show interfaces GigabitEthernet0/1\r")
	b.has(b.audit(), "proposed by ann, approved by ann")
	b.requests(0)
}

func TestNothingGoesToAModelBeforeItsNotice(t *testing.T) {
	b := newBench(t)
	p := b.open(newUser("ann", "operator"))
	b.has(p.enter("why?", ""), "will be sent to "+strings.TrimSuffix(b.service.URL, "/v1"))
	b.requests(0)
	p.enter("why?")
	p.workspace.Enter(":accept")
	p.until("Nothing is wrong.")
	b.has(b.requests(1), "why?")
	b.has(b.open(newUser("ann", "operator")).enter(), "!will be sent to")
	b.has(b.open(newUser("bob", "operator")).enter(), "will be sent to")
}

func TestAClosedPortKeepsModelsOut(t *testing.T) {
	b := newBench(t, "models = false")
	p := b.open(newUser("ann", "operator"))
	b.has(p.enter(":model mock", "why?", ""), "core1 is closed to models (models = false)", "No recent events")
	b.requests(0)
}

func TestAModelGetsBoundedTextWithoutSecrets(t *testing.T) {
	b := newBench(t)
	scope := b.scope(newUser("ann", "operator"))
	for i := range 3 {
		b.print(fmt.Sprint("part", i, "\n", strings.Repeat(strings.Repeat("x ", 39)+"\n", 1000)))
	}
	b.print("snmp-server community hunter2 RO\n" + flap)
	b.service.Script(modeltest.Say("Use enable secret swordfish"))
	var messages []model.Message
	for range 11 {
		messages = b.ask(scope, "is username ann password letmein right?")
	}
	b.has(messages, "part2", "!part1", "link-down", `"platform":"ios"`, "snmp-server community <redacted-", "!hunter2", "!letmein", "!swordfish")
	if last := messages[len(messages)-1].Content; len(messages) != ai.MaxMessages || len(last) > 129<<10 {
		t.Errorf("%d messages, the last of %d bytes", len(messages), len(last))
	}
}

func TestHistoriesAreSeparate(t *testing.T) {
	b := newBench(t)
	port := b.scope(newUser("ann", "operator"))
	global := port
	global.Global = true
	b.ask(port, "first")
	b.has(b.ask(global, "second"), "!first")
	b.has(b.ask(b.scope(newUser("bob", "operator")), "third"), "!first", "!second")
	b.has(b.ask(port, "again"), "first", "!second", "!third")
	b.observer.Clear(port)
	b.has(b.ask(port, "again"), "!first")
	b.has(b.ask(global, "again"), "second")
	b.observer.Forget(b.port.ID())
	b.has(b.ask(global, "again"), "!second")
	b.observer.Age = func() time.Duration { return 31 * 24 * time.Hour }
	b.has(b.ask(global, "a month on"), "!again")
}

func TestRequestsAreLimitedForEachUser(t *testing.T) {
	b := newBench(t)
	scope := b.scope(newUser("ann", "operator"))
	for range ai.RequestsPerMinute {
		b.ask(scope, "")
	}
	_, err := b.observer.Ask(t.Context(), scope, "", nil)
	b.has(err, "20 requests a minute")
	b.ask(b.scope(newUser("bob", "operator")), "")
	b.requests(ai.RequestsPerMinute + 1)
}

func TestAPlanGoesOnForBoundedRounds(t *testing.T) {
	b := newBench(t)
	b.device.answer = func(string) string { return "it is noon" }
	b.service.Script(modeltest.Plan("show clock"))
	p := b.open(newUser("ann", "operator"))
	b.has(p.enter(":accept", ":config on", ":policy auto", ":policy balanced"), "an admin must set allow_auto")
	p.workspace.Enter("what time is it?")
	p.until("No more runs unasked")
	b.received(strings.Repeat("show clock\r", workspace.MaxRounds))
	b.has(b.requests(workspace.MaxRounds + 1)[1], "it is noon", "These steps were sent")
}

func TestAPolicyNeverRunsHalfOfAChange(t *testing.T) {
	b := newBench(t)
	ann := newUser("ann", "operator")
	ann.become("operator", true)
	b.service.Script(modeltest.Plan("show clock", "configure terminal", "interface Gi0/1", "shutdown", "end", "show interfaces"), modeltest.Say("Go on."))
	p := b.open(ann)
	b.has(p.enter(":accept", ":config on", ":policy auto", "shut Gi0/1"), "From step 2 on, it waits", "Go on.")
	b.received("show clock\r")
	b.has(b.requests(2)[1], `still to run, so give steps only if they should change:\nconfigure terminal`)
	b.has(p.enter(":run all"), "1. [caution] configure terminal", "CONFIRM")
}

func TestAGroupIsShownWholeAndConfigOffCancelsIt(t *testing.T) {
	b := newBench(t)
	ann := newUser("ann", "operator")
	b.service.Script(modeltest.Plan("show clock", "reload"), modeltest.Say("Noted."))
	p := b.open(ann)
	b.has(p.enter(":accept", ":config on", "fix it"), "[destructive] reload", "does not end with a step that verifies it")
	shown := p.enter(":run all")
	b.has(shown, "port core1, host core1", "1. [safe] show clock", "2. [destructive] reload")
	b.has(b.guard.Inbox(ann), "reload")
	b.has(p.enter(":config off", ":config on", code(shown)+" CONFIRM"), "cancelled")
	b.received("")
	b.has(p.enter(":run safe"), "Noted.")
	b.received("show clock\r")
	b.has(b.audit(), "ann operator ask core1 engine mock:", "steps: 2, risks raised: 1")

	p.enter(":apply clear counters")
	shown = p.enter(":apply show clock")
	b.has(p.enter(code(shown)), "is done")
	b.received("show clock\rclear counters\rshow clock\r")
}

func TestAViewerGetsAdviceOnly(t *testing.T) {
	b := newBench(t)
	vic := newUser("vic", "viewer")
	p := b.open(vic)
	b.has(p.enter(":config on", ":apply show clock"), "you may not send commands", "nothing was staged")
	vic.become("", false)
	p.workspace.Enter("why?")
	p.until("You may no longer use core1")
	b.received("")
}

func TestAutomaticAnalysis(t *testing.T) {
	t.Parallel()
	var scenes sync.WaitGroup // all at once, as they mostly wait
	defer scenes.Wait()
	// outlast gives an analysis that should not start the time to do so.
	outlast := func(p *pane) { time.Sleep(3 * time.Second); p.enter(); p.requests(0) }
	for name, scene := range map[string]func(*pane){
		"follows output, and stops at a failure": func(p *pane) {
			p.service.Script(modeltest.Fail(http.StatusInternalServerError, "out of memory"))
			p.print("something odd")
			p.has(p.until("off until :auto on"), "out of memory")
			p.has(p.requests(1), "something odd")
		},
		"is cancelled in flight": func(p *pane) {
			gone := make(chan bool)
			p.service.Script(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done(); close(gone) })
			p.print("something odd")
			p.await("a request", func() bool { return len(p.service.Requests()) > 0 })
			p.enter(":auto off")
			<-gone
		},
		"ignores typing": func(p *pane) {
			p.typeLine(newUser("ann", "operator"), "\r\rterminal length 0")
			outlast(p)
		},
		"waits for a proposal": func(p *pane) {
			p.enter(":config on", ":apply reload")
			p.print("something odd")
			outlast(p)
			p.workspace.Enter(":cancel")
			p.until("Nothing is wrong.")
		},
		"stops at a pause": func(p *pane) {
			p.ok(p.port.Pause(true, "ann"))
			p.has(p.enter("why?"), "off until :auto on", "to a model")
			p.ok(p.port.Pause(false, "ann"))
			p.print("something odd")
			outlast(p)
		},
	} {
		scenes.Go(func() {
			t.Run(name, func(t *testing.T) {
				p := startBench(t).open(newUser("ann", "operator"))
				p.enter(":accept")
				scene(p)
			})
		})
	}
}

func TestSeriousEventsAreExplainedUnattended(t *testing.T) {
	b := newBench(t, "explain = true")
	b.service.Script(modeltest.Plan("reload"))
	events, stop := b.trail.Bus.Events.Subscribe(16)
	defer stop()
	go b.observer.Explain(t.Context(), events, func(string) ai.Watched { return b.port })
	b.print(flap + "\n" + flap)
	var last event.Event
	b.await("the explanation", func() bool {
		all := b.port.Events()
		last = all[len(all)-1]
		return last.Kind == event.Explanation
	})
	b.has(last.Note, "mock says: Try this.")
	b.requests(1)
	b.received("")
}

func TestAChangeEndsWithAStepThatVerifiesIt(t *testing.T) {
	b := newBench(t)
	scope := b.scope(newUser("ann", "operator"))
	b.ask(scope, "")
	last := func(plan ...string) guard.Step {
		b.service.Script(modeltest.Plan(plan...))
		steps := must(b.observer.Ask(t.Context(), scope, "change it", func(string) {})).Steps
		return steps[len(steps)-1]
	}
	b.has(last("conf t", "hostname a", "end", "write memory").Lines(5), "[safe] show running-config", "added by consoled")
	b.has(last("Configure Terminal", "hostname a").Lines(3), "[safe] do show running-config")
	b.has(last("conf t", "hostname a", "end", "show version").Command, "show version")
	b.has(last("clear counters").Command, "clear counters")
	b.device.change(func() { b.device.prompt = "core1(config-if)#" })
	b.print("")
	b.has(last("description a").Command, "do show running-config")

	set := b.observer.Dialects
	for _, d := range set.For("") {
		for _, v := range d.Verify {
			if rating := risk.Rate(set, d.Name, "", v.Run); rating.Level != risk.Safe {
				t.Errorf("%s verifies with %q: %+v", d.Name, v.Run, rating)
			}
		}
	}
}

func TestADevicesQuestionIsHandedToThePerson(t *testing.T) {
	b := newBench(t)
	b.device.answer = func(string) string { b.device.prompt = "Proceed with reload? [confirm]"; return "" }
	b.service.Script(modeltest.Plan("reload", "show version"))
	p := b.open(newUser("ann", "operator"))
	shown := p.enter(":accept", ":config on", "restart it", ":run all")
	b.has(p.enter(code(shown)+" CONFIRM"), `1 of 2 lines sent: the device asks "Proceed with reload? [confirm]"`, "Switch to the device", "!failed")
	b.has(p.enter("Y"), "nothing that is typed here reaches the device")
	b.received("reload\r")
	b.requests(1)
}

func TestNoLineOfAPasteIsSkipped(t *testing.T) {
	b, ann := newBench(t), newUser("ann", "operator")
	ann.become("operator", true)
	p := b.open(ann)
	p.enter(":model none", ":config on", ":policy auto")
	lines := []string{"configure terminal", "interface Gi0/1", "description a", "interface Gi0/2", "description b"}
	b.device.answer = func(string) string { b.device.prompt = "core1(config)#"; return "" }
	for _, line := range lines {
		p.workspace.Enter(":apply " + line)
	}
	p.until("\ndescription b")
	b.received(strings.Join(lines, "\r") + "\r")
}
