package track_test

import (
	"fmt"
	"testing"
	"time"

	"consoled/internal/event"
	"consoled/ports/track"
)

func down(port, subject string, after time.Duration) event.Event {
	return event.Event{Port: port, Kind: event.LinkDown, Subject: subject, Time: noon().Add(after), Count: 1}
}

func TestRepeatsFold(t *testing.T) {
	var folder track.Folder
	stored := noon().AddDate(1, 0, 0).UnixMicro()
	folder.After(stored)
	first, _ := folder.Fold(down("core1", "Gi0/1", 0))
	last := first
	for i := 1; i < 14; i++ {
		last, _ = folder.Fold(down("core1", "Gi0/1", time.Duration(i)*9*time.Second))
	}
	if first.ID <= stored || last.ID != first.ID || last.Note != "Gi0/1 flapped 14 times in 2 min" {
		t.Errorf("first %+v, last %+v", first, last)
	}
	for _, other := range []event.Event{down("core2", "Gi0/1", 0), down("core1", "Gi0/2", 0), down("core1", "Gi0/1", time.Hour)} {
		got, publish := folder.Fold(other)
		if got.ID <= last.ID || got.Count != 1 || !publish {
			t.Errorf("%+v is not a new row", got)
		}
		last = got
	}
}

func TestStormCostsBoundedRowsAndLosesNoCount(t *testing.T) {
	const storm = 20_000
	var folder track.Folder
	counts, published := map[int64]int{}, 0
	for i := range storm {
		if e, publish := folder.Fold(down("core1", fmt.Sprint("Vl", i), time.Duration(i)*time.Millisecond)); publish {
			counts[e.ID] = e.Count
			published++
		}
	}
	for _, e := range folder.Flush() {
		counts[e.ID] = e.Count
	}
	total := 0
	for _, count := range counts {
		total += count
	}
	if len(counts) != track.MaxOpenRows+1 || total != storm || published > storm/50 {
		t.Errorf("%d rows count %d events, published %d times", len(counts), total, published)
	}
	if e, _ := folder.Fold(down("core1", "Gi0/1", time.Hour)); e.Subject != "Gi0/1" {
		t.Errorf("after the storm: %+v", e)
	}
}
