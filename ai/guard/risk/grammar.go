package risk

import (
	"iter"
	"maps"
	"regexp"
	"slices"
	"strings"

	"consoled/ports/dialect"
)

// grammar is a platform's own section, then those that it builds on, then the common one.
// Patterns are matched as they are written, so a grammar costs no memory and no start-up time.
type grammar []*dialect.Commands

// tables returns what applies in a mode. A platform that lacks the mode is read as it is in the
// first mode that it has: a Linux shell stays one under any prompt.
func (g grammar) tables(mode dialect.State) []dialect.Table {
	of := func(c *dialect.Commands, mode dialect.State) dialect.Table {
		return map[dialect.State]dialect.Table{dialect.Exec: c.Exec, dialect.Config: c.Config, dialect.Bootloader: c.Bootloader}[mode]
	}
	for _, mode = range []dialect.State{mode, dialect.Exec, dialect.Bootloader} {
		if slices.ContainsFunc(g, func(c *dialect.Commands) bool { return !of(c, mode).Empty() }) {
			break
		}
	}
	var tables []dialect.Table
	for _, section := range g {
		tables = append(tables, of(section, mode), section.Always)
		if mode == dialect.Config && g[0].ExecInConfig {
			tables = append(tables, section.Exec)
		}
	}
	return tables
}

// pipes returns what applies after a |.
func (g grammar) pipes() []dialect.Table {
	var tables []dialect.Table
	for _, section := range g {
		tables = append(tables, section.Pipe)
	}
	return tables
}

// ratings yields each group of patterns with the rating that it gives.
func ratings(r dialect.CommandRules) iter.Seq2[Rating, []string] {
	return func(yield func(Rating, []string) bool) {
		for _, level := range []struct {
			Rating
			groups map[string][]string
		}{
			{Rating{Level: Safe}, r.Safe},
			{Rating{Level: Caution}, r.Caution},
			{Rating{Level: Caution, NeedsCode: true}, r.Code},
			{Rating{Level: Unknown}, r.Unknown},
			{Rating{Level: Destructive}, r.Destructive},
			{Rating{Level: Refused}, r.Refused},
		} {
			for reason, patterns := range sorted(level.groups) {
				if level.Reason = reason; !yield(level.Rating, patterns) {
					return
				}
			}
		}
	}
}

// sorted ranges over groups in one order, so that a line always gets the same reason.
func sorted(groups map[string][]string) iter.Seq2[string, []string] {
	return func(yield func(string, []string) bool) {
		if len(groups) == 0 {
			return
		}
		for _, key := range slices.Sorted(maps.Keys(groups)) {
			if !yield(key, groups[key]) {
				return
			}
		}
	}
}

// match returns each number of leading words that pattern can take, in rising order.
// It follows all the ways at once, so its time is linear in the words.
func (g grammar) match(pattern string, words []word) []int {
	ends := []int{0}
	for term := range strings.FieldsSeq(pattern) {
		if ends = g.step(term, words, ends); len(ends) == 0 {
			return nil
		}
	}
	return ends
}

// step returns where one term of a pattern can end, given where it can start.
func (g grammar) step(term string, words []word, starts []int) []int {
	switch term {
	case "$":
		at, _ := slices.BinarySearch(starts, len(words))
		return starts[at:]
	case "...":
		term = "[*]..."
	}
	term, repeats := strings.CutSuffix(term, "...")
	var ends []int
	if len(term) > 2 && term[0] == '[' {
		term, ends = term[1:len(term)-1], slices.Clone(starts)
	}
	for i := 0; i < len(starts) && starts[i] < len(words); i++ {
		if n := g.takes(term, words[starts[i]].text); n > 0 && starts[i]+n <= len(words) {
			ends = insert(ends, starts[i]+n)
		}
		if repeats {
			starts = ends
		}
	}
	return ends
}

func insert(set []int, n int) []int {
	if at, found := slices.BinarySearch(set, n); !found {
		return slices.Insert(set, at, n)
	}
	return set
}

// takes returns how many words a term such as a|b^c takes when the first is typed: 0 if it does not
// match, and 2 for an option that has a value.
func (g grammar) takes(term, typed string) int {
	wanted, unwanted, negated := strings.Cut(term, "^")
	n := 1
	if wanted != "" {
		n = g.choose(strings.SplitSeq(wanted, "|"), typed)
	}
	if n > 0 && negated && g.choose(strings.SplitSeq(unwanted, "|"), typed) > 0 {
		return 0
	}
	return n
}

func (g grammar) choose(choices iter.Seq[string], typed string) int {
	for choice := range choices {
		if len(choice) > 2 && choice[0] == '<' && choice[len(choice)-1] == '>' {
			for _, section := range g {
				for listed := range strings.FieldsSeq(section.Words[choice[1:len(choice)-1]]) {
					if n := g.spells(listed, typed); n > 0 {
						return n
					}
				}
			}
		} else if n := g.spells(choice, typed); n > 0 {
			return n
		}
	}
	return 0
}

// spells is takes for a single choice.
func (g grammar) spells(choice, typed string) int {
	if source, ok := strings.CutPrefix(choice, dialect.RegexpChoice); ok {
		if ok, _ = regexp.MatchString(source, typed); ok { // Load has checked it
			return 1
		}
		return 0
	}
	if choice != "" && typed != "" && choice[0]|0x20 != typed[0]|0x20 && choice[0] != '*' {
		return 0 // as nearly every choice does
	}
	if g[0].Syntax != dialect.Shell {
		choice, typed = strings.ToLower(choice), strings.ToLower(typed)
	}
	choice, valued := strings.CutSuffix(choice, "+")
	var ok bool
	switch short, tail, marked := strings.Cut(choice, "~"); {
	case strings.Contains(choice, "*"):
		ok = glob(choice, typed)
	case strings.HasPrefix(choice, "-{"):
		ok = strings.HasPrefix(typed, "-") && !strings.HasPrefix(typed, "--") && strings.ContainsAny(typed, strings.Trim(choice, "-{}"))
	case marked:
		rest, long := strings.CutPrefix(typed, short)
		ok = long && strings.HasPrefix(tail, rest)
	case len(choice) > 2 && strings.HasPrefix(choice, "--"):
		name, _, attached := strings.Cut(typed, "=")
		ok, valued = len(name) > 2 && strings.HasPrefix(choice, name), valued && !attached
	default:
		ok = typed == choice || g[0].Syntax != dialect.Shell && abbreviates(typed, choice)
	}
	switch {
	case !ok:
		return 0
	case valued:
		return 2
	}
	return 1
}

// abbreviates reports whether typed begins a keyword. A number is no keyword.
func abbreviates(typed, keyword string) bool {
	return typed != "" && typed[0] >= 'a' && typed[0] <= 'z' && strings.HasPrefix(keyword, typed)
}

// glob matches s against a pattern in which * stands for any text. Unlike path.Match, it crosses slashes.
func glob(pattern, s string) bool {
	head, pattern, _ := strings.Cut(pattern, "*")
	s, ok := strings.CutPrefix(s, head)
	for ok {
		part, rest, more := strings.Cut(pattern, "*")
		if !more {
			return strings.HasSuffix(s, part)
		}
		pattern = rest
		_, s, ok = strings.Cut(s, part)
	}
	return false
}
