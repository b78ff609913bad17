package dialect

import (
	"cmp"
	"slices"
	"strings"
)

// usualCandidates is room for the candidates of nearly any line, so that they stay on the stack.
const usualCandidates = 16

// LogStart returns where a message that the device printed unasked begins in line, or -1.
// It is 0 for a line that is all log, and more where one landed on a prompt or on other output.
func (s *Set) LogStart(line []byte) int {
	start, _ := s.FindLog(line)
	return start
}

// FindLog is LogStart that also returns the pattern which matched, for a caller to try first on the next line.
func (s *Set) FindLog(line []byte) (first int, form *Pattern) {
	rules, first := s.logs(), -1
	for _, i := range rules.Candidates(line, make([]int, 0, usualCandidates)) {
		if at := rules.List[i].Regexp().FindIndex(line); at != nil && (first < 0 || at[0] < first) {
			if first, form = at[0], rules.List[i].Pattern; first == 0 {
				break
			}
		}
	}
	return first, form
}

// ShowsHistory reports whether a command prints old log lines, or what other devices said.
func (s *Set) ShowsHistory(command string) bool {
	rules := s.history()
	return slices.ContainsFunc(rules.Candidates([]byte(command), make([]int, 0, usualCandidates)), func(i int) bool {
		return rules.List[i].Regexp().MatchString(command)
	})
}

// PagerKey returns the key that makes a platform's pager go on.
func (s *Set) PagerKey(platform string) string {
	if d := s.Get(platform); d != nil {
		return cmp.Or(d.PagerKey, s.common.PagerKey)
	}
	return s.common.PagerKey
}

// Continues reports whether an unfinished line is a platform's prompt for more of the same command.
func (s *Set) Continues(platform string, line []byte) bool {
	d := s.Get(platform)
	return d != nil && d.Continuation != "" && d.Continuation == string(line)
}

// CatchAt returns how to stop the boot, if line, which may be unfinished, shows that now is the time.
// A line that names its key is believed on any platform, since many share a bootloader.
func (s *Set) CatchAt(platform, line string) (Catch, bool) {
	own := s.For(platform)
	for i, d := range slices.Concat(own, s.For("")) {
		for _, c := range d.Catches {
			if (i < len(own) || !c.Break) && c.On.Regexp().MatchString(line) {
				return c, true
			}
		}
	}
	return Catch{}, false
}

// OpensBlock returns nil unless the device takes the lines after this one with no prompt.
// Then the result reports whether a later line is the last of them.
func (s *Set) OpensBlock(platform, line string) (closes func(line string) bool) {
	for _, d := range s.For(platform) {
		for _, b := range d.Blocks {
			m, ok := b.Open.Find([]byte(line))
			if !ok {
				continue
			}
			if b.Close != nil {
				return b.Close.Regexp().MatchString
			}
			mark := m.Group("end")
			if _, end, _ := m.Span("end"); strings.Contains(line[end:], mark) {
				return nil
			}
			return func(line string) bool { return strings.Contains(line, mark) }
		}
	}
	return nil
}
