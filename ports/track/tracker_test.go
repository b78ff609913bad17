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
	wrapped   = "Jan  2 2027 12:00:00+01:00 agg-01 %%01IFNET/4/LINK_STATE(l)[0]:The line protocol\n" +
		" IP on the interface Vlanif7 has entered the UP state.\n"
)

// Each case is platform|host|state|typed, and the output that leads there.
func TestStatus(t *testing.T) {
	set := dialects(t)
	for _, tc := range [][2]string{
		{"|||", ""},
		{"|R1|exec|", "R1#"}, // five platforms print this
		{"ios|R1|config|no shut", iosBanner + "R1(config-if)#no shut"},
		{"ios|frr|config|", "Hello, this is FRRouting (version 10.3).\nfrr# conf\nfrr(config)# "},
		{"nxos|n1|exec|", "Cisco Nexus Operating System (NX-OS) Software\n[ 0.000000] Linux version 4.1\nn1# "},
		{"iosxr|p1|config|", "RP/0/RP0/CPU0:p1(config-bgp)#"},
		{"asa|fw|exec|", "fw/pri/act# "},
		{"eos|l1|config|", "l1(s1)(config)#"},
		{"junos|e1|config|", "{master:0}[edit]\nann@e1# "},
		{"junos||login|", "Amnesiac (ttyu0)\n\nlogin: "},
		{"vrp|a-1|config|", "[~a-1-10GE1/0/1]"},
		{"vrp|a|config|", "<a>system-view\n[a-unheard-of-view]"},
		{"routeros|My AP|exec|", "[ann@My AP] /ip address> "},
		{"fortios|f1|config|", "f1 (port1) # "},
		{"panos|pa|exec|", "ann@pa(passive)> "},
		{"aruba|c1|config|", "(c1) *[mynode] (config) #"},
		{"linux||exec|", "bash-5.2# "},
		{"linux||exec|", "/ # \x1b[6n"},
		{"linux|pi|exec|", "pi% "},
		{"linux||exec|", "bash-5.2# printf x\nxbash-5.2# "},
		{"uboot||bootloader|", "=> "},
		{"||bootloader|Hit any key to stop autoboot:  2 ", "Hit any key to stop autoboot:  3 \b\b\b 2 "},
		{"||bootloader|", "Hit any key to stop autoboot:  0 \nmyboard# printenv x\nx=1\nmyboard# "},
		{"|r1|exec|", "Hit any key to stop autoboot:  0 \nmyboard# boot\nloading\nr1#"},
		{"|pi|password|", "pi login: ann\nPassword: "},
		{"|R1|confirm|", "R1#reload\nProceed with reload? [confirm]"},
		{"|R1|pager|", "R1#show run\n!\n --More-- "},
		{"ios|R1|press-return|", "R1 con0 is now available\n\nPress RETURN to get started.\n\n" + linkUp + "more of it\n"},

		// Log lines and noise leave a prompt standing.
		{"ios|R1|exec|", "R1#\n" + linkDown + protoDown},
		{"ios|R1|exec|", "R1#" + linkDown},
		{"|R1|exec|", "R1#\n" + strings.TrimSpace(linkDown)},
		{"ios|R1|exec|sh", "R1#\n" + linkDown + "sh"},
		{"ios|R1|exec|reload", "R1#reload\n" + linkDown},
		{"|pi|login|", "pi login: [   12.100000] usb 1-1: new device\n"},
		{"vrp|agg-01|exec|", "<agg-01>\n" + wrapped},
		{"|R1|exec|", "\xff\x00x\xfeR1#"},

		// Output that only looks like a prompt.
		{"|R1|output|", "R1#show switch\nSwitch#   Role   State"},
		{"linux|pi|output|", "ann@pi:~$ cat <<EOF\n> "}, // a line typed here is no command
		{"|R1|output|", "R1#write\n[OK]"},
		{"linux|pi|output|", "ann@pi:~$ cat x\n[Unit]\n<name>a</name>\nRemote login: on\nLast login: "},
		{"ios|R1|output|", iosBanner + "R1#more x\n# a comment"},
		{"|R1|exec|", "R1#show cdp neighbors detail\nCisco Nexus Operating System (NX-OS) Software\nR1#"},

		// A shell under the CLI is Linux for as long as it lasts.
		{"linux|l1|exec|", "Arista DCS-7050\nl1#bash\n[ann@l1 ~]$ "},
		{"eos|l1|exec|", "Arista DCS-7050\nl1#run bash\nbash-4.2$ exit\nl1#"},
	} {
		tracker := track.New(set, track.Options{})
		feed(tracker, tc[1], noon())
		if got := describe(tracker.Status()); got != tc[0] {
			t.Errorf("%q: got %s, want %s", tc[1], got, tc[0])
		}
	}
}

