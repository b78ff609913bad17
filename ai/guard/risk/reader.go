package risk

import (
	"fmt"
	"slices"
	"strings"

	"consoled/ports/dialect"
)

// reader reads text by one platform's grammar, in one mode.
type reader struct {
	set      *dialect.Set
	grammar  grammar
	mode     dialect.State
	nesting  int
	commands *int // tried so far, at every level of nesting
	fed      bool // a wrapper such as xargs supplies more arguments
}

// word is one word of a command.
type word struct {
	text   string // without its quotes
	rest   string // the line from here on, as a wrapper would hand it on
	opaque bool   // known only when the command runs
}

// line rates a whole line.
func (r reader) line(line string) reading {
	if r.grammar[0].Syntax == dialect.Shell {
		return r.shell(line)
	}
	return r.cli(line)
}

// command rates one command in the reader's mode, or in both usual modes if that is in doubt.
func (r reader) command(words []word) (got reading, wrapper bool) {
	if !r.mode.TakesCommands() {
		var readings []reading
		for _, r.mode = range []dialect.State{dialect.Exec, dialect.Config} {
			one, wraps := r.command(words)
			readings, wrapper = append(readings, one), wrapper || wraps
		}
		return worst(readings), wrapper
	}
	if *r.commands++; *r.commands > MaxCommands || r.nesting > MaxNesting {
		got.raise(Refused, fmt.Sprintf("has more than %d commands, or nests more than %d deep", MaxCommands, MaxNesting))
		got.recognised = true
		return got, false
	}
	if got, wrapper = r.tables(r.grammar.tables(r.mode), words); got.Reason == "" || got.Level == Unknown {
		got.add(r.guess(words))
	}
	return got, wrapper
}

// guess rates a command that the tables do not explain, by every word in it, quoted or not.
func (r reader) guess(command []word) reading {
	var words []word
	for _, w := range command {
		for text := range strings.FieldsFuncSeq(strings.ToLower(w.text), func(c rune) bool { return strings.ContainsRune(" ;&|()`'\",=", c) }) {
			words = append(words, word{text: text})
		}
	}
	var guesses []dialect.CommandRules
	for _, section := range r.grammar {
		guesses = append(guesses, section.Guess)
	}
	got, _ := r.rules(guesses, words)
	got.raise(Unknown, "is not a command that consoled knows")
	got.recognised = false
	return got
}

// tables applies the tables' rules, or failing those their fallbacks. No match gives no reason.
func (r reader) tables(tables []dialect.Table, words []word) (got reading, wrapper bool) {
	var own, otherwise []dialect.CommandRules
	for _, t := range tables {
		own, otherwise = append(own, t.CommandRules), append(otherwise, t.Otherwise)
	}
	if got, wrapper = r.rules(own, words); got.Reason != "" {
		return got, wrapper
	}
	return r.rules(otherwise, words)
}

// rules gives the worst of the rules that match, and of what the wrappers among them run.
func (r reader) rules(all []dialect.CommandRules, words []word) (got reading, wrapper bool) {
	if len(words) == 0 {
		return got, false
	}
	opaque := r.fed || slices.ContainsFunc(words, func(w word) bool { return w.opaque })
	var hinges bool // some rule looks at this command's arguments
	note := func(pattern string) {
		first, _, more := strings.Cut(pattern, " ")
		hinges = hinges || opaque && more && first != "..." && slices.Contains(r.grammar.match(first, words), 1)
	}
	for _, rules := range all {
		for rating, patterns := range ratings(rules) {
			for _, pattern := range patterns {
				if note(pattern); len(r.grammar.match(pattern, words)) > 0 {
					got.add(reading{Rating: rating, recognised: true})
				}
			}
		}
		for target, patterns := range sorted(rules.Runs) {
			for _, pattern := range patterns {
				note(pattern)
				for _, inner := range r.wrapped(target, pattern, words) {
					got.add(inner)
					wrapper = true
				}
			}
		}
	}
	if hinges && got.Reason != "" {
		got.raise(Unknown, "depends on arguments that are known only when it runs")
	}
	return got, wrapper
}

// wrapped rates what a wrapper runs. The last word of its pattern says what that is.
func (r reader) wrapped(target, pattern string, words []word) []reading {
	cut := strings.LastIndexByte(pattern, ' ')
	lead, capture := pattern[:max(cut, 0)], pattern[cut+1:]
	starts := r.grammar.match(lead, words)
	if len(starts) == 0 {
		return nil
	}
	if strings.HasSuffix(lead, "]...") || strings.HasSuffix(lead, "]") {
		starts = starts[len(starts)-1:] // the wrapper takes all the options that it can
	}
	inner := r
	inner.nesting++
	if inner.mode = dialect.State(target); r.set.Get(target) != nil {
		inner.grammar, inner.mode = r.set.Grammar(target), ""
	}
	var readings []reading
	for _, at := range starts {
		if at == len(words) {
			continue
		}
		var got reading
		switch capture {
		case "{word}":
			got = inner.line(words[at].text)
		case "{line}":
			got = inner.line(words[at].rest)
		default:
			inner.fed = r.fed || capture == "{command+}"
			got, _ = inner.command(r.program(words[at:]))
		}
		got.recognised = true
		readings = append(readings, got)
	}
	return readings
}
