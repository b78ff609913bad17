package track_test

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"consoled/ports/track"
)

func TestAnnotateReadsLogsAsSaved(t *testing.T) {
	const plain = "R1#show clock\n12:00\nR1#\n" + linkDown + "R1#"
	crlf := strings.ReplaceAll(plain, "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	if err != nil {
		t.Fatal(err)
	}
	stamped := func(stamp string) string { return stamp + strings.ReplaceAll(crlf, "\n", "\n"+stamp) }
	set := dialects(t)
	for name, log := range map[string]string{
		"bare LF":   plain,
		"editor":    "\ufeff" + plain + "\n",
		"UTF-16":    utf16,
		"PuTTY":     "=~=~=~=~=~=~=~=~=~=~=~= PuTTY log 2027.01.02 12:00:00 =~=~=~=~=~=~=~=~=~=~=~=\r\n" + crlf,
		"screen":    crlf + "-- 0:ttyUSB0 -- time-stamp -- Jan/02/27 12:02:00 --\n",
		"printable": "R1#show logging\n --More--         " + linkUp + plain,
		"script":    "Script started on 2027-01-02 12:00:00\n" + crlf + "\nScript done on 2027-01-02 12:01:00\n",
		"tio":       "[12:00:00.000] tio 3.9\n[12:00:00.001] Connected to /dev/ttyUSB0\n" + stamped("[12:00:01.000] ") + "\n[12:00:09.000] Disconnected\n",
		"ISO 8601":  stamped("[2027-01-02T12:00:01.000] "),
	} {
		r, err := track.Annotate(set, strings.NewReader(log), "")
		if got := fmt.Sprint(r.Platform, " ", r.Hostname, " ", r.State, " ", summarise(r.Events)); err != nil || got != "ios R1 exec link-down Gi0/1" {
			t.Errorf("%s: %s, %v", name, got, err)
		} else if e := r.Events[0]; e.Line != strings.TrimSpace(linkDown) || e.Time.IsZero() == (name == "ISO 8601") {
			t.Errorf("%s: %+v", name, e)
		}
	}
}

func TestAnnotateNamesThePlatforms(t *testing.T) {
	if _, err := track.Annotate(dialects(t), strings.NewReader(""), "cisco"); err == nil || !strings.Contains(err.Error(), "ios, iosxr") {
		t.Error(err)
	}
}

func TestAnnotateBoundsItsReport(t *testing.T) {
	const lines = track.MaxReportRows + 500
	var log strings.Builder
	for i := range lines {
		fmt.Fprintf(&log, "%%LINK-3-UPDOWN: Interface Vl%d, changed state to up\n", i)
	}
	r, err := track.Annotate(dialects(t), strings.NewReader(log.String()), "ios")
	if err != nil || len(r.Events) != track.MaxReportRows+1 || r.Events[track.MaxReportRows].Count != 500 {
		t.Errorf("%d rows, %v", len(r.Events), err)
	}
}
