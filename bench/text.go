package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"
)

// routerText returns size bytes of varied console output, the same for the same seed: tables,
// counters, configuration, log lines and prompts, with random values. About one line in 200 is an event.
func routerText(seed uint64, size int) []byte {
	r := rand.New(rand.NewPCG(seed, 1))
	clock := time.Date(2027, 1, 2, 3, 4, 5, 0, time.UTC)
	pick := func(words ...string) string { return words[r.IntN(len(words))] }
	values := map[byte]func() string{
		'n': func() string { return fmt.Sprint(r.IntN(1 << r.IntN(24))) },
		'd': func() string { return fmt.Sprint(r.IntN(100)) },
		'a': func() string { return fmt.Sprintf("10.%d.%d.%d", r.IntN(4), r.IntN(32), r.IntN(255)) },
		'i': func() string {
			return fmt.Sprintf("%s%d/%d", pick("GigabitEthernet", "TenGigabitEthernet"), r.IntN(2), r.IntN(24))
		},
		'm': func() string { return fmt.Sprintf("00%02x.56%02x.%04x", r.IntN(3), r.IntN(4), r.IntN(1<<16)) },
		'w': func() string {
			return pick("uplink", "storage", "backup", "transit", "voice", "guest", "camera", "printer")
		},
		't': func() string {
			clock = clock.Add(time.Duration(r.IntN(900)) * time.Millisecond)
			return clock.Format("*Jan _2 15:04:05.000:")
		},
	}
	blocks := []struct {
		head, row string
		rows      int
	}{
		{"core1#show ip route\n", "O IA     $a/32 [110/$d] via $a, $dw$dd, $i\n", 40},
		{"core1#show ip arp\nProtocol  Address          Age (min)  Hardware Addr   Type   Interface\n", "Internet  $a          $d   $m  ARPA   Vlan$d\n", 30},
		{"core1#show interfaces\n", "$i is up, line protocol is up (connected)\n  Hardware is iGbE, address is $m\n  MTU 1500 bytes, BW 1000000 Kbit/sec, DLY 10 usec,\n" +
			"     reliability 255/255, txload $d/255, rxload $d/255\n  Encapsulation ARPA, loopback not set\n  5 minute input rate $n bits/sec, $n packets/sec\n" +
			"     $n packets input, $n bytes, 0 no buffer\n     $d input errors, $d CRC, 0 frame, 0 overrun, 0 ignored\n     $n packets output, $n bytes, 0 underruns\n", 6},
		{"core1#show running-config\nBuilding configuration...\n\n", "interface $i\n description $w $d\n ip address $a 255.255.255.0\n ip ospf cost $d\n no ip redirects\n!\n", 10},
		{"", "$t %SEC-6-IPACCESSLOGP: list $w permitted tcp $a($n) -> $a(443), $d packets\n", 30},
		{"", "$t %LINEPROTO-5-UPDOWN: Line protocol on Interface $i, changed state to down\n", 1},
	}
	text := make([]byte, 0, size+4096)
	fill := func(template string) {
		for template = strings.ReplaceAll(template, "\n", "\r\n"); ; template = template[1:] {
			plain, rest, more := strings.Cut(template, "$")
			if text, template = append(text, plain...), rest; !more {
				return
			}
			text = append(text, values[template[0]]()...)
		}
	}
	for len(text) < size {
		block := blocks[r.IntN(len(blocks))]
		fill(block.head)
		for range 1 + r.IntN(block.rows) {
			fill(block.row)
		}
	}
	return text[:size]
}
