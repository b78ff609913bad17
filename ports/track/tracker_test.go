package track_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"consoled/internal/event"
	"consoled/ports/dialect"
	"consoled/ports/track"
)

func dialects(t testing.TB) *dialect.Set {
	t.Helper()
	set, err := dialect.Load("")
	if err != nil {
		t.Fatal(err)
	}
	return set
}

func noon() time.Time { return time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC) }

// feed gives a tracker some output, written with LF for CR LF.
func feed(t *track.Tracker, output string, now time.Time) []event.Event {
	return t.Feed([]byte(strings.ReplaceAll(output, "\n", "\r\n")), now)
}

func describe(s track.Status) string {
	return fmt.Sprintf("%s|%s|%s|%s", s.Platform, s.Hostname, s.State, s.Typed)
}

func summarise(events []event.Event) string {
	var words []string
	for _, e := range events {
		words = append(words, strings.TrimSpace(string(e.Kind)+" "+e.Subject))
	}
	return strings.Join(words, ", ")
}

const (
	iosBanner = "Cisco IOS Software, C2960 Software (C2960-LANBASEK9-M), Version 15.0(2)SE\n"
	linkDown  = "*Mar  1 00:10:01.123: %LINK-3-UPDOWN: Interface Gi0/1, changed state to down\n"
	protoDown = "*Mar  1 00:10:02.123: %LINEPROTO-5-UPDOWN: Line protocol on Interface Gi0/1, changed state to down\n"
	linkUp    = "*Mar  1 00:10:03.123: %LINK-3-UPDOWN: Interface Gi0/1, changed state to up\n"
)

func TestOwnPromptAndAlerts(t *testing.T) {
	tracker := track.New(dialects(t), track.Options{
		Prompt: regexp.MustCompile(`^PDU menu \d+ ::`),
		Alerts: []track.Alert{{Name: "door", Match: regexp.MustCompile(`(?i)door \d open`)}, {Name: "long", Match: regexp.MustCompile(`.{40}`)}},
	})
	events := feed(tracker, iosBanner+"DOOR 2 OPEN\nPDU menu 3 :: ", noon())
	if got := summarise(events) + " " + describe(tracker.Status()); got != "alert long, alert door ios||exec|" {
		t.Error(got)
	}
	events = feed(tracker, "\nR1#\n"+linkDown+protoDown+linkUp, noon())
	t.Log(summarise(events), describe(tracker.Status()))
}
