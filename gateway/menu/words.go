package menu

import (
	"fmt"
	"strings"
	"time"
)

// join joins the parts that are not empty.
func join(separator string, parts ...string) string {
	var kept []string
	for _, part := range parts {
		if part != "" {
			kept = append(kept, part)
		}
	}
	return strings.Join(kept, separator)
}

// when returns s if a condition holds.
func when(holds bool, s string) string {
	if holds {
		return s
	}
	return ""
}

// clock gives a time of day, with the date unless it is today's.
func clock(t time.Time) string {
	if t = t.Local(); t.Format(time.DateOnly) == time.Now().Format(time.DateOnly) {
		return t.Format(time.TimeOnly)
	}
	return t.Format("Jan _2 15:04")
}

// age says how long ago something was, and for how long that will stay true.
func age(t time.Time) (label string, lasts time.Duration) {
	const day, now = 24 * time.Hour, 2 * time.Second
	since, unit, name := time.Since(t), day, "d"
	switch {
	case t.IsZero():
		return "never", 0
	case since < now:
		return "now", now - since
	case since < time.Minute:
		unit, name = time.Second, "s"
	case since < time.Hour:
		unit, name = time.Minute, "min"
	case since < day:
		unit, name = time.Hour, "h"
	}
	return fmt.Sprintf("%d %s", since/unit, name), unit - since%unit
}

func onOff(on bool) string {
	if on {
		return "on"
	}
	return "off"
}