func TestEvents(t *testing.T) {
	const boot = "U-Boot 2025.01 (Jan 1)\nStarting kernel ...\n[    0.000000] Linux version 6.1\nsh: x: not found\n"
	set := dialects(t)
	for _, tc := range [][2]string{
		{"link-down Gi0/1, link-up Gi0/1, link-down Gi0/1", linkDown + protoDown + linkUp + protoDown},
		{"link-down Gi0/1", "R1#show ip " + linkDown},
		{"link-up eth0", "pi login: [ 9.100000] e1000e: eth0 NIC Link is Up 1000 Mbps\n"},
		{"neighbor-down 10.0.0.2", "rpd[1]: RPD_OSPF_NBRDOWN: OSPF neighbor 10.0.0.2 (realm ospf-v2) state changed\n"},
		{"link-up Vlanif7, link-up Vlanif7", wrapped + wrapped},
		{"", "[    1.100000] ata1: SATA link up 6.0 Gbps (SStatus 133 SControl 300)\n"},
		{"login-failure bob", "echo: system,error,critical login failure for user bob from 10.0.0.9 via ssh\n"},
		{"hardware fan", "%NEW_BOX-2-UNHEARD_OF: Fan tray 2 has failed\n%NEW_BOX-2-FAN_OK: Fan tray 2 failure is over\n"},
		{"crash", "[ 1.100000] Oops: 0000 [#1]\n[ 1.200000] Call Trace:\n[ 1.300000] Kernel panic - not syncing\n"},
		{"reboot", boot},
		{"reboot, reboot", boot + boot},
		{"command-error", "R1#show logging x\n   ^\n% Invalid input detected at '^' marker.\n"},
		{"", "ann@pi:~$ make\nerror: this is how Junos would refuse\n"},

		// Old lines are not news, whichever way they were asked for.
		{"link-up Gi0/1", "R1#sh log\n" + linkDown + " --More-- \r          \r" + protoDown + "R1#\n" + linkUp},
		{"link-up Gi0/1", "R1#\n" + linkUp + "show logging\n" + linkDown},
		{"link-up Gi0/1", "R1#sh log\n" + linkDown + " --More-- \n" + linkUp},
		{"", "[ann@gw] /log> print\n12:00:00 interface,info ether1 link down\n"},
		{"", "Log Buffer (4096 bytes):\n" + linkDown},
		{"", "ann@pi:~$ sudo dmesg | tail\n" + boot[strings.Index(boot, "["):strings.Index(boot, "sh:")]},
		{"", "R1#sh run | i %LINK-3-UPDOWN: Interface Gi0/1, changed state to down\n"},

		{"host-changed R2", "R1#show clock\nR2#\nR2#\n"},
		{"", "R1#conf t\nR1(config)#hostname R2\nR2(config)#end\nR2#exit\n"},
		{"", "a-rather-long-host-name#conf t\na-rather-long-host-n(config)#end\na-rather-long-host-name#exit\n"},
		{"wrong-baud", strings.Repeat("\x80x\xf8\x00\x1e\xfe\n", 100)},
		{"", strings.Repeat(" description caf\xe9 on the corner\n", 100)},
	} {
		if got := summarise(feed(track.New(set, track.Options{}), tc[1], noon())); got != tc[0] {
			t.Errorf("%q: got [%s], want [%s]", tc[1], got, tc[0])
		}
	}
}

func TestFollowedLogBecomesNews(t *testing.T) {
	tracker := track.New(dialects(t), track.Options{})
	old := feed(tracker, "ann@pi:~$ tail -f /var/log/routers\n"+linkDown, noon())
	fresh := feed(tracker, linkUp, noon().Add(time.Minute))
	if got := summarise(append(old, fresh...)); got != "link-up Gi0/1" {
		t.Error(got)
	}
}

func TestOptions(t *testing.T) {
	var lines []string
	tracker := track.New(dialects(t), track.Options{
		Platform: "EOS",
		Prompt:   regexp.MustCompile(`^PDU menu \d+ ::`),
		Alerts: []track.Alert{
			{Name: "door", Match: regexp.MustCompile(`(?i)door \d open`)},
			{Name: "long", Match: regexp.MustCompile(`.{40}`)},
		},
		OnLine: func(line []byte) { lines = append(lines, string(line)) },
	})
	events := feed(tracker, iosBanner+"DOOR 2 OPEN\nPDU menu 3 :: ", noon())
	if got := summarise(events) + " " + describe(tracker.Status()); got != "alert long, alert door eos||exec|" {
		t.Error(got)
	}
	if len(lines) != 2 || lines[1] != "DOOR 2 OPEN" {
		t.Errorf("OnLine got %q", lines)
	}
}

func TestMemoryOfTheDevice(t *testing.T) {
	tracker := track.New(dialects(t), track.Options{Hostname: "R1", LastPlatform: "ios"})
	expect := func(tracker *track.Tracker, want string) {
		t.Helper()
		if got := describe(tracker.Status()); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	feed(tracker, "R1#sh", noon())
	clone := tracker.Clone(track.Options{})
	feed(clone, "ut", noon())
	feed(tracker, "ow", noon())
	expect(clone, "ios|R1|exec|shut")
	expect(tracker, "ios|R1|exec|show")

	tracker.Reset()
	expect(tracker, "ios|R1||")
	feed(tracker, "sw9#", noon())
	expect(tracker, "|sw9|exec|") // another device need not be the same platform
}
