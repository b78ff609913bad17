package dialect

import (
	"cmp"
	"slices"

	"consoled/internal/event"
)

// Role is what a Rule says about the line that it matches.
type Role uint8

// The roles of a rule.
const (
	Prompt    Role = iota // the device waits in the rule's State
	Countdown             // a key would stop the boot
	Event                 // something of the rule's Kind happened; an empty Kind marks a look-alike
	Wording               // the same, but only if the line is a log message
	Signature             // only this platform prints it
	Recital               // old lines follow
	Log                   // the device printed it unasked
)

// A Rule is a pattern and its meaning.
type Rule struct {
	*Pattern
	Role      Role
	State     State
	Kind      event.Kind
	Platforms []string // those whose files have this rule; none for a common one
	rank      int
}

// Applies reports whether an event rule counts on a platform, which is empty if unknown. Devices boot
// through one another's software, so every rule does, except for another platform's terse rejections.
func (r *Rule) Applies(platform string) bool {
	return r.Kind != event.CommandError || platform == "" || len(r.Platforms) == 0 || slices.Contains(r.Platforms, platform)
}

// Rules are the rules of every platform in order of precedence, with an Index of their patterns.
type Rules struct {
	*Index
	List []Rule
}

// Rules returns the prompts, events, signatures and history headers of every platform.
func (s *Set) Rules() *Rules { return s.lines() }

// A ruleList gives each group of patterns a lower precedence than the one before.
type ruleList struct {
	rules []Rule
	rank  int
}

func (l *ruleList) add(meaning Rule, patterns ...*Pattern) {
	l.rank++
	for _, p := range patterns {
		meaning.Pattern, meaning.rank = p, l.rank
		l.rules = append(l.rules, meaning)
	}
}

func (l *ruleList) addEvents(role Role, e *Events) {
	l.add(Rule{Role: role}, e.None...)
	l.add(Rule{Role: role, Kind: event.NeighborDown}, e.Neighbor...)
	l.add(Rule{Role: role, Kind: event.LinkDown}, e.Link...)
	l.add(Rule{Role: role, Kind: event.ConfigChange}, e.ConfigChange...)
	l.add(Rule{Role: role, Kind: event.LoginFailure}, e.LoginFailure...)
	l.add(Rule{Role: role, Kind: event.Crash}, e.Crash...)
	l.add(Rule{Role: role, Kind: event.Reboot}, e.Reboot...)
	l.add(Rule{Role: role, Kind: event.Hardware}, e.Hardware...)
	l.add(Rule{Role: role, Kind: event.CommandError}, e.CommandError...)
}

func (d *Dialect) lineRules() []Rule {
	var l ruleList
	l.add(Rule{Role: Prompt, State: Output}, d.Prompts.Output...)
	var countdowns []*Pattern
	for _, c := range d.Catches {
		if !c.Break {
			countdowns = append(countdowns, c.On)
		}
	}
	l.add(Rule{Role: Countdown, State: Bootloader}, countdowns...)
	l.add(Rule{Role: Prompt, State: Pager}, d.Prompts.Pager...)
	l.add(Rule{Role: Prompt, State: Password}, d.Prompts.Password...)
	l.add(Rule{Role: Prompt, State: Login}, d.Prompts.Login...)
	l.add(Rule{Role: Prompt, State: PressReturn}, d.Prompts.PressReturn...)
	l.add(Rule{Role: Prompt, State: Confirm}, d.Prompts.Confirm...)
	l.add(Rule{Role: Prompt, State: Bootloader}, d.Prompts.Bootloader...)
	l.add(Rule{Role: Prompt, State: Exec}, d.Prompts.Exec...)
	l.add(Rule{Role: Prompt, State: Config}, d.Prompts.Config...)
	l.addEvents(Event, &d.Events)
	l.addEvents(Wording, &d.Wordings)
	l.add(Rule{Role: Signature}, d.Signatures...)
	l.add(Rule{Role: Recital}, d.History.Headers...)
	return l.rules
}

func (d *Dialect) logRules() []Rule {
	var l ruleList
	l.add(Rule{Role: Log}, d.Logs...)
	return l.rules
}

func (d *Dialect) historyRules() []Rule {
	var l ruleList
	l.add(Rule{Role: Recital}, d.History.Commands...)
	return l.rules
}

// gather indexes some rules of every dialect. A rule that several platforms share is tried once.
func (s *Set) gather(of func(*Dialect) []Rule) *Rules {
	type identity struct {
		source string
		rank   int
	}
	var list []Rule
	known := make(map[identity]int)
	for _, d := range s.For("") {
		for _, rule := range of(d) {
			id := identity{rule.source, rule.rank}
			if _, ok := known[id]; !ok {
				known[id] = len(list)
				list = append(list, rule)
			}
			if shared := &list[known[id]]; d == s.common {
				shared.Platforms = nil
			} else {
				shared.Platforms = append(shared.Platforms, d.Name)
			}
		}
	}
	slices.SortStableFunc(list, func(a, b Rule) int { return cmp.Compare(a.rank, b.rank) })
	patterns := make([]*Pattern, len(list))
	for i, rule := range list {
		patterns[i] = rule.Pattern
	}
	return &Rules{NewIndex(patterns), list}
}
