// Package risk rates a command line by the harm that it can do. It owns the mechanism: dividing a
// line into commands, and matching each against the patterns in its platform's data file.
// The worst match of the worst part decides, so a new rule can never make a known danger safe.
package risk

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"consoled/ports/dialect"
	"consoled/ports/redact"
)

// A line past one of these limits is refused.
const (
	MaxLine     = 4096 // bytes; a Linux terminal takes no more
	MaxNesting  = 16   // wrappers and nested commands inside one another
	MaxCommands = 512  // commands tried while one platform reads a line
)

// Rating is the verdict on one line.
type Rating struct {
	Level     Level  `json:"risk"`
	Reason    string `json:"reason"`               // never quotes the line
	NeedsCode bool   `json:"needs_code,omitempty"` // it saves, commits or turns on a debug
	Chained   bool   `json:"chained,omitempty"`    // several commands in a line: it cannot be staged
}

// Rate rates line as typed in a mode of a platform. Where either is in doubt (a name that set
// lacks; a state other than Exec, Config and Bootloader), it takes the worst of the readings that
// recognise the line.
func Rate(set *dialect.Set, platform string, mode dialect.State, line string) Rating {
	if reason := refusal(line); reason != "" {
		return Rating{Level: Refused, Reason: reason}
	}
	if strings.TrimSpace(line) == "" {
		return Rating{Level: Unknown, Reason: "an empty line accepts whatever the device last asked"}
	}
	platforms := []string{platform}
	if set.Get(platform) == nil {
		platforms = set.Names()
	}
	var readings []reading
	for _, name := range platforms {
		r := reader{set: set, grammar: set.Grammar(name), mode: mode, commands: new(int)}
		readings = append(readings, r.line(line))
	}
	return worst(readings).Rating
}

// refusal says why no device may be sent line, if that is so.
func refusal(line string) string {
	switch {
	case len(line) > MaxLine:
		return fmt.Sprintf("is longer than %d bytes", MaxLine)
	case strings.ContainsFunc(line, unicode.IsControl):
		return "holds a control character, newline or tab"
	case !utf8.ValidString(line) || strings.ContainsFunc(line, invisible):
		return "holds an invisible or direction-changing character"
	case redact.HasPlaceholder(line):
		return "holds the placeholder of a redacted secret"
	}
	return ""
}

func invisible(r rune) bool {
	const brailleBlank = '\u2800'
	return !unicode.IsPrint(r) || r == brailleBlank ||
		unicode.In(r, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector)
}

// reading is the rating of a line, or of part of one, by one grammar.
type reading struct {
	Rating
	recognised bool // a rule that is no mere guess matched some part
}

// add takes in another part: the worse gives the level and the reason.
func (r *reading) add(part reading) {
	if r.Reason == "" || part.Level > r.Level || part.Level == r.Level && part.NeedsCode && !r.NeedsCode {
		r.Level, r.Reason = part.Level, part.Reason
	}
	r.NeedsCode = r.NeedsCode || part.NeedsCode
	r.Chained = r.Chained || part.Chained
	r.recognised = r.recognised || part.recognised
}

// raise makes the reading at least level.
func (r *reading) raise(level Level, reason string) {
	r.add(reading{Rating: Rating{Level: level, Reason: reason}})
}

// worst joins rival readings. A grammar that knows no part of a line has no say beside one that
// does, or every line would be unknown on some platform.
func worst(readings []reading) reading {
	var all, recognised reading
	for _, r := range readings {
		all.add(r)
		if r.recognised {
			recognised.add(r)
		}
	}
	if !recognised.recognised {
		return all
	}
	recognised.Chained = all.Chained
	return recognised
}
